package proxy

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

// Recorder is a span processor that writes OTLP JSON Lines, and keeps account
// of the spans that it could not write.
type Recorder struct {
	sdktrace.SpanProcessor
	exporter *countingExporter
}

// NewRecorder returns a recorder that writes to out at least once a second.
func NewRecorder(out io.Writer) *Recorder {
	exporter := &countingExporter{SpanExporter: otlpfile.NewExporter(out)}
	return &Recorder{sdktrace.NewBatchSpanProcessor(exporter, sdktrace.WithBlocking(), sdktrace.WithBatchTimeout(time.Second)), exporter}
}

// Shutdown writes the last spans, however long that takes.
func (r *Recorder) Shutdown(ctx context.Context) error {
	return r.SpanProcessor.Shutdown(context.WithoutCancel(ctx))
}

// Lost describes the spans that are not in the file.
func (r *Recorder) Lost() []error {
	e := r.exporter
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.dropped == 0 {
		return nil
	}
	return []error{fmt.Errorf("dropped %d of %d spans, which could not be stored: %w", e.dropped, e.offered, e.cause)}
}

type countingExporter struct {
	sdktrace.SpanExporter

	mu               sync.Mutex
	offered, dropped int
	cause            error
}

func (e *countingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	err := e.SpanExporter.ExportSpans(ctx, spans)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.offered += len(spans)
	if err != nil {
		e.dropped += len(spans)
		e.cause = err
	}
	return err
}
