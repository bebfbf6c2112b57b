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
func NewHandler(next http.Handler, opts ...Option) http.Handler {
	h := &handler{next: next, config: handlerConfig(opts)}
	if h.meters == nil {
		h.meters = otel.GetMeterProvider()
	}
	h.tracer = attr.NewTracer(h.tracers)
	h.counter = newCounter(h.meters)
	return h
}

type handler struct {
	config
	next    http.Handler
	tracer  attr.Tracer
	counter *counter
	layouts capture.Layouts
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{handler: h, outer: r.Context(), seq: h.source.Next(), recorder: capture.NewRecorder(h.source, h.compact)}
	x.w = writer{next: w, in: x, body: &x.body}
	x.audience, x.wantsStream = h.audienceOf(r), acceptsStream(r)
	x.seen.SetRequest(r.Method, r.URL, r.Header)
	x.recorder.SetHandler(&h.layouts, x)
	x.recorder.SetSession(x.seen.Session)
	x.enterRoute(r)
	x.ctx = layer[exchange]{capture.NewContext(x.outer, x.recorder), x}
	if !h.tracer.Idle() {
		x.span = newLazySpan(x, r.Header)
		x.recorder.SetSpan(x.span)
		x.ctx.Context = trace.ContextWithSpan(x.ctx.Context, x.span)
	}

	inner := r.WithContext(&x.ctx)
	x.body.seen, x.reported = &x.seen.Request, h.reporters != nil || h.counter.enabled(x.outer)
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
