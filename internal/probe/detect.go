package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const maxRedirects = 5

var errTurnedAway = errors.New("the server turns every new client away")

// findEras tries both initialize and server/discover, since servers list only
// the newest revisions and still serve the older ones. The handshake comes
// first, because a server with a shared transport may serve only one request.
func (r *runner) findEras(ctx context.Context) {
	if r.Revision == wire.Sessionless {
		r.newEra(wire.Sessionless).discover(ctx)
		return
	}
	legacy := r.newEra(cmp.Or(r.Revision, mcpclient.NewestLegacy))
	greeting := legacy.greet(ctx)
	greeted := greeting.succeeded()
	var s *session
	if greeted {
		s = legacy.shakeHands(ctx, &greeting)
	}
	var discovery reply
	if r.Revision == "" && ctx.Err() == nil && greeting.Reason != diag.TransportTaken {
		discovery = r.newEra(wire.Sessionless).discover(ctx)
	}
	if !greeted && !greeting.void && !legacy.turnedDown(ctx, &greeting, &discovery) {
		s = legacy.shakeHands(ctx, &greeting)
	}
	if s == nil {
		return
	}
	legacy.revision, legacy.hasTools = s.Revision, s.hasTools
	legacy.joinAsSecondClient(ctx, s)
	if ctx.Err() == nil {
		legacy.choose(ctx, s)
		legacy.spare = slices.Insert(legacy.spare, 0, s)
	}
}

// newEra returns the lab in which to try a revision.
func (r *runner) newEra(revision string) *lab {
	l := (&era{runner: r, revision: revision, schemas: map[string]mcpclient.Schema{}}).newLab(&preparation)
	l.detecting = true
	return l
}

// preparation owns the requests that are made before and after the experiments.
var preparation = experiment{name: "preparation"}

// discover adopts the era if the server offers it.
func (l *lab) discover(ctx context.Context) reply {
	s := l.newSession()
	defer s.connection.CloseIdleConnections()
	r := l.first(ctx, s, mcpclient.Discover.Captured())
	l.adopt(ctx, &r)
	result := r.Result()
	switch {
	case r.void:
	case slices.Contains(result.SupportedVersions, wire.Sessionless):
		l.keep(ctx, &r)
		l.hasTools = result.Capabilities["tools"] != nil
		l.choose(ctx, s)
		if l.hasTools && l.Tool == "" && l.Scenario == nil {
			l.leaveUnchecked("only a tool call carries Mcp-Name; pass --tool", analyzer.RoutingHeaderStripped)
		}
	case r.Code == wire.CodeHeaderMismatch:
		l.keep(ctx, &r)
		l.notice("the server did not get the headers of %s, so that revision could not be probed", wire.Sessionless)
	case l.Revision == "":
	case r.wantsCredentials():
		l.stopForCredentials(&r)
		l.keep(ctx, &r)
	case r.Reason == diag.BadHost:
		l.keep(ctx, &r)
		l.stop(errTurnedAway)
	default:
		l.stop(fmt.Errorf("the server does not offer %s (HTTP %d to server/discover)", l.Revision, r.Status))
	}
	return r
}

// greet sends the first initialize. A server should answer with its own
// revision, but some refuse one that they lack, so it goes on to older ones.
func (l *lab) greet(ctx context.Context) reply {
	s := l.newSession()
	newest := l.first(ctx, s, mcpclient.Initialize)
	r := newest
	for i := slices.Index(Revisions, l.revision) - 1; i >= 0 && l.Revision == "" && r.Unsatisfied() && r.Status <= http.StatusBadRequest; i-- {
		l.adopt(ctx, &r)
		s.Revision = Revisions[i]
		r = l.first(ctx, s, mcpclient.Initialize)
	}
	if r.succeeded() && !newest.succeeded() && r.Result().ProtocolVersion < l.revision {
		newest.Step = diag.NewerVersion
		l.keep(ctx, &newest)
	}
	return r
}

// turnedDown reports whether a failed initialize is the server's last word. It
// stops the run if that leaves nothing to probe.
func (l *lab) turnedDown(ctx context.Context, r, discovery *reply) bool {
	hasOtherEra := len(l.eras) > 0 || discovery.Code == wire.CodeHeaderMismatch
	refused := r.Outcome == diag.Error && (r.Status/100 == 4 || hasOtherEra && r.Status/100 == 2 && r.Reason != diag.NotJSON && r.RawResult() == nil)
	sessionIsOver := r.Status == http.StatusNotFound && r.Reason == diag.SessionRequired && !hasOtherEra
	switch {
	case r.Reason == diag.BadHost || r.Reason == diag.TransportTaken || sessionIsOver:
		l.keep(ctx, r)
		l.stop(errTurnedAway)
	case r.wantsCredentials():
		l.stopForCredentials(r)
		l.keep(ctx, r)
	case !refused:
		return false
	case hasOtherEra:
		l.notice("the server turned down initialize, so it does not serve clients from before %s", wire.Sessionless)
	case discovery.wantsCredentials():
		l.stopForCredentials(discovery)
		l.keep(ctx, discovery)
	default:
		l.stop(fmt.Errorf("initialize got HTTP %d: is this the server's Streamable HTTP endpoint? %s", r.Status, wire.PathAdvice))
	}
	l.discard(ctx, r)
	return true
}

// shakeHands takes the reply to the first initialize, and returns the first session that works, or nil.
func (l *lab) shakeHands(ctx context.Context, greeting *reply) *session {
	l.detecting = false
	s := l.finishHandshake(ctx, greeting)
	if s == nil {
		s = l.openAny(ctx)
	}
	return s
}

// first tries a message that opens a conversation. It follows a redirect
// within the origin, and stops the run if the server cannot be reached.
func (l *lab) first(ctx context.Context, s *session, m mcpclient.Message) reply {
	for redirects := 0; ; redirects++ {
		r := l.try(ctx, request{session: s, message: m, step: diag.Setup})
		var failure *net.OpError
		undialled := errors.As(r.Err, &failure) && failure.Op == "dial"
		switch {
		case r.void:
			return r
		case r.Status == 0 && len(l.records) == 0 && (undialled || m.Method == mcpclient.Initialize.Method):
			if errors.Is(r.Err, context.DeadlineExceeded) {
				r.Err = fmt.Errorf("nothing came back within %s", l.Timeout)
			}
			l.stop(fmt.Errorf("no answer from %s: %w", l.given.Host, r.Err))
			r.void = true
			return r
		case r.Status/100 != 3:
			return r
		}
		l.keep(ctx, &r)
		r.void = true
		location := r.Header.Get("Location")
		next, err := l.client.URL.Parse(location)
		switch {
		case err != nil || location == "" || redirects == maxRedirects:
			l.stop(errors.New("the redirects lead nowhere"))
			return r
		case next.Scheme != l.given.Scheme || next.Host != l.given.Host:
			l.stop(fmt.Errorf("the redirect leads to another origin, %s://%s, and was not followed", next.Scheme, next.Host))
			return r
		}
		l.notice("%s redirects to %s, which the probe used from then on", maskedPath(l.client.URL), maskedPath(next))
		l.client.URL = next
	}
}
