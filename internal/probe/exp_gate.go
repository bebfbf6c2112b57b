package probe

import (
	"context"
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

func init() {
	register(&experiment{
		name:  "gate",
		about: "It makes the calls that were asked for, one at a time, on kept and new connections.",
		stage: requested, needs: (*era).isGate, trials: shareOfCalls, cost: 1, run: runGate,
	})
}

// shareOfCalls divides the calls among the eras. An odd one goes to the era with sessions.
func shareOfCalls(e *era) int { return (e.Calls + slices.Index(e.eras, e)) / len(e.eras) }

func runGate(ctx context.Context, l *lab) {
	if l.Scenario != nil {
		runScenarioAlone(ctx, l)
		return
	}
	for _, s := range l.sessions(ctx, 1) {
		for turn := 0; l.next(ctx); turn++ {
			l.send(ctx, request{session: s, message: l.call(turn), step: diag.Gate, via: l.keptOrFresh(turn)})
		}
		l.end(ctx, s)
	}
}

// call returns the message for one of the calls that the user asked for.
func (e *era) call(turn int) mcpclient.Message {
	switch {
	case e.Mixed:
		return e.pick(turn, 2)
	case e.Tool == "" && e.Calls > 0:
		return e.large
	}
	return e.small
}

// keptOrFresh puts two turns in three on a new connection, since a kept one
// stays with one worker of a pool. A long run goes on to use fewer, or it would
// run out of ports.
func (r *runner) keptOrFresh(turn int) *http.Transport {
	const long = 300
	if turn < long && turn%3 > 0 || turn%101 == 100 {
		return r.fresh
	}
	return nil
}
