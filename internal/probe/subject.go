package probe

import (
	"context"
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

// subject is something that the server should know, with the request that asks
// for it. It is a session, or the state that a run of the scenario has built up
// before the step that tends to fail. Follow-ups ask for it again and again.
type subject struct{ request }

// refusesByTurns reports whether a session was refused and then accepted.
func (e *era) refusesByTurns() bool {
	refused := map[diag.ID]bool{}
	return e.saw(func(r *Record) bool {
		refused[r.Session] = refused[r.Session] || r.Outcome == diag.SessionNotFound && !r.Step.Control()
		return refused[r.Session] && r.Status/100 == 2 && r.Outcome != diag.SessionNotFound
	})
}

// refusesNewSessions reports whether a session was refused in its own handshake.
func (e *era) refusesNewSessions() bool {
	return e.saw(func(r *Record) bool {
		return r.Outcome == diag.SessionNotFound && r.Method == mcpclient.Initialized.Method
	})
}

// forgets reports whether the server missed a session or a scenario's state.
func forgets(r *diag.Request) bool {
	return r.Outcome == diag.SessionNotFound && !r.Step.Control() || missed(r)
}

// mayBePool reports whether the records so far leave it open whether each instance keeps its own state.
func (e *era) mayBePool() bool {
	report := analyzer.Analyze(historyOf(e.find(func(*Record) bool { return true })))
	return slices.ContainsFunc(report.Findings, func(f analyzer.Finding) bool { return suspects(&f, analyzer.NoSessionAffinity) })
}

// suspects reports whether a finding leaves one of the kinds open.
func suspects(f *analyzer.Finding, kinds ...analyzer.Kind) bool {
	return f.Confidence == analyzer.Suspected &&
		slices.ContainsFunc(kinds, func(kind analyzer.Kind) bool { return f.Kind == kind || slices.Contains(f.Alternatives, kind) })
}

// comesAndGoes is the need of the follow-ups that tell a pool from a store that lags.
func comesAndGoes(e *era) bool { return (e.refusesByTurns() || e.missedAlone()) && e.mayBePool() }

// causeIsKnown decides those follow-ups.
func causeIsKnown(l *lab) bool { return !l.mayBePool() }

// newSubject returns nil if it cannot make one. The caller ends its session.
func (l *lab) newSubject(ctx context.Context) *subject {
	misses := l.find(func(r *Record) bool { return missed(&r.Request) })
	aboutSessions := len(misses) == 0 || l.refusesByTurns()
	for try := 0; try < maxTries && ctx.Err() == nil; try++ {
		s := l.open(ctx)
		if s == nil {
			continue
		}
		if aboutSessions {
			return &subject{request{session: s, message: l.large, trace: mcpclient.NewTrace()}}
		}
		// The steps before the earliest one that failed are the likeliest to work.
		place := slices.MinFunc(misses, func(a, b Record) int { return a.place - b.place }).place
		p := newPlay(s, diag.Readback)
		if l.playUpTo(ctx, p, place) == nil {
			return &subject{l.requestOf(p, place)}
		}
		l.end(ctx, s)
	}
	return nil
}

// ask sends a subject's request, and reports whether the server missed it.
func (l *lab) ask(ctx context.Context, s *subject, step diag.Step, via *http.Transport) bool {
	q := s.request
	q.step, q.via = step, via
	r := l.send(ctx, q)
	return r.Outcome == diag.SessionNotFound || q.play != nil && r.Unsatisfied()
}

// dismiss ends the sessions of those subjects that are not nil.
func (l *lab) dismiss(ctx context.Context, subjects ...*subject) {
	for _, s := range subjects {
		if s != nil {
			l.end(ctx, s.session)
		}
	}
}
