package probe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
	"github.com/mcpdiag/mcpdiag/internal/probe/scenario"
)

// play is one run of the scenario. Its requests share a trace.
type play struct {
	session *session
	values  scenario.Values
	trace   trace.TraceID
	// readback is the step under which the requests that rely on earlier ones are recorded.
	readback diag.Step
	via      *http.Transport
	level    int
}

func newPlay(s *session, readback diag.Step) *play {
	return &play{session: s, values: scenario.NewValues(), trace: mcpclient.NewTrace(), readback: readback}
}

// requestOf returns step n of a play.
func (l *lab) requestOf(p *play, n int) request {
	step := &l.Scenario.Steps[n]
	q := request{session: p.session, step: diag.Scenario, via: p.via, trace: p.trace, level: p.level, play: p, place: n}
	if l.Scenario.Reads(n) {
		q.step = p.readback
	}
	if step.Tool != "" {
		q.message = l.callTool(step.Tool, scenario.Text(p.values.Input(step))).Captured()
	} else {
		q.message = mcpclient.NewMessage(step.Method, p.values.Input(step)).Captured()
	}
	return q
}

// check holds a result against its step of the scenario.
func (l *lab) check(r *reply) {
	q := r.request
	step := &l.Scenario.Steps[q.place]
	saved, err := q.play.values.Check(step, r.RawResult())
	// A step that relies on no state cannot have missed any.
	if errors.Is(err, scenario.ErrNothingToSave) && !l.Scenario.Reads(q.place) && !l.hasPassed(q.place) {
		l.stop(fmt.Errorf("the scenario's step at line %d succeeded, but %w; check its pointer", step.Line, err))
		r.void = true
	}
	if err != nil {
		r.Outcome, r.Reason, r.mismatch = diag.Error, diag.Unexpected, err
	}
	r.saved = saved
	for _, value := range saved {
		l.Watcher.Handle(scenario.Text(value))
	}
}

// perform makes step n of a play without recording it.
func (l *lab) perform(ctx context.Context, p *play, n int) reply {
	r := l.try(ctx, l.requestOf(p, n))
	maps.Copy(p.values, r.saved)
	return r
}

// playUpTo makes the steps before end. It stops at one that does not succeed, and returns its reply.
func (l *lab) playUpTo(ctx context.Context, p *play, end int) (failure *reply) {
	for n := range end {
		r := l.perform(ctx, p, n)
		l.keep(ctx, &r)
		if !r.succeeded() {
			return &r
		}
	}
	return nil
}

// playInStep takes several plays through the scenario, each step of all before
// the next step of any. The workers say how many requests may overlap. It
// records nothing, and returns every reply.
func (l *lab) playInStep(ctx context.Context, plays []*play, workers int) (all []reply) {
	for n := range l.Scenario.Steps {
		replies := make([]reply, len(plays))
		together(workers, len(plays), func(i int) { replies[i] = l.perform(ctx, plays[i], n) })
		all, plays = append(all, replies...), nil
		for _, r := range replies {
			if r.succeeded() {
				plays = append(plays, r.request.play)
			}
		}
	}
	return all
}

// newPlays begins up to n plays, and returns them with their sessions.
func (l *lab) newPlays(ctx context.Context, n int, readback diag.Step) (plays []*play, sessions []*session) {
	sessions = make([]*session, n)
	together(l.workers(n), n, func(i int) { sessions[i] = l.open(ctx) })
	sessions = slices.DeleteFunc(sessions, func(s *session) bool { return s == nil })
	for _, s := range sessions {
		plays = append(plays, newPlay(s, readback))
	}
	return plays, sessions
}

// playUnderLoad is one client of a load run.
func (l *lab) playUnderLoad(ctx context.Context, level, turn int) {
	if !l.next(ctx) {
		return
	}
	s := l.openAs(ctx, diag.Clients, level)
	if s == nil {
		return
	}
	p := newPlay(s, diag.Readback)
	p.level, p.via = level, l.mostlyKept(turn)
	if level > 1 {
		p.readback = diag.OverlappingReadback
	}
	l.playUpTo(ctx, p, len(l.Scenario.Steps))
	l.end(ctx, s)
}

// missed reports whether the server did not show state that an earlier step had left.
func missed(r *diag.Request) bool { return r.Step.ReadsBack() && r.Unsatisfied() }

// hasPassed reports whether a step of the scenario has ever succeeded.
func (e *era) hasPassed(place int) bool {
	return e.saw(func(r *Record) bool { return r.isPlayed() && r.place == place && r.Outcome == diag.OK })
}

// missedState reports whether any step of the scenario did so.
func (e *era) missedState() bool { return e.saw(func(r *Record) bool { return missed(&r.Request) }) }

// missedAlone reports whether that happened while no other run was under way.
func (e *era) missedAlone() bool {
	return e.saw(func(r *Record) bool { return missed(&r.Request) && r.Step == diag.Readback })
}
