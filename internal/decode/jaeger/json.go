// Package jaeger reads Jaeger's JSON, from a file or from its query API.
package jaeger

import (
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

var format = &intake.Format{Name: "Jaeger JSON", Strict: true}

// JSON is the format.
var JSON = span.Dialect{Lists: map[string]span.Reader{"spans": readSpans}}

func readSpans(b *span.Builder, j *jsonval.Scanner) error {
	return jsonval.Objects(j, func(j *jsonval.Scanner) error { return readSpan(b, j) })
}

func readSpan(b *span.Builder, j *jsonval.Scanner) error {
	if err := b.Record(j, format.Name, readMembers); err != nil {
		return err
	}
	if b.Format == nil {
		return b.Step()
	}
	for _, parent := range b.Parents {
		if parent.Trace == b.Op.Trace {
			b.Op.Parent = parent.Span
			break
		}
	}
	b.Saw(format)
	return b.End()
}

func readMembers(b *span.Builder, j *jsonval.Scanner) error {
	return j.Object(func(j *jsonval.Scanner, key []byte) error {
		switch string(key) {
		case "traceID":
			return span.TraceID(b, j)
		case "spanID":
			b.Do(j, markAsSpan)
			return span.ID(b, j)
		case "parentSpanID":
			return span.ParentID(b, j)
		case "startTime":
			return span.StartMicros(b, j)
		case "duration":
			return span.DurationMicros(b, j)
		case "tags":
			return span.AttributeList(b, j, span.Attribute)
		case "references":
			return jsonval.Objects(j, func(j *jsonval.Scanner) error { return readReference(b, j) })
		}
		return j.Skip()
	})
}

func markAsSpan(b *span.Builder, _ []byte) { b.Format = format }

// maxParents is how many of a span's references may be its parent.
const maxParents = 4

// readReference adds a reference to the span's parents, and drops it again if it is of another type.
func readReference(b *span.Builder, j *jsonval.Scanner) error {
	b.Do(j, addParent)
	childOf := false
	err := j.Object(func(j *jsonval.Scanner, key []byte) error {
		switch string(key) {
		case "refType":
			kind, err := j.Text()
			childOf = string(kind) == "CHILD_OF"
			return err
		case "traceID":
			return parentTrace(b, j)
		case "spanID":
			return parentSpan(b, j)
		}
		return j.Skip() // the UI embeds a copy of the parent here
	})
	if !childOf || len(b.Parents) > maxParents {
		b.Do(j, dropParent)
	}
	return err
}

func addParent(b *span.Builder, _ []byte)  { b.Parents = append(b.Parents, span.Reference{}) }
func dropParent(b *span.Builder, _ []byte) { b.Parents = b.Parents[:len(b.Parents)-1] }

func lastParent(b *span.Builder) *span.Reference { return &b.Parents[len(b.Parents)-1] }

var (
	parentTrace = span.Scalar(func(b *span.Builder, text []byte) { span.ParseID(lastParent(b).Trace[:], text) })
	parentSpan  = span.Scalar(func(b *span.Builder, text []byte) { span.ParseID(lastParent(b).Span[:], text) })
)
