// Package httpmw is HTTP middleware for MCP servers. [NewHandler] observes:
// it sets the X-Mcp-Diag header and emits a span per request. [JSONErrors]
// cures: it turns error pages and lost replies into JSON-RPC errors.
package httpmw

import (
	"net/http"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
)

// NewHandler records each request: its JSON-RPC method, id and outcome, and
// the calls that it makes to wrapped stores. Handler and client get the same
// bodies as without it. A panic is recorded and goes on.
//
// Put it outside any middleware that loads or saves sessions, and inside any
// that compresses.
func NewHandler(next http.Handler, opts ...Option) http.Handler {
	h := &handler{next: next, config: newConfig(opts)}
	if h.tracers == nil {
		h.tracers = otel.GetTracerProvider()
	}
	if h.meters == nil {
		h.meters = otel.GetMeterProvider()
	}
	h.tracer = h.tracers.Tracer(attr.Scope)
	h.counter = newCounter(h.meters)
	return h
}

type handler struct {
	config
	next    http.Handler
	tracer  trace.Tracer
	counter *counter
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{handler: h, w: w, r: r, start: time.Now(), seq: h.source.Next()}
	x.show = !h.upstream && (h.admit == nil || slices.ContainsFunc(h.admit, func(admit func(*http.Request) bool) bool { return admit(r) }))
	x.recorder = diag.NewRecorder(h.source, h.compact)
	x.seen.SetRequest(r.Method, r.URL, r.Header)
	x.recorder.SetSession(x.seen.Session)
	x.span.exchange, x.span.request = x, r
	x.ctx.Context = trace.ContextWithSpan(diag.NewContext(r.Context(), x.recorder), &x.span)
	x.ctx.exchange = x

	inner := r.WithContext(&x.ctx)
	x.body.tap(inner, &x.seen.Request)
	returned := false
	defer func() {
		// The server cleans up uploads, and outer middleware reads the route, from its own copy.
		r.MultipartForm, r.Pattern = inner.MultipartForm, inner.Pattern
		x.finish(!returned)
	}()
	h.next.ServeHTTP(intercept(w, x), inner)
	returned = true
}
