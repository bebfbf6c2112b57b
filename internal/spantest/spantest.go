// Package spantest lets a test record spans and analyze them as a user would.
package spantest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

// Recorder keeps every span of its provider.
type Recorder struct {
	Provider *sdktrace.TracerProvider
	spans    *tracetest.SpanRecorder
}

// New returns a recorder that lasts as long as the test.
func New(t testing.TB) *Recorder {
	r := &Recorder{spans: tracetest.NewSpanRecorder()}
	r.Provider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	t.Cleanup(func() { _ = r.Provider.Shutdown(context.Background()) })
	return r
}

// Spans returns the spans that have ended.
func (r *Recorder) Spans() []sdktrace.ReadOnlySpan { return r.spans.Ended() }

// OTLP returns those spans as OTLP JSON Lines.
func (r *Recorder) OTLP(t testing.TB) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := otlpfile.NewExporter(&file).ExportSpans(context.Background(), r.Spans()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// Analyze sends the spans through the OTLP encoding, the decoder and the analyzer.
func (r *Recorder) Analyze(t testing.TB, opts ...analyzer.Option) *analyzer.Report {
	t.Helper()
	return Analyze(t, r.OTLP(t), opts...)
}

// Analyze decodes and analyzes an input, which must be undamaged.
func Analyze(t testing.TB, input []byte, opts ...analyzer.Option) *analyzer.Report {
	t.Helper()
	history, err := analyzer.Read(bytes.NewReader(input))
	if err != nil && !errors.Is(err, analyzer.ErrNoEvidence) {
		t.Fatal(err)
	}
	return analyzer.Analyze(history, opts...)
}

// Attributes returns a span's attributes as text, by name.
func Attributes(span sdktrace.ReadOnlySpan) map[string]string {
	all := map[string]string{}
	for _, kv := range span.Attributes() {
		all[string(kv.Key)] = fmt.Sprint(kv.Value.AsInterface())
	}
	return all
}
