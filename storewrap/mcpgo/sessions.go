// Package mcpgo records the session id manager and the event store of a
// mark3labs/mcp-go server. Its handlers get the current request's context, so
// httpmw.NewHandler needs nothing else.
package mcpgo

import (
	"context"
	"errors"
	"net"
	"net/http"
	"regexp"
	"strings"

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

// Validate has one error for an unknown id and for an outage. One that could be either is not recorded.
func (m *manager) Validate(id string) (terminated bool, err error) {
	call := m.begin(diag.Exists, id)
	terminated, err = m.inner.Validate(id)
	switch {
	case id == "":
	case err == nil:
		call.EndLookup(!terminated, nil)
	case isOutage(err, id):
		call.End(err)
	case unknownID.MatchString(withoutID(err, id)):
		call.EndLookup(false, nil)
	}
	return terminated, err
}

// The wording of errors, which a manager often passes on as text alone.
var (
	outage = regexp.MustCompile(`(?i:dial |connection|broken pipe|i/o timeout|pool timeout|deadline exceeded|context canceled|unavailable|client is closed)` +
		`|\b(EOF|LOADING|MASTERDOWN|CLUSTERDOWN|NOAUTH|NOPERM)\b`)
	unknownID = regexp.MustCompile(`(?i)(invalid|unknown|no such|expired) session( id)?($|: *$)|session.* (not found|expired|does not exist|unknown)` +
		`|^not found$|redis: nil|no rows`)
)

func isOutage(err error, id string) bool {
	var network net.Error // a missed deadline is one too
	return errors.As(err, &network) || outage.MatchString(withoutID(err, id))
}

// withoutID returns the error's text without the id at its end, which the client chose.
func withoutID(err error, id string) string {
	return strings.TrimRight(strings.TrimSuffix(strings.TrimRight(err.Error(), `"'`), id), ` "'`)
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
