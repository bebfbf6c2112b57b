// Package mcpgo records the session id manager and the event store of a
// mark3labs/mcp-go server. Its handlers get the current request's context, so
// httpmw.NewHandler needs nothing else.
package mcpgo

import (
	"context"
	"net/http"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// WithSessionIDManager is [server.WithSessionIdManager] with the manager's
// calls recorded, as by [WrapResolver].
func WithSessionIDManager(manager server.SessionIdManager, opts ...storewrap.Option) server.StreamableHTTPOption {
	return server.WithSessionIdManagerResolver(WrapResolver(server.NewDefaultSessionIdManagerResolver(manager), opts...))
}

// WrapResolver records Generate as a write, Validate as a lookup and Terminate
// as a delete. All are opaque, because a manager need not be a shared store:
// the default one accepts an id that it terminated, and one in memory misses
// the ids of other instances, and neither is a stale read.
func WrapResolver(inner server.SessionIdManagerResolver, opts ...storewrap.Option) server.SessionIdManagerResolver {
	return &resolver{inner, storewrap.NewObserver(opts...)}
}

type resolver struct {
	inner    server.SessionIdManagerResolver
	observer *storewrap.Observer
}

//nolint:revive // the interface spells it so
func (r *resolver) ResolveSessionIdManager(req *http.Request) server.SessionIdManager {
	inner := r.inner.ResolveSessionIdManager(req)
	if inner == nil {
		return nil
	}
	ctx := context.Background() // the idle sweeper has no request
	if req != nil {
		ctx = req.Context()
	}
	return &manager{inner, r.observer, ctx}
}

// manager is bound to one request, as its methods take no context.
type manager struct {
	inner    server.SessionIdManager
	observer *storewrap.Observer
	ctx      context.Context
}

// begin has a key of its own, which leaves the bare id to the application's store.
func (m *manager) begin(kind diag.OpKind, id string) storewrap.Call {
	call := m.observer.Begin(m.ctx, kind, "mcp-go:session:"+id)
	call.SetSession(id)
	call.Mark(diag.Opaque)
	return call
}

func (m *manager) Generate() string {
	id := m.inner.Generate()
	if id != "" {
		call := m.begin(diag.Write, id)
		call.End(nil)
	}
	return id
}

// Validate records an error as a miss: that is how a manager reports an unknown id.
func (m *manager) Validate(id string) (terminated bool, err error) {
	call := m.begin(diag.Exists, id)
	terminated, err = m.inner.Validate(id)
	if id != "" {
		call.EndLookup(!terminated && err == nil, nil)
	}
	return terminated, err
}

// Terminate records no error, which may be an unknown id and not a refused write.
func (m *manager) Terminate(id string) (notAllowed bool, err error) {
	call := m.begin(diag.Delete, id)
	notAllowed, err = m.inner.Terminate(id)
	if id != "" && !notAllowed && err == nil {
		call.End(nil)
	}
	return notAllowed, err
}
