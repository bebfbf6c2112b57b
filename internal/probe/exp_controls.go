package probe

import (
	"context"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

func init() {
	register(&experiment{
		name:  "deleted",
		about: "It sends the id of a deleted session, to see how the server refuses it.",
		stage: contention, finds: []analyzer.Kind{analyzer.WrongUnknownSessionStatus},
		needs: func(e *era) bool { return byDefault(e) && e.issuesIDs() },
		lanes: 1, trials: atMost(1), cost: 4, run: runDeleted,
	}, &experiment{
		name:  "no-session",
		about: "It leaves the session id out, to see whether the failed requests were answered as if they had none.",
		stage: contention, finds: []analyzer.Kind{analyzer.SessionHeaderStripped},
		needs: func(e *era) bool {
			return byDefault(e) && e.issuesIDs() && !e.saw(func(r *Record) bool {
				return r.Step == diag.Sequential && r.Method == e.large.Method && r.Outcome == diag.OK
			})
		},
		lanes: 1, trials: atMost(1), cost: 1, run: runNoSession,
	})
}

func (e *era) issuesIDs() bool { return e.saw(func(r *Record) bool { return r.Session != 0 }) }

func runDeleted(ctx context.Context, l *lab) {
	for _, s := range l.sessions(ctx, 1) {
		if l.end(ctx, s) && l.next(ctx) {
			l.send(ctx, request{session: s, message: l.large, step: diag.Deleted, via: l.pool})
		}
	}
}

func runNoSession(ctx context.Context, l *lab) {
	if l.next(ctx) {
		r := l.send(ctx, request{session: l.newSession(), message: l.large, step: diag.NoSession, via: l.pool})
		l.adopt(ctx, &r)
	}
}
