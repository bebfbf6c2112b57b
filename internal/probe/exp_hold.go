package probe

import (
	"context"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

func init() {
	register(&experiment{
		name:  "hold",
		about: "It keeps sessions in use, with and without a GET stream, to find the timers that end them.",
		stage: lasting, trials: atMost(holdTicks), cost: 1, run: runHold,
		needs: func(e *era) bool {
			return e.Hold > 0 && e.hasHandshake() && e.answers() && !e.refusesByTurns() && (e.issuesIDs() || e.streamsSafely())
		},
	})
}

const (
	// holdTicks is the steps in which the progress of a hold is shown.
	holdTicks = 200
	// A held session sends a request every hundredth of the hold, within these bounds.
	minBeat, maxBeat = 200 * time.Millisecond, time.Second
	// The second pair of sessions begins this many beats after the first. A timer ends
	// the pairs at one age, and a restart ends them at one moment.
	staggerBeats = 4
)

// streamsSafely reports whether the server has a GET stream, and answers requests while it is open.
func (e *era) streamsSafely() bool {
	return e.saw(func(r *Record) bool { return r.Step == diag.GetStream && r.Verb == diag.GET && isStream(&r.Request) }) &&
		!e.saw(func(r *Record) bool {
			return r.Step == diag.GetStream && r.Verb == diag.POST && r.Reason == diag.NoResponse
		})
}

// runHold holds two pairs of clients. One of each pair has a GET stream, if the server allows that.
func runHold(ctx context.Context, l *lab) {
	l.endSpares(ctx)
	beat, streams, issuesIDs := min(max(l.Hold/100, minBeat), maxBeat), l.streamsSafely(), l.issuesIDs()
	showing, stop := context.WithCancel(ctx)
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		for mcpclient.Pause(showing, l.Hold/holdTicks) && l.next(showing) {
			continue
		}
	}()
	together(maxLive, maxLive, func(i int) {
		listens := streams && i%2 == 0
		if !listens && !issuesIDs {
			return
		}
		mcpclient.Pause(ctx, time.Duration(i/2)*staggerBeats*beat)
		// A second session shows whether the end of the first was a single event.
		until := time.Now().Add(l.Hold)
		if l.hold(ctx, until, beat, listens) && time.Until(until) > handshakeTime {
			l.hold(ctx, until, beat, listens)
		}
	})
	stop()
	<-shown
	if ctx.Err() == nil {
		l.notice("the probe kept sessions open for %s. It cannot find a timeout that is longer than that", l.Hold)
	}
}

// hold keeps a new session in use until a given time, and reports whether the
// server ended it. It opens the GET stream again whenever that ends, as clients do.
func (l *lab) hold(ctx context.Context, until time.Time, beat time.Duration, listens bool) (lost bool) {
	s := l.openAny(ctx)
	if s == nil {
		return false
	}
	s.overdue = true // the last request shows whether it is alive
	defer l.end(ctx, s)
	q := request{session: s, step: diag.Held, trace: mcpclient.NewTrace()}
	l.pace(ctx, s)
	q.message = l.lightRequest(ctx, s)
	var open stream
	defer func() {
		if open.Listener != nil {
			l.hangUp(ctx, open)
		}
	}()
	for {
		last := time.Now().After(until)
		if l.insist(ctx, q).Outcome == diag.SessionNotFound {
			return true
		}
		switch {
		case last || !listens:
		case open.Listener == nil:
			open = l.listen(ctx, q, nil)
		case open.Due():
			l.hangUp(ctx, open)
			open = l.listen(ctx, q, open.Listener)
		}
		if last || !mcpclient.Pause(ctx, beat) {
			return false
		}
	}
}
