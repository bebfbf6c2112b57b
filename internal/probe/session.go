package probe

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const (
	// maxLive is how many sessions the experiments hold at once. A server may evict its users' sessions to make room.
	maxLive = 4
	// maxTries lets a request find the one instance of a pool that knows its session.
	maxTries = 8
	// handshakeTime is what a server gets to act on a handshake, in all but the hurried experiment.
	handshakeTime = 400 * time.Millisecond
	// catchUpTime is what a store that lags gets to learn of a write.
	catchUpTime = 1500 * time.Millisecond
	cleanUpTime = 3 * time.Second
)

// noRoom is why an experiment that needs a new session cannot run.
const noRoom = "the server did not let the probe delete its sessions, and it opens no more"

// session is a handshake's result, with a connection of its own as a client
// has. Where the server keeps no sessions, it is only that connection.
type session struct {
	mcpclient.Session
	connection *http.Transport
	era        *era
	hasTools   bool
	opened     time.Time
	// usable says that the session should work, and undeletable that the server did not allow DELETE.
	usable, undeletable bool
	// unannounced says that the server has not accepted notifications/initialized.
	unannounced bool
	// overdue says that the session may have ended by itself, so that a refusal of its DELETE is no failure.
	overdue bool
	// disowned says that the server refused to delete the session as one that it does not know.
	// It may be gone, or a store that lags may not know it yet. It is guarded by runner.mu.
	disowned bool
}

func (e *era) newSession() *session {
	return &session{Session: mcpclient.Session{Revision: e.revision}, connection: mcpclient.NewTransport(1), era: e}
}

func (r *runner) remember(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.live = append(r.live, s)
}

func (r *runner) forget(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.live = slices.DeleteFunc(r.live, func(other *session) bool { return other == s })
}

// isInUse reports whether a reply names a session that was there before it, as a shared transport does.
func (l *lab) isInUse(r *reply) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return r.Reason == diag.TransportTaken || slices.ContainsFunc(l.live, func(s *session) bool { return s.ID == r.Issued() })
}

// adopt deletes a session that the server issued with a reply that needed none.
func (l *lab) adopt(ctx context.Context, r *reply) {
	if r.Issued() == "" || l.isInUse(r) {
		return
	}
	s := l.newSession()
	s.ID, s.Revision = r.Issued(), min(s.Revision, mcpclient.NewestLegacy)
	l.remember(s)
	l.end(ctx, s)
}

// open makes a handshake, and returns nil if that fails.
func (l *lab) open(ctx context.Context) *session {
	l.makeRoom(ctx)
	return l.openAs(ctx, diag.Setup, 0)
}

// openAs makes a handshake whose requests count towards a level of a load run.
func (l *lab) openAs(ctx context.Context, step diag.Step, level int) *session {
	s := l.newSession()
	if !l.hasHandshake() {
		return s
	}
	r := l.try(ctx, request{session: s, message: mcpclient.Initialize, step: step, level: level})
	return l.finishHandshake(ctx, &r)
}

// openAny tries a few handshakes, until one works.
func (l *lab) openAny(ctx context.Context) (s *session) {
	for try := 0; s == nil && try < maxTries && ctx.Err() == nil; try++ {
		s = l.open(ctx)
	}
	return s
}

// finishHandshake takes the reply to initialize, and returns nil if that failed.
func (l *lab) finishHandshake(ctx context.Context, r *reply) *session {
	l.keep(ctx, r)
	q, s := r.request, r.request.session
	s.opened = time.Now()
	if r.Issued() != "" && (r.succeeded() || !l.isInUse(r)) {
		s.ID = r.Issued()
		l.remember(s)
	}
	if !r.succeeded() || r.RawResult() == nil {
		l.end(ctx, s)
		return nil
	}
	result := r.Result()
	s.Revision, s.hasTools = cmp.Or(result.ProtocolVersion, s.Revision), result.Capabilities["tools"] != nil
	if s.Revision == wire.Sessionless || !slices.Contains(Revisions, s.Revision) {
		s.Revision = Revisions[0]
	}
	q.message = mcpclient.Initialized
	s.unannounced = l.insist(ctx, q).Outcome == diag.SessionNotFound
	s.usable, s.opened = true, time.Now()
	return s
}

// finishAndEnd takes the reply to an initialize whose session has no further use.
func (l *lab) finishAndEnd(ctx context.Context, r *reply) {
	s := l.finishHandshake(ctx, r)
	if s != nil {
		l.end(ctx, s)
	}
}

// discard leaves a reply to initialize unrecorded, and frees what it holds.
func (l *lab) discard(ctx context.Context, r *reply) {
	l.adopt(ctx, r)
	r.request.session.connection.CloseIdleConnections()
}

