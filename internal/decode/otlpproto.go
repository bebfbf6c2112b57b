package decode

import (
	"errors"
	"strconv"

	"github.com/VictoriaMetrics/easyproto"

	"github.com/mcpdiag/mcpdiag/diag"
)

var otlpProto = &format{name: "OTLP protobuf", strict: true}

// protoResourceSpans is the tag with which every OTLP message begins.
const protoResourceSpans = 0x0a

var errNotProto = errors.New("not valid OTLP protobuf")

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

func (d *decoder) protoResource(b []byte) error { return submessages(b, 2, 1000, d.protoScope) }

func (d *decoder) protoScope(b []byte) error { return submessages(b, 2, 2, d.protoSpan) }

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
	if !isSpan || op.Start == 0 && !op.Span.IsValid() {
		return nil
	}
	if err == nil {
		d.saw(otlpProto)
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
		if n, _ := fc.Int64(); !d.span.setNumber(f, n) {
			d.scratch = strconv.AppendInt(d.scratch[:0], n, 10)
			d.set(f, d.scratch)
		}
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
