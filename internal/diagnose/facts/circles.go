package facts

import (
	"github.com/mcpdiag/mcpdiag/diag"
)

// findCircles marks the stale reads that wrong clocks cannot excuse. A healthy read
// looks stale only if its instance's clock is ahead of the writer's. Clocks cannot
// be ahead of each other in a circle, so a read in such a circle is truly stale.
//
//	A write v1
//	B read  v0   B would be ahead of A
//	B write v2
//	C read  v1   C would be ahead of B
//	C write v3
//	A read  v2   A would be ahead of C
func (f *Facts) findCircles() {
	ahead := seemsAhead{}
	for i := range f.StaleReads {
		s := &f.StaleReads[i]
		plain := len(s.Rewrites) == 0 && !s.Key.Recurs && !s.Key.HasGarbage
		if plain && f.betweenSteadyClocks(s) && f.inOneStore(s) && f.Coverage.Whole(s.Missed.Op, s.Read.Op) {
			ahead.add(s)
		}
	}
	// A search costs much in a large pool, so its answer is kept for as long as it holds.
	type answer struct {
		found bool
		holds stretch
	}
	answers := map[direction]answer{}
	for i := range f.StaleReads {
		s := &f.StaleReads[i]
		if len(ahead) == 0 || !f.betweenSteadyClocks(s) {
			continue
		}
		d, at := direction{s.Missed.Instance, s.Read.Instance}, s.Read.Start
		a, asked := answers[d]
		if !asked || at < a.holds.from || at > a.holds.to {
			a.found, a.holds = ahead.leads(d.to, d.from, at)
			answers[d] = a
		}
		s.InCircle = a.found
	}
}

func (f *Facts) betweenSteadyClocks(s *StaleRead) bool {
	d := direction{s.Missed.Instance, s.Read.Instance}
	return d.from != d.to && !f.Clocks.unsteady[d] && !f.Clocks.stepped(s.Missed.Op) && !f.Clocks.stepped(s.Read.Op)
}

// seemsAhead holds, for each writer and each reader that missed its writes, when
// that went on. A clock may be stepped, so nothing is known outside that time.
type seemsAhead map[diag.Instance]map[diag.Instance]stretch

func (g seemsAhead) add(s *StaleRead) {
	readers := g[s.Missed.Instance]
	if readers == nil {
		readers = map[diag.Instance]stretch{}
		g[s.Missed.Instance] = readers
	}
	// It begins by the clock that seems ahead and ends by the other, so that it holds by both.
	when, seen := readers[s.Read.Instance]
	if !seen {
		when = stretch{s.Read.Start, s.Missed.End}
	}
	readers[s.Read.Instance] = stretch{min(when.from, s.Read.Start), max(when.to, s.Missed.End)}
}

// leads reports whether, at some time, a chain of clocks that each seem ahead of
// the one before leads from one instance to another. The answer is the same throughout holds.
func (g seemsAhead) leads(from, to diag.Instance, at diag.Time) (found bool, holds stretch) {
	holds = stretch{-unbounded, unbounded}
	reached := map[diag.Instance]bool{from: true}
	for queue := []diag.Instance{from}; len(queue) > 0 && !reached[to]; queue = queue[1:] {
		for reader, when := range g[queue[0]] {
			switch {
			case reached[reader]:
			case at < when.from:
				holds.to = min(holds.to, when.from-1)
			case at > when.to:
				holds.from = max(holds.from, when.to+1)
			default:
				holds = stretch{max(holds.from, when.from), min(holds.to, when.to)}
				reached[reader], queue = true, append(queue, reader)
			}
		}
	}
	return reached[to], holds
}
