// Package clickhouse reads rows of the table otel_traces, exported as JSONEachRow.
package clickhouse

import (
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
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
		"Duration":       span.DurationNanos,
		"SpanAttributes": span.AttributeMap,
	},
}
