package probe

import (
	"context"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

func init() {
	register(&experiment{
		name:  "parallel",
		about: "It sends bursts of requests on one session, to find races.",
		stage: contention, needs: byDefault, finds: []analyzer.Kind{analyzer.ConcurrentOverwrite},
		trials: atMost(30), cost: burstSize, run: runParallel, decided: enoughFailures,
	})
}

const burstSize, parallelSessions = 8, 3

func runParallel(ctx context.Context, l *lab) {
	size := max(2, l.width(burstSize))
	sessions := l.sessions(ctx, parallelSessions)
	for turn := 0; len(sessions) > 0 && l.next(ctx); turn++ {
		together(size, size, func(i int) {
			l.send(ctx, request{session: sessions[turn%len(sessions)], message: l.pick(i, 4), step: diag.Parallel, via: l.pool})
		})
	}
	l.end(ctx, sessions...)
}
