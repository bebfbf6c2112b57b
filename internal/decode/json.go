package decode

import (
	"bytes"

	"github.com/go-faster/jx"
)

// maxEnvelopes is how deep in unknown containers a known format is looked for.
const maxEnvelopes = 6

// value decodes a record, or something inside its envelope.
func (d *decoder) value(j *jx.Decoder, depth int) error {
	switch kind := j.Next(); {
	case depth > maxEnvelopes:
	case kind == jx.Array:
		return j.Arr(func(j *jx.Decoder) error { return d.value(j, depth+1) })
	case kind == jx.Object:
		return d.object(j, depth)
	}
	return j.Skip()
}

// object finds out by its keys what an object is: an envelope, a list of
// spans, a span of a flat format, or a log record.
func (d *decoder) object(j *jx.Decoder, depth int) error {
	var flat *format
	logged := false
	d.begin()
	err := j.ObjBytes(func(j *jx.Decoder, key []byte) error {
		if nested := d.nested(key, depth); nested != nil {
			defer d.setAside()()
			return nested(j)
		}
		if member, ok := flatMembers[string(key)]; ok {
			if member.marks != nil {
				flat = member.marks
			}
			return member.decode(d, j)
		}
		if f := fieldOf(key); f != noField {
			logged = true
			return d.attribute(j, f)
		}
		switch j.Next() {
		case jx.String: // a message, which may be a whole line of another log
			text, err := j.StrBytes()
			if err == nil && bytes.IndexByte(text, '(') >= 0 {
				defer d.setAside()()
				d.logLine(text)
			}
			return err
		case jx.Object:
			defer d.setAside()()
			return d.value(j, depth+1)
		default:
			return j.Skip()
		}
	})
	switch {
	case err != nil:
	case logged && (d.span.has(fOutcome) || len(d.span.calls) > 0):
		d.endLogRecord()
	case flat != nil && (d.span.op.Span.IsValid() || d.span.ours()):
		d.saw(flat)
		d.end()
	}
	return err
}

// setAside frees the span in hand for something nested, and returns what puts it back.
func (d *decoder) setAside() (restore func()) {
	outer := d.span
	d.span.session = nil
	return func() { d.span = outer }
}

// nested returns the decoder of a member that holds spans of its own.
func (d *decoder) nested(key []byte, depth int) func(*jx.Decoder) error {
	switch string(key) {
	case "resourceSpans", "resource_spans", "batches":
		return d.otlpResources
	case "resourceLogs", "resourceMetrics", "resourceProfiles", "resource_logs", "resource_metrics":
		return (*jx.Decoder).Skip
	case "spans":
		return d.jaegerSpans
	case "entries":
		return d.harEntries
	case "data", "traces":
		return func(j *jx.Decoder) error { return d.value(j, depth+1) }
	}
	return nil
}

// elements calls each for the objects of an array, and skips anything else, such as null.
func elements(j *jx.Decoder, each func(*jx.Decoder) error) error {
	if j.Next() != jx.Array {
		return j.Skip()
	}
	return j.Arr(func(j *jx.Decoder) error {
		if j.Next() != jx.Object {
			return j.Skip()
		}
		return each(j)
	})
}

// members calls each for the members of an object, and skips anything else.
func members(j *jx.Decoder, each func(*jx.Decoder, []byte) error) error {
	if j.Next() != jx.Object {
		return j.Skip()
	}
	return j.ObjBytes(each)
}

var trueText, falseText = []byte("true"), []byte("false")

// scalar returns a value as text that is valid until the next read. Of a list
// it returns the last element; of null or an object, nothing.
func scalar(j *jx.Decoder) ([]byte, error) {
	switch j.Next() {
	case jx.String:
		return j.StrBytes()
	case jx.Number:
		return j.Num()
	case jx.Bool:
		b, err := j.Bool()
		if b {
			return trueText, err
		}
		return falseText, err
	case jx.Array:
		var last []byte
		err := j.Arr(func(j *jx.Decoder) error {
			if j.Next() != jx.String {
				return j.Skip()
			}
			text, err := j.StrBytes()
			last = append(last[:0], text...)
			return err
		})
		return last, err
	default:
		return nil, j.Skip()
	}
}

func (d *decoder) attribute(j *jx.Decoder, f field) error {
	if f == noField {
		return j.Skip()
	}
	text, err := scalar(j)
	d.set(f, text)
	return err
}

// attributeMap decodes {"name": value, ...}.
func (d *decoder) attributeMap(j *jx.Decoder) error {
	return members(j, func(j *jx.Decoder, key []byte) error { return d.attribute(j, fieldOf(key)) })
}

// attributeList decodes [{"key": name, "value": ...}, ...] with its members in
// either order and either case. Value decodes the value of a field.
func (d *decoder) attributeList(j *jx.Decoder, value func(*decoder, *jx.Decoder, field) error) error {
	var f field
	var named bool
	member := func(j *jx.Decoder, key []byte) error {
		switch string(key) {
		case "key", "Key":
			name, err := j.StrBytes()
			f, named = fieldOf(name), true
			if len(d.early) == 0 || f == noField || err != nil {
				return err
			}
			d.replay.ResetBytes(d.early)
			return value(d, &d.replay, f)
		case "value", "Value":
			if !named {
				raw, err := d.raw(j)
				d.early = append(d.early[:0], raw...)
				return err
			}
			if f != noField {
				return value(d, j, f)
			}
		}
		return j.Skip()
	}
	if j.Next() != jx.Array {
		return j.Skip()
	}
	return j.Arr(func(j *jx.Decoder) error {
		named, d.early = false, d.early[:0]
		return j.ObjBytes(member)
	})
}

// raw returns the next value as it is written. In a stream, it is limited like a string.
func (d *decoder) raw(j *jx.Decoder) ([]byte, error) {
	d.holding = true
	raw, err := j.Raw()
	d.holding = false
	return raw, err
}

func readID(j *jx.Decoder, id []byte) error {
	text, err := scalar(j)
	setID(id, text)
	return err
}

func readInteger[T ~int64](j *jx.Decoder, n *T, unit T) error {
	text, err := scalar(j)
	*n = T(integer(text)) * unit
	return err
}
