package httpmw

import (
	"net/http"
	"strconv"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/embedded"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// lazySpan is the request's span, started at its first use. By then a handler
// has normally read the body, so the parent in params._meta is known, and the
// middleware need not read ahead of the handler.
type lazySpan struct {
	embedded.Span
	exchange *exchange
	request  *http.Request // until the span has started
	once     sync.Once
	span     trace.Span
	name     string
}

var serverKind = trace.WithSpanKind(trace.SpanKindServer)

func (s *lazySpan) real() trace.Span {
	s.once.Do(s.start)
	return s.span
}

func (s *lazySpan) start() {
	x, r := s.exchange, s.request
	m := x.body.message()
	s.request, s.name = nil, spanName(r.Method, &m)
	ctx := r.Context()
	if r.Header["Traceparent"] != nil && !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header))
	}
	opts := []trace.SpanStartOption{serverKind, trace.WithTimestamp(x.start)}
	if m.Traceparent != "" {
		ambient := trace.SpanContextFromContext(ctx)
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": m.Traceparent, "tracestate": m.Tracestate})
		if ambient.IsValid() && ambient.SpanID() != trace.SpanContextFromContext(ctx).SpanID() {
			opts = append(opts, trace.WithLinks(trace.Link{SpanContext: ambient}))
		}
	}
	_, s.span = x.tracer.Start(ctx, s.name, opts...)
}

// targetKeys are the attributes for params.name. A resource's URI is left out, as it is user data.
var targetKeys = map[string]attribute.Key{"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}

func spanName(verb string, m *wire.Message) string {
	switch {
	case m.Method == "":
		return diag.ParseVerb(verb).String()
	case m.Name != "" && targetKeys[m.Method] != "":
		return m.Method + " " + wire.Printable(m.Name)
	}
	return wire.Printable(m.Method)
}

// annotate sets the attributes of the finished request.
func (x *exchange) annotate(r *http.Request, request *diag.Request, line diag.Line) {
	span, m := x.span.real(), x.body.message()
	if name := spanName(r.Method, &m); name != x.span.name {
		span.SetName(name)
	}
	list := make(attr.List, 0, 16).Request(request, wire.Printable(x.contentType)).
		Text("mcp.protocol.version", wire.Printable(max(x.seen.Version, m.Version)))
	if key := targetKeys[m.Method]; key != "" {
		list = list.Text(key, wire.Printable(m.Name))
	}
	if m.Method == "tools/call" {
		list = list.Text("gen_ai.operation.name", "execute_tool")
	}
	failure := &x.seen.Response.Failure
	if failure.IsError {
		list = list.Text("rpc.response.status_code", strconv.Itoa(failure.Code))
	}
	if kind := errorType(request, failure); kind != "" {
		list = list.Text(attr.ErrorType, kind)
		span.SetStatus(codes.Error, "")
	}
	switch {
	case x.upstream:
		list = list.Text(attr.Header, line.String())
	case x.compact:
		var room [6]diag.Entry
		list = list.Text(attr.Ops, x.recorder.Carried(room[:0]).Compact(request))
	}
	span.SetAttributes(list...)
}

func errorType(r *diag.Request, failure *wire.Message) string {
	switch {
	case r.Reason == diag.ToolError:
		return "tool_error"
	case !r.Failed():
		return ""
	case r.Reason == diag.Panic || r.Reason == diag.NotJSON:
		return r.Reason.String()
	case r.Lost():
		return r.Outcome.String()
	case failure.IsError:
		return strconv.Itoa(failure.Code)
	}
	return strconv.Itoa(int(r.Status))
}

func (s *lazySpan) End(opts ...trace.SpanEndOption)  { s.real().End(opts...) }
func (s *lazySpan) AddLink(link trace.Link)          { s.real().AddLink(link) }
func (s *lazySpan) IsRecording() bool                { return s.real().IsRecording() }
func (s *lazySpan) SpanContext() trace.SpanContext   { return s.real().SpanContext() }
func (s *lazySpan) SetName(name string)              { s.real().SetName(name) }
func (s *lazySpan) SetStatus(c codes.Code, d string) { s.real().SetStatus(c, d) }

func (s *lazySpan) TracerProvider() trace.TracerProvider            { return s.real().TracerProvider() }
func (s *lazySpan) SetAttributes(kv ...attribute.KeyValue)          { s.real().SetAttributes(kv...) }
func (s *lazySpan) AddEvent(name string, opts ...trace.EventOption) { s.real().AddEvent(name, opts...) }
func (s *lazySpan) RecordError(err error, opts ...trace.EventOption) {
	s.real().RecordError(err, opts...)
}
