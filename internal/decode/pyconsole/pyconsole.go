// Package pyconsole reads the output of OpenTelemetry's ConsoleSpanExporter for Python.
package pyconsole

import (
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

// JSON is the format.
var JSON = span.Dialect{
	Format:   &intake.Format{Name: "Python console spans"},
	Mark:     "context",
	Telltale: `"span_id": "0x`,
	Members: map[string]span.Reader{
		"context":    span.Object(map[string]span.Reader{"trace_id": span.TraceID, "span_id": span.ID}),
		"parent_id":  span.ParentID,
		"kind":       span.Kind,
		"status":     span.Object(map[string]span.Reader{"status_code": span.Status}),
		"start_time": span.StartTime,
		"end_time":   span.EndTime,
		"attributes": span.AttributeMap,
	},
}
