// Package proxy observes a real client's traffic to an MCP server in any language.
package proxy

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/parse"
	"github.com/mcpdiag/mcpdiag/internal/proxy/signin"
)

// DefaultMaxWait leaves a request time to run within the 60 s after which the TypeScript SDK gives up.
const DefaultMaxWait = 40 * time.Second

// Config says where the proxy leads, and what it does on the way.
type Config struct {
	// Target is the server's URL. A request keeps its path, except that "/" goes to the target's.
	Target string
	// JSONErrors puts httpmw.JSONErrors in front of the server.
	JSONErrors bool
	// Serialize lets one request of a session through at a time.
	Serialize bool
	// MaxWait is the longest that Serialize holds a request back. Zero means DefaultMaxWait.
	MaxWait time.Duration
	// Tracers gets a span for each exchange. Nil means the global provider.
	Tracers trace.TracerProvider
	// Report, if set, is told of each exchange that failed or whose store calls look wrong.
	// It may be called concurrently.
	Report func(diag.Request, diag.Line)
}

// Proxy is a reverse proxy that records how each exchange ended.
// To stop it, call Drain, stop its HTTP server, and call Close.
type Proxy struct {
	http.Handler
	Target   *url.URL
	observer *observer
}

// New returns a proxy.
func New(c Config) (*Proxy, error) {
	target, ok := parse.HTTPURL(c.Target)
	if !ok {
		return nil, errors.New("--target must look like http://localhost:8080/mcp")
	}
	transport := newTransport()
	o := &observer{next: transport, tracer: attr.NewTracer(c.Tracers).Tracer, report: c.Report, patience: defaultPatience}
	if c.Serialize {
		o.turns = newTurns(cmp.Or(c.MaxWait, DefaultMaxWait))
	}
	gateway := signin.New(target, transport)
	handler := newForwarder(target, o, gateway)
	if c.JSONErrors {
		handler = httpmw.JSONErrors(handler)
	}
	return &Proxy{Handler: bounded(gateway.Wrap(handler)), Target: target, observer: o}, nil
}

// SawCredentials reports whether a client has sent an Authorization header.
func (p *Proxy) SawCredentials() bool { return p.observer.sawCredentials.Load() }

// Drain waits until each call that is open now has its answer, or has waited so
// long that it counts as hung. That takes a few seconds at most.
func (p *Proxy) Drain() {
	start := time.Now()
	for _, c := range p.observer.open.all() {
		c.await(start.Add(p.observer.patience.silent))
	}
	for _, c := range p.observer.open.all() {
		c.update(func() { c.outlived = !c.left })
	}
}

// Close records the calls that are still unanswered.
func (p *Proxy) Close() {
	for _, c := range p.observer.open.all() {
		c.giveUp(p.observer.patience.silent)
	}
}
