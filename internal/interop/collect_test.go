package interop_test

import (
	"bytes"
	"context"
	"errors"
	"net/http/httptest"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

// disk is a file that is full for its first writes.
type disk struct {
	full int
	data []byte
}

func (d *disk) Write(p []byte) (int, error) {
	if d.full > 0 {
		d.full--
		return 0, errors.New("no space left on device")
	}
	d.data = append(d.data, p...)
	return len(p), nil
}

func TestCollectFromTheRealExporter(t *testing.T) {
	ping := tracetest.SpanStubs{{
		Name: "ping", StartTime: time.Unix(1.8e9, 0), EndTime: time.Unix(1.8e9, 1e6),
		SpanContext: trace.SpanContext{}.WithTraceID(trace.TraceID{1}).WithSpanID(trace.SpanID{1}),
		Attributes:  []attribute.KeyValue{attribute.String("mcp.method.name", "ping"), attribute.String("mcpdiag.outcome", "ok")},
	}}.Snapshots()
	retry := otlptracehttp.RetryConfig{Enabled: true, InitialInterval: time.Millisecond, MaxInterval: time.Millisecond, MaxElapsedTime: time.Minute}
	for _, encoding := range []otlptracehttp.Encoding{otlptracehttp.EncodingProtobuf, otlptracehttp.EncodingJSON} {
		for _, compression := range []otlptracehttp.Compression{otlptracehttp.NoCompression, otlptracehttp.GzipCompression} {
			out, failures := &disk{full: 2}, 0
			server := httptest.NewServer(collect.NewHandler(out, func(error) { failures++ }))
			exporter := otlptracehttp.NewUnstarted(otlptracehttp.WithEndpointURL(server.URL+collect.Path),
				otlptracehttp.WithEncoding(encoding), otlptracehttp.WithCompression(compression), otlptracehttp.WithRetry(retry))
			err := exporter.ExportSpans(context.Background(), ping)
			server.Close()
			n := spantest.Analyze(t, out.data).Summary.Requests
			if err != nil || n != 1 || failures != 2 || bytes.Count(out.data, []byte("\n")) != 1 {
				t.Errorf("encoding %d, compression %d: %v, %d requests, %d failures", encoding, compression, err, n, failures)
			}
		}
	}
}
