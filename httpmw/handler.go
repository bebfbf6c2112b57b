// Package httpmw is HTTP middleware for MCP servers. [NewHandler] observes:
// it sets the X-Mcp-Diag header and emits a span per request. [JSONErrors]
// cures: it turns error pages and lost replies into JSON-RPC errors.
package httpmw

import (
	"net/http"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

// NewHandler records each request: its JSON-RPC method, id and outcome, and
// the calls that it makes to wrapped stores. Handler and client get the same
// bodies as without it. A panic is recorded and goes on.
//
// A client sees in the header only the calls on its own session, and nothing on
// a route that is not MCP. One that sends the value of the environment variable
// MCPDIAG_TOKEN in [TokenHeader] sees every call.
//
// Put it outside any middleware that loads or saves sessions, and inside any
// that compresses.
func NewHandler(next http.Handler, opts ...Option) http.Handler { return NewMiddleware(opts...)(next) }

// NewMiddleware is [NewHandler] for a router that takes middleware as a function.
// The handlers that it returns share what they learn about sessions, so a router
// may call it for each route, or for each request.
func NewMiddleware(opts ...Option) func(http.Handler) http.Handler {
	m := &middleware{config: handlerConfig(opts)}
	if m.meters == nil {
		m.meters = otel.GetMeterProvider()
	}
	m.tracer = attr.NewTracer(m.tracers)
	m.counter = newCounter(m.meters)
	m.filtered = capture.NewFiltered(m.source, m.sample)
	capture.SetHandlerSample(m.sample)
	return func(next http.Handler) http.Handler { return &handler{m, next} }
}

type middleware struct {
	config
	tracer   attr.Tracer
	counter  *counter
	layouts  capture.Layouts
	filtered *capture.Recorder // of the requests that a filter rejects
}

type handler struct {
	*middleware
	next http.Handler
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.filtersOut(r) {
		inner := r.WithContext(capture.NewContext(r.Context(), h.filtered))
		defer handBack(r, inner)
		h.next.ServeHTTP(w, inner)
		return
	}
	x := h.begin(w, r)
	inner := r.WithContext(&x.ctx)
	x.body.seen, x.counted = &x.seen.Request, h.counter.enabled(x.outer)
	x.body.offLimits = !x.sniffs()
	if x.sniffs() || x.audience != nobody {
		x.body.tap(w, inner)
	}
	returned := false
	defer func() {
		handBack(r, inner)
		x.finish(r, !returned)
	}()
	h.next.ServeHTTP(x.w.expose(), inner)
	returned = true
}

// begin sets up the state of a request.
func (h *handler) begin(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{handler: h, outer: r.Context(), room: spareRooms.Get().(*room)}
	x.w.next, x.w.in, x.w.body = w, x, &x.body
	x.audience, x.wantsStream = h.audienceOf(r), acceptsStream(r)
	x.seen.SetRequest(r.Method, r.URL, r.Header)
	x.verb, x.hasSession = x.seen.Verb, x.seen.Session != ""
	request := capture.Request{Source: h.source, Compact: h.compact, Sample: h.sample, Layouts: &h.layouts, Issuer: x, Session: x.seen.Session}
	ctx := x.outer
	if !h.tracer.Idle() {
		x.span = &lazySpan{exchange: x, ambient: h.extract(ctx, r.Header)}
		request.Span, ctx = x.span, trace.ContextWithSpan(x.span.ambient, x.span)
	}
	request.Untimed = x.span == nil && !h.reportsTimes
	x.recorder.Open(&request)
	if h.sample == 0 || x.hasSession && h.sample.Holds(x.seen.Session) {
		x.seq = x.recorder.Number()
	}
	x.enterRoute(r)
	x.recording = capture.Context{Context: ctx, Recorder: &x.recorder}
	x.ctx = layer[exchange]{&x.recording, x}
	return x
}
