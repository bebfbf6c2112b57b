package probe

import (
	"context"
	"slices"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

// runCost is about how many requests a run of a scenario takes, with its handshake.
const runCost = 7

func init() {
	register(&experiment{
		name:  "scenario",
		about: "It runs the scenario alone, on kept and new connections.",
		stage: survey, finds: []analyzer.Kind{analyzer.StaleRead, analyzer.NoSessionAffinity},
		// After a load run, it shows whether the failures need the load.
		needs:  func(e *era) bool { return e.Scenario != nil && (e.explores() || e.isLoad() && e.missedState()) },
		trials: atMost(60), cost: runCost, run: runScenarioAlone, decided: enoughFailures,
	}, &experiment{
		name:  "overlapping",
		about: "It runs the scenario four times at once, to find state that is lost only then.",
		stage: survey, finds: []analyzer.Kind{analyzer.LostUpdate},
		needs: func(e *era) bool {
			return e.Scenario != nil && (e.explores() || e.missedState()) && !e.missedAlone() && !e.saw(func(r *Record) bool {
				return r.Step == diag.Scenario && r.Failed() && r.Concurrency <= 1
			})
		},
		trials: atMost(12), cost: maxLive * runCost, run: runOverlapping, decided: enoughFailures,
	}, &experiment{
		name:  "unhurried",
		about: "It runs the scenario with a pause before each step, to tell a wrong expectation from a step that builds on an older value.",
		stage: followUp, needs: (*era).alwaysMisses, trials: atMost(1), cost: runCost, run: runUnhurried,
	})
}

func runScenarioAlone(ctx context.Context, l *lab) {
	l.endSpares(ctx)
	for turn := 0; l.next(ctx); turn++ {
		plays, sessions := l.newPlays(ctx, 1, diag.Readback)
		for _, p := range plays {
			p.via = l.keptOrFresh(turn)
			l.playUpTo(ctx, p, len(l.Scenario.Steps))
		}
		l.end(ctx, sessions...)
	}
}

// alwaysMisses reports whether some step of the scenario has missed its state, and has never got it.
func (e *era) alwaysMisses() bool {
	misses := e.find(func(r *Record) bool { return missed(&r.Request) && r.Step == diag.Readback })
	return len(misses) > 0 && !e.hasPassed(misses[0].place)
}

func runUnhurried(ctx context.Context, l *lab) {
	if !l.next(ctx) {
		return
	}
	l.endSpares(ctx)
	plays, sessions := l.newPlays(ctx, 1, diag.Readback)
	defer l.end(ctx, sessions...)
	for _, p := range plays {
		for n := range l.Scenario.Steps {
			if n > 0 && !l.wait(ctx, catchUpTime) {
				return
			}
			r := l.perform(ctx, p, n)
			l.keep(ctx, &r)
			if !r.succeeded() {
				return
			}
		}
	}
}

// runOverlapping begins with a control, in which the runs take turns and no
// requests overlap. That tells a race from runs that rightly replace each other's state.
func runOverlapping(ctx context.Context, l *lab) {
	for turn := 0; l.next(ctx); turn++ {
		readback, workers := diag.OverlappingReadback, max(2, l.width(maxLive))
		if turn == 0 {
			readback, workers = diag.InterleavedReadback, 1
		}
		plays, sessions := l.newPlays(ctx, maxLive, readback)
		replies := l.playInStep(ctx, plays, workers)
		if turn == 0 && l.shareState(replies, len(plays)) {
			l.end(ctx, sessions...)
			const reason = "runs of the scenario replace each other's state even when they take turns, so the probe did not overlap them"
			l.notice("a lagging replica can also make runs replace each other's state. To tell that from a race, have each run save its own handle and change it twice")
			l.leaveInDoubt(reason, analyzer.StaleRead, analyzer.LostUpdate)
			return
		}
		for i := range replies {
			l.keep(ctx, &replies[i])
		}
		l.end(ctx, sessions...)
	}
}

// shareState reports whether all runs but one missed their state at a step that
// names no handle of its own, as they do when the last writer wins.
func (l *lab) shareState(replies []reply, runs int) bool {
	misses := slices.DeleteFunc(slices.Clone(replies), func(r reply) bool {
		return r.void || !missed(&r.Request) || l.Scenario.Steps[r.request.place].UsesHandle()
	})
	return len(misses) >= max(1, runs-1)
}
