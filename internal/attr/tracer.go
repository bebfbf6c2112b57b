package attr

import (
	"reflect"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
)

// Tracer starts the spans of [Scope].
type Tracer struct {
	trace.Tracer
	placeholder trace.TracerProvider
}

// NewTracer returns the tracer of provider, or of the global one if that is nil.
func NewTracer(provider trace.TracerProvider) Tracer {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	t := Tracer{Tracer: provider.Tracer(Scope)}
	// The API has no name for the global that stands in until a provider is
	// set. Should its type change, spans are merely started in vain.
	if reflect.TypeOf(provider).String() == "*global.tracerProvider" {
		t.placeholder = provider
	}
	return t
}

// Idle reports whether the program has yet to set a global provider, so that
// a span would be wasted work.
func (t *Tracer) Idle() bool {
	return t.placeholder != nil && t.placeholder == otel.GetTracerProvider()
}