// insist repeats a request for as long as its session is refused.
func (l *lab) insist(ctx context.Context, q request) (r reply) {
	for try := range maxTries {
		if try >= maxTries/2 {
			q.via = l.fresh // a balancer may pick for each connection, and the session's own may have closed
		}
		r = l.try(ctx, q)
		if r.Verb == diag.DELETE && r.Outcome == diag.Error {
			r.Outcome, r.Reason = diag.OK, diag.Unsupported // no server has to allow it
		}
		l.keep(ctx, &r)
		if r.Outcome != diag.SessionNotFound {
			break
		}
	}
	return r
}

// pace waits until the server has had time to act on a session's handshake.
func (l *lab) pace(ctx context.Context, s *session) {
	mcpclient.Pause(ctx, time.Until(s.opened.Add(handshakeTime)))
	if s.unannounced {
		s.unannounced = false
		l.insist(ctx, request{session: s, message: mcpclient.Initialized, step: diag.Setup})
	}
}

// sessions returns up to n paced sessions, which the caller hands back with end.
func (l *lab) sessions(ctx context.Context, n int) []*session {
	list := make([]*session, n)
	together(l.workers(n), n, func(i int) {
		list[i] = l.takeSpare()
		if list[i] == nil {
			list[i] = l.openAny(ctx)
		}
	})
	list = slices.DeleteFunc(list, func(s *session) bool { return s == nil })
	for _, s := range list {
		l.pace(ctx, s)
	}
	return list
}

func (e *era) takeSpare() (s *session) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.spare) > 0 {
		s, e.spare = e.spare[0], e.spare[1:]
	}
	return s
}

// endSpares deletes the spare sessions, for an experiment that needs new ones.
func (l *lab) endSpares(ctx context.Context) {
	l.mu.Lock()
	spare := l.spare
	l.spare = nil
	l.mu.Unlock()
	l.end(ctx, spare...)
}

// end deletes sessions, and reports whether the server deleted all. One that
// the server cannot delete becomes a spare, so that the plan opens fewer.
func (l *lab) end(ctx context.Context, sessions ...*session) bool {
	deleted := make([]bool, len(sessions))
	together(l.workers(len(sessions)), len(sessions), func(i int) {
		s := sessions[i]
		defer s.connection.CloseIdleConnections()
		if s.ID != "" && s.ID == l.sharedID {
			l.forget(s)
			return
		}
		if s.ID == "" || s.undeletable {
			l.addSpare(s)
			return
		}
		q := request{session: s, message: mcpclient.Terminate, step: diag.Setup}
		if s.overdue {
			q.step = diag.Parting
		}
		r := l.insist(ctx, q)
		switch {
		case r.void: // left for cleanUp
		case r.Outcome == diag.SessionNotFound && s.overdue:
			l.forget(s)
		case r.Outcome == diag.SessionNotFound:
			l.mu.Lock()
			s.disowned = true
			l.mu.Unlock()
		case r.Status/100 == 2:
			deleted[i] = true
			l.forget(s)
		default:
			// After any other failure the session may be gone all the same.
			s.undeletable, s.usable = true, s.usable && (r.Status/100 == 4 || r.Status == http.StatusNotImplemented)
			l.addSpare(s)
		}
	})
	return !slices.Contains(deleted, false)
}

func (e *era) addSpare(s *session) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.undeletable && s.usable {
		e.spare = append(e.spare, s)
	}
}

// hasRoom reports whether one more session stays within maxLive.
func (r *runner) hasRoom() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.live) < maxLive
}

// makeRoom has one more go at the disowned sessions, if they stand in the way of a new one.
func (l *lab) makeRoom(ctx context.Context) {
	if l.hasRoom() || !l.hasHandshake() {
		return
	}
	var disowned []*session
	l.mu.Lock()
	for _, s := range l.live {
		if s.disowned {
			s.disowned, disowned = false, append(disowned, s)
		}
	}
	l.mu.Unlock()
	for _, s := range disowned {
		mcpclient.Pause(ctx, time.Until(s.opened.Add(catchUpTime)))
		l.end(ctx, s)
		if ctx.Err() == nil {
			l.forget(s) // if it is still unknown, the server has lost it
		}
	}
}

// cleanUp deletes the sessions that are left.
func (r *runner) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, cleanUpTime+maxLive*r.latency())
	defer cancel()
	left := slices.Clone(r.live)
	together(1+len(left)/(2*maxLive), len(left), func(i int) {
		s := left[i]
		l := s.era.newLab(&preparation)
		if !s.disowned {
			l.end(ctx, s)
		}
		if s.disowned {
			mcpclient.Pause(ctx, time.Until(s.opened.Add(catchUpTime)))
			l.end(ctx, s)
		}
	})
	kept := len(slices.DeleteFunc(r.live, func(s *session) bool { return !s.undeletable }))
	if kept > 0 {
		r.notice("the server did not allow DELETE, so %d of the probe's sessions stay until they expire", kept)
	}
	for _, e := range r.eras {
		for _, s := range e.spare {
			s.connection.CloseIdleConnections()
		}
	}
}
