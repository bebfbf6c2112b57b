package diagtest

import (
	"errors"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpdiag/mcpdiag/internal/attr"
)

// listener keeps the spans that a provider ends.
type listener struct {
	provider *sdktrace.TracerProvider
	recorder *tracetest.SpanRecorder
}

// listen listens to provider, or to the global one if that is nil.
func listen(provider *sdktrace.TracerProvider) (*listener, error) {
	if provider == nil {
		// Tracers stay with the first global provider for good, so it is never taken away again.
		global := attr.NewTracer(nil)
		if global.Idle() {
			otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample())))
		}
		provider, _ = otel.GetTracerProvider().(*sdktrace.TracerProvider)
	}
	if provider == nil {
		return nil, errors.New("the global tracer provider is not the OpenTelemetry SDK's own, so set Load.TracerProvider")
	}
	l := &listener{provider, tracetest.NewSpanRecorder()}
	provider.RegisterSpanProcessor(l.recorder)
	return l, nil
}

// stop returns the spans that have ended.
func (l *listener) stop() []sdktrace.ReadOnlySpan {
	l.provider.UnregisterSpanProcessor(l.recorder)
	return l.recorder.Ended()
}
