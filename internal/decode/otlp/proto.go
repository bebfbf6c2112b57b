package otlp

import (
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/VictoriaMetrics/easyproto"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

var protoFormat = &intake.Format{Name: "OTLP protobuf", Strict: true}

// resourceTag is the byte with which every OTLP message begins.
const resourceTag = 0x0a

// Field numbers of trace.proto and common.proto.
const (
	resourceSpansField, scopeSpansField, oldScopeSpansField, spansField = 1, 2, 1000, 2

	traceIDField, spanIDField, parentIDField, kindField = 1, 2, 4, 6
	startField, endField, attributesField, statusField  = 7, 8, 9, 15
	statusCodeField                                     = 3

	keyField, valueField                                      = 1, 2
	stringField, boolField, intField, doubleField, arrayField = 1, 2, 3, 4, 5
	arrayValuesField                                          = 1
)

var errNotProto = errors.New("not valid OTLP protobuf")

// submessages calls each for the fields of a message that have one of the numbers.
func submessages(message []byte, number, oldNumber uint32, each func([]byte) error) (err error) {
	var fc easyproto.FieldContext
	for len(message) > 0 {
		if message, err = fc.NextField(message); err != nil {
			return errNotProto
		}
		if fc.FieldNum != number && fc.FieldNum != oldNumber {
			continue
		}
		data, ok := fc.MessageData()
		if !ok {
			return errNotProto
		}
		if err = each(data); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) protoMessage(b []byte) error {
	return submessages(b, resourceSpansField, resourceSpansField, d.protoResource)
}

func (d *decoder) protoResource(b []byte) error {
	if err := d.Step(); err != nil {
		return err
	}
	return submessages(b, scopeSpansField, oldScopeSpansField, d.protoScope)
}

func (d *decoder) protoScope(b []byte) error {
	return submessages(b, spansField, spansField, d.protoSpan)
}

// protoSpan skips a log record or a metric, which stands in the same place and
// differs in its fields' types.
func (d *decoder) protoSpan(b []byte) (err error) {
	d.Begin()
	op := &d.Op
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
		case traceIDField:
			id(op.Trace[:])
		case spanIDField:
			id(op.Span[:])
		case parentIDField:
			id(op.Parent[:])
		case kindField:
			kind, _ := fc.Int64()
			d.IsClient = kind == span.KindClient
		case startField:
			op.Start = when()
		case endField:
			op.End = when()
		case attributesField:
			pair, _ := fc.MessageData()
			err = d.protoAttribute(pair)
		case statusField:
			status, _ := fc.MessageData()
			err = d.protoStatus(status)
		}
	}
	switch {
	case !isSpan || op.Start == 0 && !op.Span.IsValid():
		return d.Step()
	case err != nil:
		return err
	}
	d.Saw(protoFormat)
	return d.End()
}

func (d *decoder) protoStatus(b []byte) (err error) {
	var fc easyproto.FieldContext
	for len(b) > 0 {
		if b, err = fc.NextField(b); err != nil {
			return errNotProto
		}
		if fc.FieldNum == statusCodeField {
			code, _ := fc.Int64()
			d.Failed = code == span.StatusError
		}
	}
	return nil
}

func (d *decoder) protoAttribute(b []byte) (err error) {
	var fc easyproto.FieldContext
	var key, value []byte
	for len(b) > 0 {
		if b, err = fc.NextField(b); err != nil {
			return errNotProto
		}
		switch fc.FieldNum {
		case keyField:
			key, _ = fc.Bytes()
		case valueField:
			value, _ = fc.Bytes()
		}
	}
	if f := span.FieldOf(key); f != 0 && len(value) > 0 {
		return d.protoValue(f, value, true)
	}
	return nil
}

func (d *decoder) protoValue(f span.Field, b []byte, mayNest bool) error {
	var fc easyproto.FieldContext
	if _, err := fc.NextField(b); err != nil {
		return errNotProto
	}
	switch fc.FieldNum {
	case stringField:
		text, _ := fc.Bytes()
		d.Set(f, text)
	case boolField:
		value, _ := fc.Bool()
		d.Set(f, strconv.AppendBool(d.scratch[:0], value))
	case intField:
		n, _ := fc.Int64()
		if !d.SetNumber(f, n) {
			d.Set(f, strconv.AppendInt(d.scratch[:0], n, 10))
		}
	case doubleField:
		n, _ := fc.Double()
		d.Set(f, strconv.AppendFloat(d.scratch[:0], n, 'f', -1, 64))
	case arrayField:
		list, _ := fc.MessageData()
		if mayNest {
			return submessages(list, arrayValuesField, arrayValuesField, func(item []byte) error { return d.protoValue(f, item, false) })
		}
	}
	return nil
}

// The levels of a message, from the outside in.
const (
	inMessage = iota
	inResource
	inScope
)

// salvageProto keeps the spans of a cut-off message, and reports whether the
// bytes can be the beginning of one. Each level has only delimited fields,
// which encoders write in order.
func (d *decoder) salvageProto(b []byte, level int) bool {
	decode := [...]func([]byte) error{d.protoResource, d.protoScope, d.protoSpan}[level]
	const lastField = 3
	for previous := protowire.Number(0); len(b) > 0; {
		number, kind := protowire.DecodeTag(uint64(b[0]))
		misplaced := level == inMessage && number != resourceSpansField || level > inMessage && number == 1 && previous != 0
		if kind != protowire.BytesType || number < 1 || number > lastField || misplaced {
			return false
		}
		size, n := binary.Uvarint(b[1:])
		if n <= 0 {
			return n == 0
		}
		b, previous = b[1+n:], number
		holdsSpans := level == inMessage || number == spansField
		if size > uint64(len(b)) {
			return !holdsSpans || level == inScope || d.salvageProto(b, level+1)
		}
		if holdsSpans && decode(b[:size]) != nil {
			return false
		}
		b = b[size:]
	}
	return true
}
