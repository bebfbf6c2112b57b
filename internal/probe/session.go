package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const (
	maxRedirects = 5
	// maxTries lets a request find the one instance of a pool that knows its session.
	maxTries       = 8
	cleanUpTimeout = 3 * time.Second
)

// session is a handshake's result. Its id is empty on a server that keeps none.
type session struct {
	id, revision string
	hasTools     bool
}

// detect returns the revisions to probe, the preferred one first. A server of
// both eras is probed in both, as only the older one has sessions.
func (c *client) detect(ctx context.Context) []string {
	if c.Revision != "" && c.Revision != wire.Sessionless {
		return []string{c.Revision}
	}
	r := c.first(ctx, &session{revision: wire.Sessionless}, discover.captured())
	a := parseAnswer(r.body)
	if r.issued != "" {
		c.opened(&session{id: r.issued, revision: newestLegacy})
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case a.Result != nil && slices.Contains(a.Result.SupportedVersions, wire.Sessionless):
		c.keep(&r)
		if c.Revision == "" && slices.Min(a.Result.SupportedVersions) < wire.Sessionless {
			return []string{wire.Sessionless, newestLegacy}
		}
		return []string{wire.Sessionless}
	case c.Revision != "":
		c.stop(fmt.Errorf("the server does not offer %s (HTTP %d to server/discover)", c.Revision, r.Status))
		return nil
	}
	return []string{newestLegacy}
}

// first tries a message that opens a conversation. It follows a redirect
// within the origin, and stops the run if the server cannot be reached.
func (c *client) first(ctx context.Context, s *session, m *message) reply {
	for redirects := 0; ; redirects++ {
		r := c.try(ctx, s, diag.Setup, m)
		var unreachable *net.OpError
		switch {
		case r.void:
			return r
		case r.Status == 0 && len(c.records) == 0 && (m.method == initialize.method || errors.As(r.err, &unreachable) && unreachable.Op == "dial"):
			c.stop(fmt.Errorf("no answer from %s: %w", c.target.Host, c.describe(r.err)))
			r.void = true
			return r
		case r.Status/100 != 3:
			return r
		}
		c.keep(&r)
		r.void = true
		next, err := c.target.Parse(r.location)
		switch {
		case err != nil || r.location == "" || redirects == maxRedirects:
			c.stop(errors.New("the redirects lead nowhere"))
			return r
		case next.Scheme != c.given.Scheme || next.Host != c.given.Host:
			c.stop(fmt.Errorf("the redirect leads to another origin, %s://%s, and was not followed", next.Scheme, next.Host))
			return r
		}
		c.notice("%s redirects to %s, which the probe used from then on", maskedPath(c.target), maskedPath(next))
		c.target = next
	}
}

// describe words a transport error.
func (c *client) describe(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("nothing came back within %s", c.Timeout)
	}
	return err
}

func (c *client) opened(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sessions = append(c.sessions, s)
}

// open makes the handshake, or returns nil.
func (c *client) open(ctx context.Context) *session {
	s := &session{revision: c.revision, hasTools: true}
	if c.revision == wire.Sessionless {
		return s
	}
	r := c.first(ctx, s, initialize)
	// A server should offer its own revision, but some refuse one that they lack.
	for i := slices.Index(Revisions, s.revision) - 1; i >= 0 && c.Revision == "" && c.large == nil && r.Outcome == diag.Error && r.Status <= http.StatusBadRequest && r.err == nil; i-- {
		s.revision = Revisions[i]
		if r = c.first(ctx, s, initialize); r.Outcome == diag.OK {
			c.revision = s.revision
		}
	}
	if r.Status/100 == 4 && !r.void && !slices.ContainsFunc(c.records, func(r Record) bool { return r.Method == initialize.method }) {
		if len(c.records) == 0 || c.records[0].Outcome != diag.OK {
			c.stop(fmt.Errorf("initialize got HTTP %d: is this the server's Streamable HTTP endpoint?", r.Status))
		}
		return nil
	}
	c.keep(&r)
	if s.id = r.issued; s.id != "" {
		c.opened(s)
	}
	a := parseAnswer(r.body)
	if r.Outcome != diag.OK || a.Result == nil {
		return nil
	}
	s.revision, s.hasTools = cmp.Or(wire.Printable(a.Result.ProtocolVersion), s.revision), a.Result.Capabilities["tools"] != nil
	if !slices.Contains(Revisions[:len(Revisions)-1], s.revision) {
		s.revision = Revisions[0]
	}
	c.negotiated = s.revision
	c.insist(ctx, s, initialized)
	return s
}

// insist repeats a message for as long as the session is refused.
func (c *client) insist(ctx context.Context, s *session, m *message) (r reply) {
	for try := range maxTries {
		if try > 1 {
			c.kept.CloseIdleConnections() // a balancer may pick per connection
		}
		r = c.try(ctx, s, diag.Setup, m)
		if m == terminate && r.Outcome == diag.Error {
			r.Outcome, r.Reason = diag.OK, diag.Unsupported // no server has to allow it
		}
		if c.keep(&r); r.Outcome != diag.SessionNotFound {
			break
		}
	}
	return r
}

// end deletes a session, and reports whether the server did. One that is
// refused is left for cleanUp, as a store that lags may not know it yet.
func (c *client) end(ctx context.Context, s *session) bool {
	if !slices.Contains(c.sessions, s) {
		return false
	}
	r := c.insist(ctx, s, terminate)
	if !r.void && r.Outcome != diag.SessionNotFound {
		c.sessions = slices.DeleteFunc(c.sessions, func(other *session) bool { return other == s })
	}
	return r.Status/100 == 2
}

func (c *client) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
	defer cancel()
	for _, s := range slices.Clone(c.sessions) {
		c.end(ctx, s)
	}
}
