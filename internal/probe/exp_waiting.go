package probe

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

func init() {
	register(&experiment{
		name:  "pause",
		about: "It asks for new and older sessions or handles side by side, and again after a pause, to find a store that lags.",
		// On a fast server, every session may have been given up before the store caught up.
		needs: func(e *era) bool { return comesAndGoes(e) || e.refusesNewSessions() && e.mayBePool() },
		stage: followUp, trials: atMost(1), cost: 150, run: runPause,
	}, &experiment{
		name:  "recheck",
		about: "It repeats a failed step of the scenario after a pause, to see whether the state was late or is lost.",
		stage: followUp, needs: func(e *era) bool { return e.missedState() && e.mayBePool() },
		trials: atMost(60), cost: runCost, run: runRecheck,
	})
}

// runPause shows lag by three contrasts. An old subject is always found, though
// nothing has touched it. New ones are missed at the same time. After a pause,
// all of them are always found.
func runPause(ctx context.Context, l *lab) {
	const youngSubjects, youngRounds, lateRounds = maxLive - 1, 16, 10
	if !l.next(ctx) {
		return
	}
	l.endSpares(ctx)
	old := l.newSubject(ctx)
	subjects := []*subject{old}
	defer func() { l.dismiss(ctx, subjects...) }()
	lag, ends := l.measureLag(ctx)
	if old == nil || !ends {
		return
	}
	askEach := func(list ...*subject) {
		for _, i := range rand.Perm(len(list)) {
			l.ask(ctx, list[i], diag.Paused, l.fresh)
		}
	}
	for range youngSubjects {
		young := l.newSubject(ctx)
		if young == nil {
			return
		}
		subjects = append(subjects, young)
		for round := 0; round < youngRounds && l.hasTime(lag); round++ {
			askEach(old, young)
		}
	}
	if !l.wait(ctx, lag) {
		return
	}
	for round := 0; round < lateRounds && l.hasTime(0); round++ {
		askEach(subjects...)
	}
}

// measureLag returns an age at which a subject is no longer missed, if it finds one.
func (l *lab) measureLag(ctx context.Context) (lag time.Duration, ends bool) {
	const asks = 12
	scout := l.newSubject(ctx)
	defer l.dismiss(ctx, scout)
	born := time.Now()
	for _, lag := range []time.Duration{catchUpTime, 3 * catchUpTime} {
		if scout == nil || !l.wait(ctx, time.Until(born.Add(lag))) {
			break
		}
		found := 0
		for found < asks && !l.ask(ctx, scout, diag.Setup, l.fresh) {
			found++
		}
		if found == asks {
			return lag, true
		}
	}
	return 0, false
}

// runRecheck runs the scenario until it misses its state, in the way in which
// it did before. Then it repeats that step, in bursts that reach any instance.
func runRecheck(ctx context.Context, l *lab) {
	const bursts = 3
	runs, readback := maxLive, diag.OverlappingReadback
	if l.missedAlone() {
		runs, readback = 1, diag.Readback
	}
	// Only runs that can take turns without harm may overlap.
	if runs > 1 && !l.saw(func(r *Record) bool { return r.Step == diag.InterleavedReadback }) {
		return
	}
	var miss *subject
	for turn := 0; miss == nil && l.next(ctx); turn++ {
		plays, sessions := l.newPlays(ctx, runs, readback)
		for _, p := range plays {
			p.via = l.keptOrFresh(turn)
		}
		for _, r := range l.playInStep(ctx, plays, runs) {
			l.keep(ctx, &r)
			if !r.void && missed(&r.Request) {
				miss = &subject{r.request}
			}
		}
		if miss != nil && l.wait(ctx, catchUpTime) {
			l.ask(ctx, miss, diag.Recheck, nil)
			for range bursts {
				together(l.width(maxLive), maxLive, func(int) { l.ask(ctx, miss, diag.Recheck, l.fresh) })
			}
		}
		l.end(ctx, sessions...)
	}
}
