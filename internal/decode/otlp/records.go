package otlp

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsontext"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// largeRecord is the size from which records are decoded one at a time, so
// that the workers together hold little memory.
const largeRecord = 8 << 20

const prefixSize = 4 // of a record in a Collector file

var errLength = errors.New("its length is damaged")

// SniffProto reports whether an input begins as a plain protobuf message does.
func SniffProto(head []byte) bool {
	return len(head) > prefixSize && head[0] == resourceTag && intake.HasControl(head)
}

// SniffFramed reports whether an input begins with a length and a record, as the Collector writes them.
func SniffFramed(head []byte) bool {
	if len(head) <= prefixSize || head[0] >= '\t' || binary.BigEndian.Uint32(head) == 0 {
		return false
	}
	record := head[prefixSize:]
	return record[0] == resourceTag || record[0] == '{' || record[0] == 0 || bytes.HasPrefix(record, intake.ZstdMagic)
}

// ReadProto reads plain protobuf messages, one resource at a time.
func ReadProto(in *intake.Input, r *bufio.Reader, json *jsontext.Dialects) error {
	return readRecords(in, r, json, resourceLength)
}

// ReadFramed reads a Collector file, whose records are protobuf or JSON, plain or with zstd.
func ReadFramed(in *intake.Input, r *bufio.Reader, json *jsontext.Dialects) error {
	return readRecords(in, r, json, prefixedLength)
}

// A framing returns the size of the next record, and leaves r at its start.
type framing func(r *bufio.Reader) (uint64, error)

func prefixedLength(r *bufio.Reader) (uint64, error) {
	var prefix [prefixSize]byte
	_, err := io.ReadFull(r, prefix[:])
	return uint64(binary.BigEndian.Uint32(prefix[:])), err
}

func resourceLength(r *bufio.Reader) (uint64, error) {
	head, err := r.Peek(1 + binary.MaxVarintLen32)
	if len(head) == 0 {
		return 0, err
	}
	size, n := binary.Uvarint(head[1:])
	switch {
	case head[0] != resourceTag || n < 0 || n == 0 && err == nil:
		return 0, errNotProto
	case n == 0:
		return 0, io.ErrUnexpectedEOF
	}
	return size + uint64(1+n), nil
}

// decoder is one goroutine's means of decoding records.
type decoder struct {
	*jsontext.Decoder
	scratch [32]byte // a number as text
	plain   []byte   // a decompressed record
}

func readRecords(in *intake.Input, r *bufio.Reader, json *jsontext.Dialects, next framing) error {
	newDecoder := func() *decoder { return &decoder{Decoder: json.NewDecoder(in)} }
	pool, inline := intake.NewPool(newDecoder), newDecoder()
	defer pool.Close()
	size := uint64(1)
	var err error
	for n := 1; err == nil && !in.Stopped(); n++ {
		in.CaughtUp()
		previous := size
		size, err = next(r)
		switch {
		case errors.Is(err, io.EOF):
			return inline.Flush()
		case err != nil:
		case size > limit.Record:
			err = fmt.Errorf("it is past the limit of %d MiB, or %w", limit.Record>>20, errLength)
		case size == 0 && previous == 0: // a crash can leave a stretch of zeros
			err = errLength
		}
		var record []byte
		if err == nil {
			record, err = readRecord(in, r, pool.Buffer(0), int(size))
		}
		// Handing a record to a worker costs more than decoding a few spans.
		const smallRecord = 1 << 10
		if err != nil || size < smallRecord || size > largeRecord {
			inline.finish(record, n, err)
			pool.Recycle(record)
			continue
		}
		pool.Go(func(d *decoder) {
			d.finish(record, n, nil)
			pool.Recycle(record)
		})
	}
	return inline.Flush()
}

// readRecord appends size bytes to record, or as many as there are.
func readRecord(in *intake.Input, r io.Reader, record []byte, size int) ([]byte, error) {
	if size > largeRecord {
		// There must be room for it, and for the one before it until that is collected.
		if err := in.Reserve(2 * int64(size)); err != nil {
			return nil, err
		}
		_ = in.Reserve(-2 * int64(size))
	}
	record = slices.Grow(record, size)[:size]
	n, err := io.ReadFull(r, record)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return record[:n], err
}

// finish decodes a record, or reports the error that ended the file within it.
func (d *decoder) finish(record []byte, number int, readErr error) {
	at := intake.Place{Unit: "record", Number: number, Last: readErr != nil}
	err := readErr
	switch {
	case readErr == nil:
		err = d.record(record, number)
	case errors.Is(readErr, io.ErrUnexpectedEOF) && !d.salvage(record, number):
		err = errLength
	}
	if err != nil {
		d.Input.Problem(at, err)
	}
}

func (d *decoder) record(b []byte, number int) error {
	if bytes.HasPrefix(b, intake.ZstdMagic) {
		return d.decompress(b, func(plain []byte) error { return d.plainRecord(plain, number) })
	}
	return d.plainRecord(b, number)
}

func (d *decoder) plainRecord(b []byte, number int) error {
	if len(b) > 0 && b[0] == '{' {
		d.Lines(b, number, false)
		return nil
	}
	return d.protoMessage(b)
}

// salvage keeps the spans of a record that runs past the end of the file. It
// reports whether the bytes can be the beginning of one record.
func (d *decoder) salvage(partial []byte, number int) bool {
	switch {
	case len(partial) < len(intake.ZstdMagic):
		return len(partial) == 0 || partial[0] == resourceTag || partial[0] == '{' || partial[0] == intake.ZstdMagic[0]
	case bytes.HasPrefix(partial, intake.ZstdMagic):
		return errors.Is(d.decompress(partial, func([]byte) error { return nil }), io.ErrUnexpectedEOF)
	case partial[0] == '{':
		d.Lines(partial, number, true)
		return true
	}
	return d.salvageProto(partial, inMessage)
}
