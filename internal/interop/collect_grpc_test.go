package interop_test

import (
	"context"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

func TestCollectFromTheRealGRPCExporter(t *testing.T) {
	ping := tracetest.SpanStubs{{
		Name: "ping", StartTime: time.Unix(1.8e9, 0), EndTime: time.Unix(1.8e9, 1e6),
		SpanContext: trace.SpanContext{}.WithTraceID(trace.TraceID{1}).WithSpanID(trace.SpanID{1}),
		Attributes:  []attribute.KeyValue{attribute.String("mcp.method.name", "ping"), attribute.String("mcpdiag.outcome", "ok")},
	}}.Snapshots()
	retry := otlptracegrpc.RetryConfig{Enabled: true, InitialInterval: time.Millisecond, MaxInterval: time.Millisecond, MaxElapsedTime: time.Minute}
	for name, options := range map[string][]otlptracegrpc.Option{"plain": nil, "gzip": {otlptracegrpc.WithCompressor("gzip")}} {
		out, failures := &disk{full: 2}, 0
		server, err := collect.NewReceiver(out, func(error) { failures++ }).StartGRPC("127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		ctx := context.Background()
		exporter, err := otlptracegrpc.New(ctx, append(options,
			otlptracegrpc.WithEndpoint(server.Addr.String()), otlptracegrpc.WithInsecure(), otlptracegrpc.WithRetry(retry))...)
		if err == nil {
			err = exporter.ExportSpans(ctx, ping)
			_ = exporter.Shutdown(ctx)
		}
		server.Stop()
		if n := spantest.Analyze(t, out.data).Summary.Requests; err != nil || n != 1 || failures != 2 {
			t.Errorf("%s: %v, %d requests, %d failures", name, err, n, failures)
		}
	}
}
