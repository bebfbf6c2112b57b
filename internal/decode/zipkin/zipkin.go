// Package zipkin reads Zipkin's v2 JSON.
package zipkin

import (
	"github.com/go-faster/jx"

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
		"timestamp": start,
		"duration":  duration,
		"tags":      tags,
	},
}

func start(b *span.Builder, j *jx.Decoder) error {
	return jsonval.Integer(j, &b.Op.Start, span.Microsecond)
}

func duration(b *span.Builder, j *jx.Decoder) error {
	return jsonval.Integer(j, &b.Duration, span.Microsecond)
}

func tags(b *span.Builder, j *jx.Decoder) error {
	return jsonval.Members(j, func(j *jx.Decoder, name []byte) error {
		b.Failed = b.Failed || string(name) == "error" // whatever its value, even none
		return span.Attribute(b, j, span.FieldOf(name))
	})
}
