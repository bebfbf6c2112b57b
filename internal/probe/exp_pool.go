package probe

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Both experiments send requests one at a time along routes that recur, and
// draw the subject of each at random. A pool knows one subject on one route and
// another on the next. A shared store cannot, however it lags or fails.
func init() {
	register(&experiment{
		name:  "in-turn",
		about: "It asks for several sessions or handles over one connection, to find instances that take requests in turn.",
		stage: followUp, trials: atMost(24), cost: turnsPerTrial, run: runInTurn, decided: causeIsKnown,
		needs: func(e *era) bool {
			return e.saw(func(r *Record) bool { return r.ownConnection && forgets(&r.Request) }) && comesAndGoes(e)
		},
	}, &experiment{
		name:  "swapped",
		about: "It asks for several sessions or handles over each other's connections, to find instances that each hold a connection.",
		stage: followUp, needs: comesAndGoes, trials: atMost(24), cost: maxLive, run: runSwapped, decided: causeIsKnown,
	})
}

const turnsPerTrial = 6

func runInTurn(ctx context.Context, l *lab) {
	l.endSpares(ctx)
	subjects := make([]*subject, 3)
	for i := range subjects {
		subjects[i] = l.newSubject(ctx)
		if subjects[i] == nil {
			l.dismiss(ctx, subjects...)
			return
		}
		// However many requests a subject takes to make, these keep all from landing on one instance.
		for range i % 2 {
			l.ask(ctx, subjects[i], diag.Setup, nil)
		}
	}
	for l.next(ctx) {
		for range turnsPerTrial {
			l.ask(ctx, subjects[rand.N(len(subjects))], diag.InTurn, subjects[0].session.connection)
		}
	}
	l.dismiss(ctx, subjects...)
}

func runSwapped(ctx context.Context, l *lab) {
	l.endSpares(ctx)
	a, b := l.strangers(ctx)
	for b != nil && l.next(ctx) {
		for _, host := range []*subject{a, b, a, b} {
			l.ask(ctx, []*subject{a, b}[rand.N(2)], diag.Swapped, host.session.connection)
		}
	}
	l.dismiss(ctx, a, b)
}

// strangers looks for a subject a, and a subject b whose connection does not know a.
func (l *lab) strangers(ctx context.Context) (a, b *subject) {
	const rounds = 8
	a = l.newSubject(ctx)
	for round := 0; a != nil && b == nil && round < rounds && l.hasTime(0); round++ {
		// Workers that share a socket leave new connections to one of them, unless several come at once.
		others := make([]*subject, maxLive-1)
		together(l.width(len(others)), len(others), func(i int) { others[i] = l.newSubject(ctx) })
		found := slices.IndexFunc(others, func(s *subject) bool { return s != nil && l.ask(ctx, a, diag.Setup, s.session.connection) })
		if found >= 0 {
			b, others[found] = others[found], nil
		}
		l.dismiss(ctx, others...)
	}
	return a, b
}
