package decode

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"
)

var errLength = errors.New("its length is damaged")

// A framing returns the size of the next record, and leaves r at its start.
type framing func(r *bufio.Reader) (uint64, error)

// framedLength reads the prefix of the Collector's file exporter.
func framedLength(r *bufio.Reader) (uint64, error) {
	var prefix [4]byte
	_, err := io.ReadFull(r, prefix[:])
	return uint64(binary.BigEndian.Uint32(prefix[:])), err
}

// bareLength takes each resource of a plain message as a record, so that a large one streams.
func bareLength(r *bufio.Reader) (uint64, error) {
	head, err := r.Peek(1 + binary.MaxVarintLen32)
	if len(head) == 0 {
		return 0, err
	}
	size, n := binary.Uvarint(head[1:])
	switch {
	case head[0] != protoResourceSpans || n < 0 || n == 0 && err == nil:
		return 0, errNotProto
	case n == 0:
		return 0, io.ErrUnexpectedEOF
	}
	return size + uint64(1+n), nil
}

var frames = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxLine), zstd.WithDecoderConcurrency(0))
})

func (in *input) readRecords(r *bufio.Reader, next framing) error {
	pool := in.startWorkers()
	defer pool.wait()
	wasEmpty := false
	for n := 1; !in.stopped(); n++ {
		at := place{"record", n}
		size, err := next(r)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && size > maxRecord {
			err = fmt.Errorf("it is past the limit of %d MiB, or %w", maxRecord>>20, errLength)
		}
		if err == nil && size == 0 && wasEmpty { // a crash can leave a stretch of zeros
			err = errLength
		}
		wasEmpty = size == 0
		record := pool.buffer(0)
		// The length is not trusted with memory until the bytes arrive.
		for err == nil && uint64(len(record)) < size {
			have := len(record)
			step := min(int(size)-have, max(blockSize, have))
			record = slices.Grow(record, step)[:have+step]
			var got int
			if got, err = io.ReadFull(r, record[have:]); errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			record = record[:have+got]
		}
		if err != nil {
			pool.jobs <- func(d *decoder) {
				if errors.Is(err, io.ErrUnexpectedEOF) && !d.salvage(record, n) {
					err = errLength
				}
				in.problem(at, err, true)
			}
			break
		}
		pool.jobs <- func(d *decoder) {
			if err := d.record(record, n); err != nil {
				in.problem(at, err, false)
			}
			pool.recycle(record)
		}
	}
	return nil
}

// salvage keeps the spans of a record that runs past the end of the file. It
// reports whether the bytes can be the beginning of one record.
func (d *decoder) salvage(partial []byte, number int) bool {
	switch {
	case len(partial) < len(zstdMagic):
		return len(partial) == 0 || partial[0] == protoResourceSpans || partial[0] == '{' || partial[0] == zstdMagic[0]
	case bytes.HasPrefix(partial, zstdMagic):
		_, err := d.decompress(partial)
		return errors.Is(err, io.ErrUnexpectedEOF)
	case partial[0] == '{':
		d.lines(partial, number, true)
		return true
	}
	return d.salvageMessage(partial, 0)
}

// salvageMessage descends through the cut-off message (0), resource (1) and
// scope (2). Each has only delimited fields, which encoders write in order.
func (d *decoder) salvageMessage(b []byte, level int) bool {
	decode := [...]func([]byte) error{d.protoResource, d.protoScope, d.protoSpan}[level]
	const lastField = 3
	for previous := protowire.Number(0); len(b) > 0; {
		number, kind := protowire.DecodeTag(uint64(b[0]))
		if kind != protowire.BytesType || number < 1 || number > lastField || level == 0 && number != 1 || level > 0 && number == 1 && previous != 0 {
			return false
		}
		size, n := binary.Uvarint(b[1:])
		if n <= 0 {
			return n == 0
		}
		b, previous = b[1+n:], number
		holdsSpans := level == 0 || number == 2
		if size > uint64(len(b)) {
			return !holdsSpans || level == 2 || d.salvageMessage(b, level+1)
		}
		if holdsSpans && decode(b[:size]) != nil {
			return false
		}
		b = b[size:]
	}
	return true
}

// decompress returns bytes that are valid until its next call.
func (d *decoder) decompress(frame []byte) ([]byte, error) {
	decompressor, err := frames()
	if err == nil {
		d.plain, err = decompressor.DecodeAll(frame, d.plain[:0])
	}
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		d.in.broken.Store(true)
		return nil, fmt.Errorf("it expands past the limit of %d MiB", maxLine>>20)
	} else if err != nil {
		return nil, fmt.Errorf("zstd: %w", err)
	}
	if err = d.in.expand(len(d.plain)); err != nil {
		d.in.broken.Store(true)
	}
	return d.plain, err
}

func (d *decoder) record(b []byte, number int) (err error) {
	if bytes.HasPrefix(b, zstdMagic) {
		if b, err = d.decompress(b); err != nil {
			return err
		}
	}
	if len(b) > 0 && b[0] == '{' {
		d.lines(b, number, false)
		return nil
	}
	return submessages(b, 1, 1, d.protoResource)
}
