package attr

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
)

// Sampling by key must export spans that the host's sampler would drop, and the
// API has no way to overrule a sampler. The stock ones decide by two things:
//
//   - TraceIDRatioBased keeps a trace if the last 8 bytes of its id are a small number.
//   - ParentBased follows the parent's sampled flag, and asks another sampler if there is no parent.
//
// So such a span goes into a trace of its own, with an id that any ratio keeps.
// The host's trace, and its decision, stay as they were.

// lowBits is how many bits of a trace id's second half stay free. The zeros
// above them satisfy any ratio down to one in a million.
const lowBits = 44

// keptByAll has the greatest randomness value. A later sampler that follows
// OpenTelemetry's convention takes it in place of the trace id, and keeps the
// trace at any probability. It has no threshold "th", because no one
// probability describes a span that may be kept for its key or for its failure.
var keptByAll, _ = trace.ParseTraceState("ot=rv:ffffffffffffff")

// IsExported reports whether a span that has not ended will reach the exporter.
func IsExported(span trace.Span) bool { return span.IsRecording() && span.SpanContext().IsSampled() }

// StartKept starts a span that is exported whatever a stock sampler decides. It
// stays in the trace of ctx if that is sampled. Otherwise the spans of one
// parent still share a trace and a parent id.
func (t *Tracer) StartKept(ctx context.Context, name string, opts ...trace.SpanStartOption) trace.Span {
	parent := trace.SpanContextFromContext(ctx)
	if parent.IsSampled() {
		if span, exported := t.try(ctx, name, opts); exported {
			return span
		}
	}
	if !parent.IsValid() {
		parent = trace.SpanContext{}.WithTraceID(NewSpanContext().TraceID())
	}
	span, exported := t.try(apart(ctx, parent), name, opts)
	if !exported && !parent.IsValid() {
		// ParentBased(NeverSample()) keeps no root.
		span, exported = t.try(apart(ctx, NewSpanContext()), name, opts)
	}
	if !exported {
		reportOverruled()
	}
	return span
}

// try ends a span that would not be exported.
func (t *Tracer) try(ctx context.Context, name string, opts []trace.SpanStartOption) (_ trace.Span, exported bool) {
	_, span := t.Start(ctx, name, opts...)
	if IsExported(span) {
		return span, true
	}
	span.End()
	return span, false
}

// apart returns a context whose span is the counterpart of parent in a trace that samplers keep.
func apart(ctx context.Context, parent trace.SpanContext) context.Context {
	id := parent.TraceID()
	binary.BigEndian.PutUint64(id[8:], binary.BigEndian.Uint64(id[8:])&(1<<lowBits-1)|1)
	return trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: id, SpanID: parent.SpanID(), TraceFlags: trace.FlagsSampled, TraceState: keptByAll,
	}))
}

// NewSpanContext returns the ids of a sampled span that does not exist.
func NewSpanContext() trace.SpanContext {
	config := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled}
	binary.BigEndian.PutUint64(config.TraceID[:8], rand.Uint64())
	binary.BigEndian.PutUint64(config.TraceID[8:], rand.Uint64()|1)
	binary.BigEndian.PutUint64(config.SpanID[:], rand.Uint64()|1)
	return trace.NewSpanContext(config)
}

var reportOverruled = sync.OnceFunc(func() {
	otel.Handle(errors.New("mcpdiag: the tracer provider dropped a span that sampling by key has to keep, so the analysis will lack evidence: " +
		"pass a provider with another sampler to WithTracerProvider, in both httpmw and storewrap"))
})
