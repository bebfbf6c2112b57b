// Package otlp reads OTLP as JSON and as protobuf, and the files of the
// Collector's file exporter. Tempo, Grafana and Jaeger v3 use its JSON.
package otlp

import (
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

var jsonFormat = &intake.Format{Name: "OTLP JSON", Strict: true}

// JSON is the format's JSON form.
var JSON = span.Dialect{
	Telltale: `"resourceSpans"`,
	Lists: map[string]span.Reader{
		"resourceSpans": jsonResources, "resource_spans": jsonResources, "batches": jsonResources,
		"resourceLogs": skip, "resource_logs": skip,
		"resourceMetrics": skip, "resource_metrics": skip, "resourceProfiles": skip,
	},
}

func skip(_ *span.Builder, j *jsonval.Scanner) error { return j.Skip() }

func jsonResources(b *span.Builder, j *jsonval.Scanner) error {
	b.Saw(jsonFormat)
	return jsonval.Objects(j, func(j *jsonval.Scanner) error {
		if err := b.Step(); err != nil {
			return err
		}
		return j.Object(func(j *jsonval.Scanner, key []byte) error {
			switch string(key) {
			case "scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans":
				return jsonval.Objects(j, func(j *jsonval.Scanner) error { return jsonScope(b, j) })
			case "resource": // it is mostly the same as before, and may be longer than its spans
				if j.Next() == jsonval.Object {
					return b.Record(j, "OTLP resource", skip)
				}
			}
			return j.Skip()
		})
	})
}

func jsonScope(b *span.Builder, j *jsonval.Scanner) error {
	return jsonval.Member(j, "spans", func(j *jsonval.Scanner) error {
		return jsonval.Objects(j, func(j *jsonval.Scanner) error { return jsonSpan(b, j) })
	})
}

func jsonSpan(b *span.Builder, j *jsonval.Scanner) error {
	if err := b.Record(j, jsonFormat.Name, jsonMembers); err != nil {
		return err
	}
	return b.End()
}

func jsonMembers(b *span.Builder, j *jsonval.Scanner) error {
	return j.Object(func(j *jsonval.Scanner, key []byte) error {
		switch string(key) {
		case "traceId", "trace_id":
			return span.TraceID(b, j)
		case "spanId", "span_id":
			return span.ID(b, j)
		case "parentSpanId", "parent_span_id":
			return span.ParentID(b, j)
		case "kind":
			return span.Kind(b, j)
		case "startTimeUnixNano", "start_time_unix_nano":
			return span.StartNanos(b, j)
		case "endTimeUnixNano", "end_time_unix_nano":
			return span.EndNanos(b, j)
		case "attributes":
			return span.AttributeList(b, j, jsonValue)
		case "status":
			return jsonval.Member(j, "code", func(j *jsonval.Scanner) error { return span.Status(b, j) })
		}
		return j.Skip()
	})
}

// jsonValue reads an AnyValue. Of an array, the last element counts.
func jsonValue(b *span.Builder, j *jsonval.Scanner, f span.Field) error {
	return jsonval.Members(j, func(j *jsonval.Scanner, key []byte) error {
		switch string(key) {
		case "stringValue":
			if j.Next() != jsonval.String {
				_, err := j.Quoted()
				return err
			}
		case "arrayValue", "array_value":
			return jsonval.Member(j, "values", func(j *jsonval.Scanner) error {
				return jsonval.Objects(j, func(j *jsonval.Scanner) error { return jsonValue(b, j, f) })
			})
		}
		return span.Attribute(b, j, f)
	})
}
