package ingest

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/VictoriaMetrics/easyproto"
	"github.com/klauspost/compress/zstd"

	"github.com/mcpdiag/mcpdiag/diag"
)

var otlpProto = &format{name: "OTLP protobuf", strict: true}

// protoResourceSpans is the tag with which every OTLP message begins.
const protoResourceSpans = 0x0a

var errNotProto = errors.New("not valid OTLP protobuf")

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
	return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxRecord), zstd.WithDecoderConcurrency(0))
})

func (in *input) readRecords(r *bufio.Reader, next framing) error {
	pool := in.startWorkers()
	defer pool.wait()
	for n := 1; !in.stopped(); n++ {
		at := place{"record", n}
		size, err := next(r)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && size > maxRecord {
			err = fmt.Errorf("a record of %d bytes is past the limit of %d MiB, or its length is damaged", size, maxRecord>>20)
		}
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
			in.problem(at, err, true)
			pool.jobs <- func(d *decoder) { d.salvage(at, record) }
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

// salvage looks at a record that runs past the end of the file. If it begins
// with a whole resource that something else follows, its length is damaged.
func (d *decoder) salvage(at place, partial []byte) {
	for len(partial) > 0 && partial[0] == protoResourceSpans {
		size, n := binary.Uvarint(partial[1:])
		if n <= 0 || size >= uint64(len(partial)-1-n) {
			return
		}
		end := 1 + n + int(size)
		if d.protoMessage(partial[:end]) != nil || partial[end] != protoResourceSpans {
			d.in.problem(at, errors.New("its length is damaged"), false)
			return
		}
		partial = partial[end:]
	}
}

func (d *decoder) record(b []byte, number int) error {
	if bytes.HasPrefix(b, zstdMagic) {
		decompressor, err := frames()
		if err == nil {
			d.plain, err = decompressor.DecodeAll(b, d.plain[:0])
		}
		if b = d.plain; err != nil {
			return fmt.Errorf("zstd: %w", err)
		}
	}
	if len(b) > 0 && b[0] == '{' {
		d.lines(b, number, false)
		return nil
	}
	return d.protoMessage(b)
}

// submessages calls each for the fields of b that have one of the numbers.
func submessages(b []byte, number, legacy uint32, each func([]byte) error) (err error) {
	var fc easyproto.FieldContext
	for len(b) > 0 {
		if b, err = fc.NextField(b); err != nil {
			return errNotProto
		}
		if fc.FieldNum == number || fc.FieldNum == legacy {
			data, ok := fc.MessageData()
			if !ok {
				return errNotProto
			}
			if err = each(data); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *decoder) protoMessage(b []byte) error {
	d.saw(otlpProto)
	return submessages(b, 1, 1, func(resource []byte) error {
		return submessages(resource, 2, 1000, func(scope []byte) error {
			return submessages(scope, 2, 2, d.protoSpan)
		})
	})
}

// protoSpan skips a log record or a metric, which stands in the same place and
// differs in its fields' types.
func (d *decoder) protoSpan(b []byte) (err error) {
	op := &d.begin().op
	var fc easyproto.FieldContext
	isSpan := true
	id := func(dst []byte) {
		raw, ok := fc.Bytes()
		isSpan = isSpan && ok && (len(raw) == 0 || len(raw) == len(dst))
		copy(dst, raw)
	}
	when := func() diag.Time {
		t, ok := fc.Fixed64()
		isSpan = isSpan && ok
		return diag.Time(t)
	}
	for len(b) > 0 && isSpan && err == nil {
		if b, err = fc.NextField(b); err != nil {
			return errNotProto
		}
		switch fc.FieldNum {
		case 1:
			id(op.Trace[:])
		case 2:
			id(op.Span[:])
		case 4:
			id(op.Parent[:])
		case 7:
			op.Start = when()
		case 8:
			op.End = when()
		case 9:
			pair, _ := fc.MessageData()
			err = d.protoAttribute(pair)
		}
	}
	if err == nil && isSpan && (op.Start != 0 || op.Span.IsValid()) {
		d.end()
	}
	return err
}

func (d *decoder) protoAttribute(b []byte) (err error) {
	var fc easyproto.FieldContext
	var key, value []byte
	for len(b) > 0 {
		if b, err = fc.NextField(b); err != nil {
			return errNotProto
		}
		switch fc.FieldNum {
		case 1:
			key, _ = fc.Bytes()
		case 2:
			value, _ = fc.Bytes()
		}
	}
	if f := fieldOf(key); f != noField && len(value) > 0 {
		return d.protoValue(f, value, true)
	}
	return nil
}

func (d *decoder) protoValue(f field, b []byte, mayNest bool) error {
	var fc easyproto.FieldContext
	if _, err := fc.NextField(b); err != nil {
		return errNotProto
	}
	switch fc.FieldNum {
	case 1:
		text, _ := fc.Bytes()
		d.set(f, text)
	case 2, 3: // a boolean is 0 or 1
		n, _ := fc.Int64()
		d.scratch = strconv.AppendInt(d.scratch[:0], n, 10)
		d.set(f, d.scratch)
	case 4:
		n, _ := fc.Double()
		d.set(f, strconv.AppendFloat(d.scratch[:0], n, 'f', -1, 64))
	case 5:
		if list, _ := fc.MessageData(); mayNest {
			return submessages(list, 1, 1, func(item []byte) error { return d.protoValue(f, item, false) })
		}
	}
	return nil
}
