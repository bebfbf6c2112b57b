// Package otelsetup sets up tracing for a server that has no OpenTelemetry yet.
// It is apart from httpmw so that other programs do not link an exporter.
package otelsetup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/otlpsend"
)

// queueSize holds several seconds of a busy server's spans. The SDK's default
// would lose some in a burst, and each loss weakens the analysis.
const queueSize = 1 << 14

// installed is the provider that Start set last.
var installed atomic.Pointer[sdktrace.TracerProvider]

// Start sets a global tracer provider that sends spans over OTLP/HTTP to
// localhost:4318, where "mcpdiag collect" listens. Call it before you wrap
// handlers and stores. Call shutdown after the server has stopped, to send the last spans.
//
// It obeys OTEL_SDK_DISABLED, OTEL_SERVICE_NAME, OTEL_RESOURCE_ATTRIBUTES, and the
// variables that begin with OTEL_EXPORTER_OTLP_, OTEL_TRACES_, OTEL_BSP_ and OTEL_SPAN_.
// It returns an error for a setting that it cannot obey, such as the protocol
// grpc, and if the program has set a tracer provider of its own.
func Start() (shutdown func(context.Context) error, err error) {
	exporterName := strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_EXPORTER")))
	switch {
	case strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true"), exporterName == "none":
		return func(context.Context) error { return nil }, nil
	case exporterName != "" && exporterName != "otlp":
		return nil, fmt.Errorf("otelsetup: OTEL_TRACES_EXPORTER=%q is not supported: use otlp or none", exporterName)
	case hasOtherProvider():
		return nil, errors.New("otelsetup: the program has a tracer provider already, which httpmw and storewrap will use: remove the call to Start")
	}
	exporter, err := otlpsend.NewExporterFromEnvironment()
	if err != nil {
		return nil, fmt.Errorf("otelsetup: %w", err)
	}
	var batching []sdktrace.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdktrace.WithMaxQueueSize(queueSize))
	}
	opts := []sdktrace.TracerProviderOption{sdktrace.WithBatcher(exporter, batching...)}
	if os.Getenv("OTEL_TRACES_SAMPLER") == "" {
		// Under the SDK's default, a client's unsampled traceparent would hide its request.
		opts = append(opts, sdktrace.WithSampler(sdktrace.AlwaysSample()))
	}
	provider := sdktrace.NewTracerProvider(opts...)
	installed.Store(provider)
	otel.SetTracerProvider(provider)
	return provider.Shutdown, nil
}

func hasOtherProvider() bool {
	global := attr.NewTracer(nil)
	return !global.Idle() && otel.GetTracerProvider() != installed.Load()
}
