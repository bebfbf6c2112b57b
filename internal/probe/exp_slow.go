package probe

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

func init() {
	register(&experiment{
		name:  "slow",
		about: "It calls the slow tool while another client sends a request, to find streams that are buffered, cut or shared.",
		stage: lasting, trials: atMost(4), cost: 8, run: runSlow,
		// One era is enough, since both pass through the same gateways.
		needs: func(e *era) bool { return e.SlowTool != "" && e == e.eras[len(e.eras)-1] && e.answers() },
	})
}

const (
	// slowTimeout is the least that a call of the slow tool may take. It is above the usual timers of gateways.
	slowTimeout = 6 * time.Minute
	// neighbourDelay is how far into the slow call the other client sends its request.
	neighbourDelay = 150 * time.Millisecond
)

// answers reports whether the server works well enough for an experiment that takes long.
func (e *era) answers() bool {
	isCall := func(r *Record) bool {
		return r.ID != "" && r.Method != mcpclient.Initialize.Method && !r.Step.Control()
	}
	return !e.saw(isCall) || e.saw(func(r *Record) bool { return isCall(r) && r.Outcome == diag.OK })
}

// runSlow calls the tool twice on a healthy server. In the second call the other
// client uses the same id. Whatever fails is tried once more, to rule out chance.
func runSlow(ctx context.Context, l *lab) {
	l.endSpares(ctx)
	m := l.callTool(l.SlowTool, string(l.SlowArgs))
	m.Timed, m.Timeout = true, max(l.Timeout, slowTimeout)
	first, _ := l.callSlowly(ctx, m, false)
	switch {
	case first.Stream == nil || first.void || first.Stream.Lasted < 2*neighbourDelay:
		return
	case first.Stream.Ending == diag.Left && !first.succeeded():
		l.notice("the slow tool did not answer within %s. To wait longer, raise --timeout", m.Timeout)
		return
	case first.Failed() && !first.Unsatisfied():
		l.callSlowly(ctx, m, false)
		return
	case !first.succeeded():
		return
	}
	// A response that went to another client is never missed in any other way than by waiting.
	collision := m
	collision.Timeout, collision.Uncompressed = 2*first.End.Sub(first.Start)+l.patience(), first.Stream.Compressed
	_, worked := l.callSlowly(ctx, collision, true)
	if !worked {
		l.callSlowly(ctx, m, false)
		l.callSlowly(ctx, collision, true)
	}
}

// callSlowly makes a slow call, and a light request of another client during it. It
// reports whether both worked. Each has a new session, so no id repeats within one.
func (l *lab) callSlowly(ctx context.Context, m mcpclient.Message, sameID bool) (call reply, worked bool) {
	if !l.next(ctx) {
		return reply{}, false
	}
	sessions := l.newSessions(ctx, 2)
	defer l.end(ctx, sessions...)
	if len(sessions) < 2 {
		return reply{}, false
	}
	slow := request{session: sessions[0], message: m, step: diag.Slow, trace: mcpclient.NewTrace()}
	light := slow
	light.session, light.message = sessions[1], l.lightRequest(ctx, sessions[1])
	light.message.Timeout = m.Timeout // a server with one worker answers after the slow call
	if sameID && (slow.session.ID == "" || slow.session.ID != light.session.ID) {
		// No real client has counted this far, so none can lose a response to the probe.
		id := strconv.Itoa(1<<30 + rand.N(1<<30))
		slow.message.ID, light.message.ID = id, id
	}
	var neighbour reply
	together(2, 2, func(i int) {
		if i == 0 {
			call = l.send(ctx, slow)
		} else if mcpclient.Pause(ctx, neighbourDelay) {
			neighbour = l.send(ctx, light)
		}
	})
	// Both sessions have lain idle. One that is gone along with its connection points to a restart instead.
	slow.session.overdue, light.session.overdue = call.Stream == nil || call.Stream.Ending != diag.Broken, true
	return call, call.succeeded() && neighbour.succeeded()
}

// newSessions returns up to n paced sessions that nothing has used yet.
func (l *lab) newSessions(ctx context.Context, n int) (list []*session) {
	for range n {
		s := l.openAny(ctx)
		if s != nil {
			list = append(list, s)
		}
	}
	for _, s := range list {
		if l.hasHandshake() {
			l.pace(ctx, s)
		}
	}
	return list
}
