// Package gosdk fits mcpdiag to servers built on modelcontextprotocol/go-sdk.
//
// A stateful server gives every tool handler the context of the session's
// initialize request. [NewHandler] and [Link] together put the current request
// back, so that store calls land on it.
package gosdk

import (
	"context"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/random"
)

// linkHeader names the request inside the process. Headers are all that the
// SDK passes from an HTTP request to a handler.
const linkHeader = "X-Mcp-Diag-Link"

// running maps a random token to the context of a request, until that ends.
var running sync.Map

// NewHandler is [httpmw.NewHandler] for a server that has [Link].
func NewHandler(next http.Handler, opts ...httpmw.Option) http.Handler {
	return httpmw.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := random.Text()
		running.Store(token, r.Context())
		defer running.Delete(token)
		// The request is httpmw's own copy, but its header is still the server's.
		r.Header = r.Header.Clone()
		if r.Header == nil {
			r.Header = http.Header{}
		}
		r.Header.Set(linkHeader, token) // in place of any that the client sent
		next.ServeHTTP(w, r)
	}), opts...)
}

// Link is receiving middleware that gives a handler the recorder and span of
// the request that it serves. Add it last, so that it runs before other
// middleware that uses a store or starts a span.
func Link(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		extra := req.GetExtra()
		if extra != nil {
			token := extra.Header.Get(linkHeader)
			if token != "" {
				ctx = within(ctx, &running, token)
			}
		}
		return next(ctx, method, req)
	}
}

// within moves ctx to the request whose context is under key. If that request
// has ended, as a notification's may have, calls belong to no request.
func within(ctx context.Context, requests *sync.Map, key any) context.Context {
	current := capture.FromContext(ctx)
	found, _ := requests.Load(key)
	request, ok := found.(context.Context)
	switch {
	case ok && capture.FromContext(request) != current:
		return trace.ContextWithSpan(capture.NewContext(ctx, capture.FromContext(request)), trace.SpanFromContext(request))
	case !ok && current != nil:
		ended := capture.NewRecorder(current.Source(), false)
		ended.Close()
		return capture.NewContext(ctx, ended)
	}
	return ctx
}
