// Package zipkin reads Zipkin's v2 JSON.
package zipkin

import (
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

// JSON is the format.
var JSON = span.Dialect{
	Format: &intake.Format{Name: "Zipkin JSON"},
	Mark:   "traceId",
	Members: map[string]span.Reader{
		"traceId":   span.TraceID,
		"id":        span.ID,
		"parentId":  span.ParentID,
		"kind":      span.Kind,
		"timestamp": span.StartMicros,
		"duration":  span.DurationMicros,
		"tags":      tags,
	},
}

func tags(b *span.Builder, j *jsonval.Scanner) error {
	return jsonval.Members(j, func(j *jsonval.Scanner, name []byte) error {
		if string(name) == "error" { // whatever its value, even none
			b.Do(j, fail)
		}
		return span.Attribute(b, j, span.FieldOf(name))
	})
}

func fail(b *span.Builder, _ []byte) { b.Failed = true }
