package probe

import (
	"context"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

func init() {
	register(&experiment{
		name:  "sequential",
		about: "It sends large and small requests one at a time, to find faults that need no overlap.",
		stage: survey, needs: byDefault, finds: []analyzer.Kind{analyzer.StaleRead, analyzer.FailedWrite},
		// 160 large requests miss a fault that hits 3% of them less than once in 100 runs.
		lanes: sequentialLanes, trials: atMost(160), cost: 2, run: runSequential, decided: enoughFailures,
	}, &experiment{
		name:  "fresh",
		about: "It sends each request on a new connection, to find a balancer that picks for each connection.",
		stage: survey, needs: byDefault, finds: []analyzer.Kind{analyzer.NoSessionAffinity},
		lanes: 1, trials: atMost(40), cost: 1, run: runFresh, decided: enoughFailures,
	})
}

const sequentialLanes, roundsPerSession = 2, 40

func runSequential(ctx context.Context, l *lab) {
	for l.goesOn(ctx) {
		sessions := l.sessions(ctx, sequentialLanes)
		if len(sessions) == 0 {
			return
		}
		workers := l.workers(len(sessions))
		together(workers, workers, func(worker int) {
			for turn := worker; turn < roundsPerSession*len(sessions) && l.next(ctx); turn += workers {
				for _, m := range []mcpclient.Message{l.large, l.small} {
					l.send(ctx, request{session: sessions[turn%len(sessions)], message: m, step: diag.Sequential})
				}
			}
		})
		l.end(ctx, sessions...)
	}
}

func runFresh(ctx context.Context, l *lab) {
	for _, s := range l.sessions(ctx, 1) {
		for turn := 0; l.next(ctx); turn++ {
			l.send(ctx, request{session: s, message: l.pick(turn, 2), step: diag.Fresh, via: l.fresh})
		}
		l.end(ctx, s)
	}
}

// pick returns the large request for one in every n turns, and the small one for the rest.
func (e *era) pick(turn, n int) mcpclient.Message {
	if turn%n == 0 {
		return e.large
	}
	return e.small
}
