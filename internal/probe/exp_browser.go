package probe

import (
	"cmp"
	"context"
	"net/http"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

func init() {
	register(&experiment{
		name:  "browser",
		about: "It sends initialize and a preflight as a web page would, to see whether the page can use the session header.",
		stage: contention, finds: []analyzer.Kind{analyzer.CORSBlocksSession},
		needs: func(e *era) bool { return byDefault(e) && e.issuesIDs() },
		lanes: 1, trials: atMost(1), cost: 4, run: runBrowser,
	})
}

// inspectorOrigin is where the MCP Inspector serves its page. Of all origins, it is the likeliest to be admitted.
const inspectorOrigin = "http://localhost:6274"

// origin returns that of the web page which the probe stands in for.
func (c *Config) origin() string { return cmp.Or(c.Header.Get("Origin"), inspectorOrigin) }

func fromPage(m mcpclient.Message, origin string) mcpclient.Message {
	m.Extra = http.Header{"Origin": {origin}}
	return m
}

func runBrowser(ctx context.Context, l *lab) {
	if !l.next(ctx) {
		return
	}
	l.makeRoom(ctx)
	if l.hasRoom() {
		r := l.askAsPage(ctx, l.newSession(), mcpclient.Initialize)
		if r.succeeded() {
			r.request.step = diag.Setup
			l.finishAndEnd(ctx, &r)
		} else {
			l.discard(ctx, &r)
		}
		return
	}
	// The sessions cannot be deleted. Another reply is likely to have the same CORS headers.
	s := l.takeSpare()
	if s == nil {
		l.leaveUnchecked(noRoom, analyzer.CORSBlocksSession)
		return
	}
	r := l.askAsPage(ctx, s, l.large)
	if r.succeeded() {
		l.keep(ctx, &r)
	}
	l.end(ctx, s)
}

// askAsPage sends a message with an Origin, and a preflight if the server admits that.
// It leaves the reply to the caller, since a server is free to refuse the origin.
func (l *lab) askAsPage(ctx context.Context, s *session, m mcpclient.Message) reply {
	l.detecting = true // a 403 is no call for credentials
	r := l.try(ctx, request{session: s, message: fromPage(m, l.origin()), step: diag.CrossOrigin})
	l.detecting = false
	if !r.succeeded() || !mcpclient.Admits(r.Header) || s.ID+r.Issued() == "" {
		return r
	}
	switch {
	case mcpclient.Exposes(r.Header, wire.SessionHeader):
	case r.Issued() == "": // only a reply that has the header needs to expose it
		l.leaveUnchecked(noRoom, analyzer.CORSBlocksSession)
	default:
		r.Reason = diag.HeaderHidden
	}
	preflight := reply{Reply: l.client.Preflight(ctx, s.connection, l.origin(), s.Revision), request: r.request}
	preflight.Step, preflight.void = diag.Preflight, preflight.Err != nil || preflight.Busy()
	l.keep(ctx, &preflight)
	return r
}
