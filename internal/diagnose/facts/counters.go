package facts

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// readings is one node's readings, in order.
type readings []*diag.Reading

func readingsByNode(h *diag.History) map[diag.Instance]readings {
	nodes := map[diag.Instance]readings{}
	for _, r := range h.Readings.All() {
		nodes[r.Node] = append(nodes[r.Node], r)
	}
	for node, list := range nodes {
		slices.SortFunc(list, func(a, b *diag.Reading) int { return cmp.Compare(a.Start, b.Start) })
		nodes[node] = slices.CompactFunc(list, func(a, b *diag.Reading) bool { return *a == *b })
	}
	return nodes
}

// period is a stretch of time on the probe's clock.
type period struct{ from, to diag.Time }

// bracket is the positions of the readings just before and just after a period.
type bracket struct{ before, after int }

// around returns the bracket of a period, if there are readings on both sides of it.
func (list readings) around(p period) (bracket, bool) {
	b := bracket{
		before: sort.Search(len(list), func(i int) bool { return list[i].End > p.from }) - 1,
		after:  sort.Search(len(list), func(i int) bool { return list[i].Start >= p.to }),
	}
	return b, b.before >= 0 && b.after < len(list) && b.before < b.after
}

func (list readings) refused(b bracket) int64 { return list[b.after].Refused - list[b.before].Refused }

func (list readings) length(b bracket) float64 {
	return float64(list[b.after].End - list[b.before].Start)
}

// refusalsFollow reports whether a node refused writes during the tested
// periods, beyond what its other clients account for. Their rate is that of the
// times which none of the excluded periods touches.
//
//	0-400 ms    no request fails   the count of refused writes rises by 4
//	400-402 ms  a request fails    it rises; other clients alone do that once in 50 times
//	403-405 ms  a request fails    it rises again, and so on
func (list readings) refusalsFollow(tested, excluded []period) bool {
	busy := make([]bool, len(list)) // the time from each reading to the next
	for _, p := range excluded {
		b, _ := list.around(p)
		for i := max(b.before, 0); i < b.after; i++ {
			busy[i] = true
		}
	}
	rises, quiet := float64(policy.UnseenRises), 0.0
	for i := range len(list) - 1 {
		if !busy[i] {
			rises, quiet = rises+float64(list.refused(bracket{i, i + 1})), quiet+list.length(bracket{i, i + 1})
		}
	}
	slices.SortFunc(tested, func(a, b period) int { return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.from, b.from)) })
	var trials, risen, expected float64
	counted := 0 // brackets that overlap would count one rise twice
	for _, p := range tested {
		b, found := list.around(p)
		if !found || b.before < counted {
			continue
		}
		counted, trials = b.after, trials+1
		expected -= math.Expm1(-rises / quiet * list.length(b))
		if list.refused(b) > 0 {
			risen++
		}
	}
	return chanceOfAtLeast(risen, expected, trials) < policy.CounterChance
}

// chanceOfAtLeast is the Chernoff bound on that many hits in independent trials with an expected number of hits.
func chanceOfAtLeast(hits, expected, trials float64) float64 {
	if hits <= expected {
		return 1
	}
	misses := trials - hits
	return math.Exp(hits*math.Log(expected/hits) + misses*math.Log((trials-expected)/max(misses, 1)))
}
