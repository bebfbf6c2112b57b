// Package clickhouse reads rows of the table otel_traces, exported as JSONEachRow.
package clickhouse

import (
	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

// JSON is the format.
var JSON = span.Dialect{
	Format: &intake.Format{Name: "ClickHouse rows"},
	Mark:   "TraceId",
	Members: map[string]span.Reader{
		"TraceId":        span.TraceID,
		"SpanId":         span.ID,
		"ParentSpanId":   span.ParentID,
		"SpanKind":       span.Kind,
		"StatusCode":     span.Status,
		"Timestamp":      span.StartTime,
		"Duration":       duration,
		"SpanAttributes": span.AttributeMap,
	},
}

func duration(b *span.Builder, j *jx.Decoder) error { return jsonval.Integer(j, &b.Duration, 1) }
