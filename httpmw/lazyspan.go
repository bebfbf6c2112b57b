package httpmw

import (
	"context"
	"net/http"
	"sync"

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
	span     trace.Span
	early    bool // it started before the message was seen
}

// newLazySpan reads the header at once, since the handler may change it.
func newLazySpan(x *exchange, header http.Header) *lazySpan {
	ctx := x.outer
	if header["Traceparent"] != nil && !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(header))
	}
	return &lazySpan{exchange: x, ambient: ctx}
}

func (s *lazySpan) real() trace.Span {
	s.once.Do(s.start)
	return s.span
}

func (s *lazySpan) start() {
	x := s.exchange
	m := x.body.message()
	s.early = m.Method == ""
	s.span = callspan.Start(s.ambient, x.tracer.Tracer, x.seen.Verb, &m, x.recorder.Start())
}

// amend gives a span that started early its name, and a link to the parent
// that it missed.
func (s *lazySpan) amend(m *wire.Message) {
	if span := s.real(); s.early && m.Method != "" {
		span.SetName(callspan.Name(s.exchange.seen.Verb, m))
		if parent := callspan.Parent(m); parent.IsValid() {
			span.AddLink(trace.Link{SpanContext: parent})
		}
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
