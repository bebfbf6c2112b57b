package proxy

import (
	"context"
	"slices"
	"sync"
	"time"
)

// priority says how a request takes its turn.
type priority uint8

const (
	// exempt requests take no turn: streams, and requests without a session.
	exempt priority = iota
	// urgent requests are those that a running call may be waiting for, or that
	// must not wait for it: notifications, answers and pings. They take turns,
	// since some servers load and save the session for them too. But they go
	// first, and wait only for a request that is about to finish.
	urgent
	ordinary
)

// defaultMoment is long enough for a request that only loads and saves the session.
const defaultMoment = 500 * time.Millisecond

// turns lets one request of each session run at a time.
type turns struct {
	// maxWait bounds the wait of any request.
	maxWait time.Duration
	// hold is how long a running request keeps ordinary ones out. It is less than
	// maxWait, so that those behind a slow call still go one by one.
	hold time.Duration
	// moment is how long a running request keeps urgent ones out, and a paused one ordinary ones.
	moment time.Duration

	mu    sync.Mutex
	lanes map[string]*lane // only of the sessions that have a request here
}

func newTurns(maxWait time.Duration) *turns {
	return &turns{maxWait: maxWait, hold: maxWait / 2, moment: min(defaultMoment, maxWait/2), lanes: map[string]*lane{}}
}

// lane is the requests of one session.
type lane struct {
	*turns
	session string
	running []*turn
	waiting []*turn     // the urgent ones first, and otherwise in order of arrival
	alarm   *time.Timer // rings when the first waiting request may go
}

// turn is a request's place in its lane. The methods of a nil turn do nothing.
type turn struct {
	lane     *lane
	priority priority
	admitted chan struct{}
	paused   bool
	since    time.Time // when it last began to run or paused
}

// take waits until the request may go, or ctx ends. The caller releases the turn in either case.
func (ts *turns) take(ctx context.Context, session string, p priority) *turn {
	if ts == nil || p == exempt {
		return nil
	}
	t := ts.join(session, p)
	overdue := time.NewTimer(ts.maxWait)
	defer overdue.Stop()
	select {
	case <-t.admitted:
	case <-ctx.Done():
	case <-overdue.C:
		t.change(func() { t.lane.admit(t) })
	}
	return t
}

func (ts *turns) join(session string, p priority) *turn {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	l := ts.lanes[session]
	if l == nil {
		l = &lane{turns: ts, session: session}
		ts.lanes[session] = l
	}
	t := &turn{lane: l, priority: p, admitted: make(chan struct{})}
	place := len(l.waiting)
	for place > 0 && l.waiting[place-1].priority > p {
		place--
	}
	l.waiting = slices.Insert(l.waiting, place, t)
	l.advance()
	return t
}

// pause says that the server is not working on the request: it waits for the
// client, or is done with it. Others go ahead unless it proceeds in a moment.
func (t *turn) pause() {
	t.change(func() {
		if !t.paused {
			t.paused, t.since = true, time.Now()
		}
	})
}

// proceed undoes pause.
func (t *turn) proceed() { t.change(func() { t.paused, t.since = false, time.Now() }) }

// release gives up the place, whether the request ran or not.
func (t *turn) release() {
	t.change(func() {
		isThis := func(other *turn) bool { return other == t }
		t.lane.running, t.lane.waiting = slices.DeleteFunc(t.lane.running, isThis), slices.DeleteFunc(t.lane.waiting, isThis)
	})
}

func (t *turn) change(edit func()) {
	if t == nil {
		return
	}
	t.lane.mu.Lock()
	defer t.lane.mu.Unlock()
	edit()
	t.lane.advance()
}

// keepsOut returns for how much longer the running request t makes next wait.
func (t *turn) keepsOut(next *turn) time.Duration {
	switch {
	case t.paused && next.priority == urgent:
		return 0
	case t.paused || next.priority == urgent:
		return t.lane.moment - time.Since(t.since)
	}
	return t.lane.hold - time.Since(t.since)
}

// advance admits the requests that may go now, and forgets an empty lane. It needs l.mu.
func (l *lane) advance() {
	if l.alarm != nil {
		l.alarm.Stop()
	}
	for len(l.waiting) > 0 {
		next := l.waiting[0]
		var wait time.Duration
		for _, t := range l.running {
			wait = max(wait, t.keepsOut(next))
		}
		if wait > 0 {
			l.alarm = time.AfterFunc(wait, func() { next.change(func() {}) })
			return
		}
		l.admit(next)
	}
	if len(l.running) == 0 && l.lanes[l.session] == l {
		delete(l.lanes, l.session)
	}
}

// admit lets a request go, if it is still waiting. It needs l.mu.
func (l *lane) admit(t *turn) {
	i := slices.Index(l.waiting, t)
	if i < 0 {
		return
	}
	l.waiting, l.running = slices.Delete(l.waiting, i, i+1), append(l.running, t)
	t.since = time.Now()
	close(t.admitted)
}
