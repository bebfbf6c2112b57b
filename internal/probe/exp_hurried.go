package probe

import (
	"context"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

func init() {
	register(&experiment{
		name:  "hurried",
		about: "It sends a request straight after each handshake, to find a server that is not ready yet.",
		stage: survey, finds: []analyzer.Kind{analyzer.InitializeRace},
		needs: func(e *era) bool { return byDefault(e) && e.hasHandshake() },
		lanes: 1, trials: atMost(12), cost: 4, run: runHurried, decided: enoughFailures,
	})
}

// runHurried needs a new session for each trial, so it stops at one that it cannot delete.
func runHurried(ctx context.Context, l *lab) {
	for l.next(ctx) {
		s := l.open(ctx)
		if s == nil {
			continue
		}
		l.send(ctx, request{session: s, message: l.large, step: diag.Hurried})
		if !l.end(ctx, s) && !l.hasRoom() {
			return
		}
	}
}
