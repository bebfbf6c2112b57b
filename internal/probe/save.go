package probe

import (
	"context"
	"io"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

// Save writes the run as OTLP JSON Lines. Each span is the parent of the
// server's own span of that request, so that the two count once.
func (r *Result) Save(w io.Writer) error {
	source := resource.NewSchemaless(attribute.String("service.name", "mcpdiag-probe"))
	exporter := otlpfile.NewExporter(w)
	for batch := range slices.Chunk(r.Records, 512) {
		spans := make(tracetest.SpanStubs, len(batch))
		for i, record := range batch {
			spans[i] = tracetest.SpanStub{
				Name: record.Label(), SpanKind: trace.SpanKindClient, StartTime: record.Start.Std(), EndTime: record.End.Std(),
				SpanContext: trace.NewSpanContext(trace.SpanContextConfig{TraceID: record.Trace, SpanID: record.Span, TraceFlags: trace.FlagsSampled}),
				Attributes:  attr.List{}.Request(&record.Request, record.Content.String()).Text(attr.Header, record.Calls.String()),
				Resource:    source,
				//nolint:staticcheck,nolintlint // its successor came after the oldest OpenTelemetry that is supported
				InstrumentationLibrary: instrumentation.Scope{Name: attr.Scope},
			}
		}
		if err := exporter.ExportSpans(context.Background(), spans.Snapshots()); err != nil {
			return err
		}
	}
	return r.runner.Watcher.Save(w)
}
