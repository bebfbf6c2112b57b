// Package jaeger reads Jaeger's JSON, from a file or from its query API.
package jaeger

import (
	"github.com/go-faster/jx"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

var format = &intake.Format{Name: "Jaeger JSON", Strict: true}

// JSON is the format.
var JSON = span.Dialect{Lists: map[string]span.Reader{"spans": readSpans}}

func readSpans(b *span.Builder, j *jx.Decoder) error {
	return jsonval.Objects(j, func(j *jx.Decoder) error { return readSpan(b, j) })
}

func readSpan(b *span.Builder, j *jx.Decoder) error {
	b.Begin()
	parents := make([]reference, 0, 4)
	isSpan := false
	err := j.ObjBytes(func(j *jx.Decoder, key []byte) error {
		switch string(key) {
		case "traceID":
			return span.TraceID(b, j)
		case "spanID":
			isSpan = true
			return span.ID(b, j)
		case "parentSpanID":
			return span.ParentID(b, j)
		case "startTime":
			return jsonval.Integer(j, &b.Op.Start, span.Microsecond)
		case "duration":
			return jsonval.Integer(j, &b.Duration, span.Microsecond)
		case "tags":
			return span.AttributeList(b, j, span.Attribute)
		case "references":
			return jsonval.Objects(j, func(j *jx.Decoder) error {
				ref, err := readReference(j)
				if ref.childOf && len(parents) < cap(parents) {
					parents = append(parents, ref)
				}
				return err
			})
		}
		return j.Skip()
	})
	if err != nil {
		return err
	}
	if !isSpan {
		return b.Step()
	}
	for _, ref := range parents {
		if ref.trace == b.Op.Trace {
			b.Op.Parent = ref.span
			break
		}
	}
	b.Saw(format)
	return b.End()
}

type reference struct {
	childOf bool
	trace   trace.TraceID
	span    trace.SpanID
}

func readReference(j *jx.Decoder) (ref reference, err error) {
	err = j.ObjBytes(func(j *jx.Decoder, key []byte) error {
		switch string(key) {
		case "refType":
			kind, err := jsonval.Text(j)
			ref.childOf = string(kind) == "CHILD_OF"
			return err
		case "traceID":
			return span.ReadID(j, ref.trace[:])
		case "spanID":
			return span.ReadID(j, ref.span[:])
		}
		return j.Skip() // the UI embeds a copy of the parent here
	})
	return ref, err
}
