// Package stdouttrace reads the output of OpenTelemetry's stdouttrace exporter for Go.
package stdouttrace

import (
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

// JSON is the format.
var JSON = span.Dialect{
	Format:        &intake.Format{Name: "Go stdouttrace"},
	Mark:          "SpanContext",
	Telltale:      `"SpanContext"`,
	MayHavePrefix: true,
	Members: map[string]span.Reader{
		"SpanContext": span.Object(map[string]span.Reader{"TraceID": span.TraceID, "SpanID": span.ID}),
		"Parent":      span.Object(map[string]span.Reader{"SpanID": span.ParentID}),
		"SpanKind":    span.Kind,
		"Status":      span.Object(map[string]span.Reader{"Code": span.Status}),
		"StartTime":   span.StartTime,
		"EndTime":     span.EndTime,
		"Attributes":  attributes,
	},
}

// attributes reads a list of {"Key": name, "Value": {"Type": ..., "Value": ...}}.
// From version 1.48, each item is {name: value} instead.
func attributes(b *span.Builder, j *jsonval.Scanner) error {
	return jsonval.Objects(j, func(j *jsonval.Scanner) error {
		var f span.Field
		return j.Object(func(j *jsonval.Scanner, key []byte) error {
			switch string(key) {
			case "Key":
				name, err := j.Text()
				f = span.FieldOf(name)
				return err
			case "Value":
				return jsonval.Member(j, "Value", func(j *jsonval.Scanner) error { return span.Attribute(b, j, f) })
			}
			return span.Attribute(b, j, span.FieldOf(key))
		})
	})
}
