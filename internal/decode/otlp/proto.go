package otlp

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"

	"go.opentelemetry.io/otel/trace"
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
func submessages(message []byte, number, oldNumber uint64, each func([]byte) error) error {
	for f := (field{}); f.end < len(message); {
		f = fieldAt(message, f.end)
		switch {
		case f.end == 0:
			return errNotProto
		case f.number() != number && f.number() != oldNumber:
			continue
		case !f.is(protowire.BytesType):
			return errNotProto
		}
		if err := each(f.data(message)); err != nil {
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
	isSpan := true
	for i := 0; i < len(b) && isSpan && err == nil; {
		end := shortEnd(b, i, attributesField)
		if end > 0 {
			err, i = d.protoAttribute(b[i+shortHead:end]), end
			continue
		}
		f := fieldAt(b, i)
		if f.end == 0 {
			return errNotProto
		}
		i = f.end
		switch f.number() {
		case traceIDField:
			isSpan = readID(&op.Trace, f, b)
		case spanIDField:
			isSpan = readID(&op.Span, f, b)
		case parentIDField:
			isSpan = readID(&op.Parent, f, b)
		case kindField:
			d.IsClient = f.as(protowire.VarintType) == span.KindClient
		case startField:
			op.Start, isSpan = diag.Time(f.value), f.is(protowire.Fixed64Type)
		case endField:
			op.End, isSpan = diag.Time(f.value), f.is(protowire.Fixed64Type)
		case attributesField:
			err = d.protoAttribute(f.data(b))
		case statusField:
			err = d.protoStatus(f.data(b))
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

// readID reports whether a field can be an id.
func readID[ID trace.TraceID | trace.SpanID](id *ID, f field, message []byte) bool {
	raw := f.data(message)
	if len(raw) == len(*id) {
		*id = ID(raw)
		return true
	}
	return f.is(protowire.BytesType) && len(raw) == 0
}

func (d *decoder) protoStatus(b []byte) error {
	for f := (field{}); f.end < len(b); {
		f = fieldAt(b, f.end)
		if f.end == 0 {
			return errNotProto
		}
		if f.number() == statusCodeField {
			d.Failed = f.as(protowire.VarintType) == span.StatusError
		}
	}
	return nil
}

func (d *decoder) protoAttribute(b []byte) error {
	key, value, ok := shortPair(b)
	for f := (field{}); !ok && f.end < len(b); {
		f = fieldAt(b, f.end)
		switch {
		case f.end == 0:
			return errNotProto
		case f.number() == keyField:
			key = f.data(b)
		case f.number() == valueField:
			value = f.data(b)
		}
	}
	f := span.FieldOf(key)
	if f == 0 || len(value) == 0 {
		return nil
	}
	end := shortEnd(value, 0, stringField)
	if end > 0 {
		d.Set(f, value[shortHead:end])
		return nil
	}
	return d.protoValue(f, value, true)
}

// shortPair splits an attribute that is nothing but a short key and a short value, in either order.
func shortPair(b []byte) (key, value []byte, ok bool) {
	if n := shortEnd(b, 0, keyField); n > 0 && shortEnd(b, n, valueField) == len(b) {
		return b[shortHead:n], b[n+shortHead:], true
	}
	if n := shortEnd(b, 0, valueField); n > 0 && shortEnd(b, n, keyField) == len(b) {
		return b[n+shortHead:], b[shortHead:n], true
	}
	return nil, nil, false
}

func (d *decoder) protoValue(f span.Field, b []byte, mayNest bool) error {
	value := fieldAt(b, 0)
	if value.end == 0 {
		return errNotProto
	}
	switch value.number() {
	case stringField:
		d.Set(f, value.data(b))
	case boolField:
		d.Set(f, strconv.AppendBool(d.scratch[:0], value.as(protowire.VarintType) == 1))
	case intField:
		n := int64(value.as(protowire.VarintType))
		if !d.SetNumber(f, n) {
			d.Set(f, strconv.AppendInt(d.scratch[:0], n, 10))
		}
	case doubleField:
		d.Set(f, strconv.AppendFloat(d.scratch[:0], math.Float64frombits(value.as(protowire.Fixed64Type)), 'f', -1, 64))
	case arrayField:
		if mayNest {
			return submessages(value.data(b), arrayValuesField, arrayValuesField, func(item []byte) error { return d.protoValue(f, item, false) })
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
