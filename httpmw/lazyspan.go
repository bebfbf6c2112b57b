package httpmw

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/embedded"

	"github.com/mcpdiag/mcpdiag/internal/callspan"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// lazySpan is the request's span, started at its first use. By then a handler
// has normally read the body, so the parent in params._meta is known, and the
// middleware need not read ahead of the handler.
type lazySpan struct {
	embedded.Span
	exchange *exchange
	ambient  context.Context // holds the parent that HTTP gave
	once     sync.Once
	started  atomic.Bool
	span     trace.Span
	early    bool // it started before the message was seen

	keptOnce  sync.Once
	kept      trace.Span // see KeptSpan
	keptApart bool       // kept is not span
}

// extract adds what the header says about the trace to ctx, unless outer middleware has done so.
func (c *config) extract(ctx context.Context, header http.Header) context.Context {
	carrier := propagation.HeaderCarrier(header)
	switch {
	case trace.SpanContextFromContext(ctx).IsValid():
		return ctx
	case c.propagators != nil:
		return c.propagators.Extract(ctx, carrier)
	}
	ctx = otel.GetTextMapPropagator().Extract(ctx, carrier)
	if header["Traceparent"] != nil && !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = propagation.TraceContext{}.Extract(ctx, carrier)
	}
	return ctx
}

// parentIn returns the span that the message names, if the handler heeds it.
func (c *config) parentIn(m *wire.Message) trace.SpanContext {
	if c.ignoreMeta {
		return trace.SpanContext{}
	}
	return callspan.Parent(m)
}

func (s *lazySpan) real() trace.Span {
	if !s.started.Load() {
		s.once.Do(s.start)
	}
	return s.span
}

// ifStarted returns nil if nothing has used the span yet.
func (s *lazySpan) ifStarted() trace.Span {
	if !s.started.Load() {
		return nil
	}
	return s.real()
}

func (s *lazySpan) start() {
	x := s.exchange
	m := x.body.message()
	if x.ignoreMeta {
		m.Traceparent = ""
	}
	s.early = m.Method == ""
	s.span = callspan.Start(s.ambient, x.tracer.Tracer, x.verb, &m, x.recorder.Start())
	s.started.Store(true)
}

// finish ends the span. If nothing has used it, it is never started.
func (s *lazySpan) finish() {
	s.once.Do(func() {
		s.span = trace.SpanFromContext(trace.ContextWithSpanContext(s.ambient, trace.SpanContextFromContext(s.ambient)))
	})
	if s.early {
		s.amend()
	}
	s.span.End()
}

// amend gives a span that started early its name, and a link to the parent that it missed.
func (s *lazySpan) amend() {
	x := s.exchange
	m := x.body.message()
	if m.Method == "" {
		return
	}
	s.span.SetName(callspan.Name(x.verb, &m))
	parent := x.parentIn(&m)
	if parent.IsValid() {
		s.span.AddLink(trace.Link{SpanContext: parent})
	}
}

// IsRecording works on nil, which is the span when there is no tracer.
func (s *lazySpan) IsRecording() bool { return s != nil && s.real().IsRecording() }

func (s *lazySpan) End(opts ...trace.SpanEndOption)  { s.real().End(opts...) }
func (s *lazySpan) AddLink(link trace.Link)          { s.real().AddLink(link) }
func (s *lazySpan) SpanContext() trace.SpanContext   { return s.real().SpanContext() }
func (s *lazySpan) SetName(name string)              { s.real().SetName(name) }
func (s *lazySpan) SetStatus(c codes.Code, d string) { s.real().SetStatus(c, d) }

func (s *lazySpan) TracerProvider() trace.TracerProvider            { return s.real().TracerProvider() }
func (s *lazySpan) SetAttributes(kv ...attribute.KeyValue)          { s.real().SetAttributes(kv...) }
func (s *lazySpan) AddEvent(name string, opts ...trace.EventOption) { s.real().AddEvent(name, opts...) }
func (s *lazySpan) RecordError(err error, opts ...trace.EventOption) {
	s.real().RecordError(err, opts...)
}
