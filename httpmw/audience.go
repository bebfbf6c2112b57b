package httpmw

import (
	"net/http"
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// audience is how much a request may see in the diagnostic headers.
type audience uint8

const (
	nobody   audience = iota // no header at all
	client                   // on an MCP exchange, the calls on its own session
	operator                 // every call, on every route
)

func (c *config) audienceOf(r *http.Request) audience {
	if c.upstream {
		return nobody
	}
	for _, admit := range c.admit {
		if admit(r) {
			return operator
		}
	}
	if c.restricted {
		return nobody
	}
	return client
}

// settleAudience leaves a client nothing to see on a route that is not MCP. It
// runs as the headers are set, and needs x.mu.
func (x *exchange) settleAudience() {
	if x.audience == client && !x.looksLikeMCP() {
		x.audience = nobody
	}
}

func (x *exchange) looksLikeMCP() bool {
	x.body.mu.Lock()
	defer x.body.mu.Unlock()
	switch {
	case x.seen.Verb == diag.GET:
		return x.seen.IsMCP() && (x.wantsStream || x.seen.Response.Content() == diag.EventStream)
	case x.seen.Verb == diag.POST && !x.seen.Request.Ended():
		return x.seen.IsMCP() || x.seen.HasMCPHeaders() // the Go SDKs refuse an unknown session unread
	}
	return x.seen.IsMCP()
}

func acceptsStream(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(wire.First(r.Header, "Accept"), diag.EventStream.String())
}

// visibleCalls appends the calls that the request may see to dst.
func (x *exchange) visibleCalls(dst diag.Line) diag.Line {
	if x.audience == operator {
		return x.recorder.Line(dst)
	}
	return x.recorder.ClientLine(dst)
}
