package decode

import (
	"time"

	"github.com/go-faster/jx"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
)

var jaegerJSON = &format{name: "Jaeger JSON", strict: true}

const microsecond = diag.Time(time.Microsecond)

func (d *decoder) jaegerSpans(j *jx.Decoder) error {
	return elements(j, func(j *jx.Decoder) error {
		s := d.begin()
		parents := make([]jaegerReference, 0, 4)
		isSpan := false
		err := j.ObjBytes(func(j *jx.Decoder, key []byte) error {
			switch string(key) {
			case "traceID":
				return readID(j, s.op.Trace[:])
			case "spanID":
				isSpan = true
				return readID(j, s.op.Span[:])
			case "parentSpanID":
				return readID(j, s.op.Parent[:])
			case "startTime":
				return readInteger(j, &s.op.Start, microsecond)
			case "duration":
				return readInteger(j, &s.duration, microsecond)
			case "tags":
				return d.attributeList(j, (*decoder).attribute)
			case "references":
				return elements(j, func(j *jx.Decoder) error {
					ref, err := readJaegerReference(j)
					if ref.childOf && len(parents) < cap(parents) {
						parents = append(parents, ref)
					}
					return err
				})
			}
			return j.Skip()
		})
		if err != nil || !isSpan {
			return err
		}
		for _, ref := range parents {
			if ref.trace == s.op.Trace {
				s.op.Parent = ref.span
				break
			}
		}
		d.saw(jaegerJSON)
		d.end()
		return nil
	})
}

type jaegerReference struct {
	childOf bool
	trace   trace.TraceID
	span    trace.SpanID
}

func readJaegerReference(j *jx.Decoder) (ref jaegerReference, err error) {
	err = j.ObjBytes(func(j *jx.Decoder, key []byte) error {
		switch string(key) {
		case "refType":
			kind, err := scalar(j)
			ref.childOf = string(kind) == "CHILD_OF"
			return err
		case "traceID":
			return readID(j, ref.trace[:])
		case "spanID":
			return readID(j, ref.span[:])
		}
		return j.Skip() // the UI embeds a copy of the parent here
	})
	return ref, err
}
