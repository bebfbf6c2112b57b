package probe

import (
	"context"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

func init() {
	register(&experiment{
		name:  "get-stream",
		about: "It opens a GET stream, closes it and opens it again, to see whether the stream and its session work together.",
		stage: contention, finds: []analyzer.Kind{analyzer.GetStreamBroken, analyzer.ReplyOnWrongStream},
		// In a pool, the GET would reach an instance that does not know its session.
		needs:  func(e *era) bool { return (byDefault(e) || e.Hold > 0) && e.hasHandshake() && !e.refusesByTurns() },
		trials: atMost(2), cost: 8, run: runGetStream,
	})
}

const (
	// streamPatience is what a fast server gets to open a stream, or to answer beside one.
	streamPatience = 2 * time.Second
	// noticeTime is what a server gets to notice that its client has hung up, and reopenTime what it gets on top.
	noticeTime, reopenTime = 300 * time.Millisecond, time.Second
	// glance is how long a stream is watched, to see whether it ends at once.
	glance = 250 * time.Millisecond
)

// patience is short, since a stream that blocks the server blocks its users too.
func (r *runner) patience() time.Duration {
	return min(r.Timeout, max(streamPatience, 10*r.latency()))
}

// lightRequest returns a request that costs the server little, and calls no tool if it can be helped.
func (l *lab) lightRequest(ctx context.Context, s *session) mcpclient.Message {
	switch {
	case !l.hasHandshake():
		return mcpclient.Discover
	case l.offers(ctx, s, mcpclient.Ping, false):
		return mcpclient.Ping
	}
	return l.large
}

// stream is a GET stream that has yet to be recorded.
type stream struct {
	*mcpclient.Listener
	request request
}

// listen opens a GET stream on the session of q, over a connection of its own. After is a stream to resume, or nil.
func (l *lab) listen(ctx context.Context, q request, after *mcpclient.Listener) stream {
	call := mcpclient.Call{Message: mcpclient.Message{Timeout: l.patience()}, Session: q.session.Session, Transport: l.fresh, Trace: q.trace}
	q.via = l.fresh
	return stream{l.client.Listen(ctx, call, after), q}
}

// hangUp closes a stream and records it.
func (l *lab) hangUp(ctx context.Context, s stream) {
	r := reply{Reply: s.Close(), request: s.request}
	r.Step, r.void = s.request.step, r.Err != nil && ctx.Err() != nil
	l.keep(ctx, &r)
}

func isStream(r *diag.Request) bool {
	return r.Status == http.StatusOK && r.Content == diag.EventStream
}

// runGetStream makes a second trial only if the first one's session was lost, to rule out chance.
func runGetStream(ctx context.Context, l *lab) {
	for lost := true; lost && l.next(ctx); {
		sessions := l.sessions(ctx, 2)
		if len(sessions) < 2 {
			l.end(ctx, sessions...)
			return
		}
		bystander, s := sessions[0], sessions[1]
		lost = l.tryStream(ctx, s, bystander, mcpclient.NewTrace())
		s.usable, s.overdue, bystander.overdue = !lost, lost, true
		l.end(ctx, sessions...)
	}
}

// tryStream makes one trial, and reports whether its session was lost. The bystander shows whether others were too.
func (l *lab) tryStream(ctx context.Context, s, bystander *session, id trace.TraceID) (lost bool) {
	q := request{session: s, message: l.lightRequest(ctx, s), step: diag.GetStream, trace: id}
	first := l.listen(ctx, q, nil)
	if !first.Lasts(0) {
		l.hangUp(ctx, first)
		return false
	}
	beside := q
	beside.message.Timeout = l.patience()
	during := l.send(ctx, beside)
	if !during.succeeded() {
		first.Lasts(noticeTime) // the response may be on its way there
	}
	l.hangUp(ctx, first)
	mcpclient.Pause(ctx, noticeTime)

	after := l.insist(ctx, q)
	if after.Outcome == diag.SessionNotFound {
		q.session = bystander
		l.send(ctx, q)
		return true
	}
	if during.succeeded() && after.succeeded() && !l.reopens(ctx, q) && mcpclient.Pause(ctx, reopenTime) {
		l.reopens(ctx, q)
	}
	return false
}

// reopens reports whether a new GET stream stays open.
func (l *lab) reopens(ctx context.Context, q request) bool {
	s := l.listen(ctx, q, nil)
	defer l.hangUp(ctx, s)
	return s.Lasts(glance)
}
