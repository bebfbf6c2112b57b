package index

import (
	"cmp"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

func compareStart(a, b Access) int {
	if a.Start != b.Start {
		return cmp.Compare(a.Start, b.Start)
	}
	return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.End, b.End), slices.Compare(a.Span[:], b.Span[:]))
}

// sortByStart counts on spans being exported as they end, which is nearly in
// order. Insertion is then linear, and it gives way to a general sort where it is not.
func sortByStart(calls []Access) {
	moves := 0
	for i := 1; i < len(calls); i++ {
		j, start := i, calls[i].Start
		for j > 0 && (calls[j-1].Start > start || calls[j-1].Start == start && compareStart(calls[j-1], calls[i]) > 0) {
			j--
		}
		if j == i {
			continue
		}
		moves += i - j
		if moves > 64*(i+1024) {
			slices.SortFunc(calls, compareStart)
			return
		}
		a := calls[i]
		copy(calls[j+1:], calls[j:i])
		calls[j] = a
	}
}

// Step is a stretch of an instance's clock that it may have gone through twice.
type Step struct {
	Instance diag.Instance
	From, To diag.Time
}

// widenSteps makes calls overlap where their sequence numbers refute their
// clock. Overlap claims no order, so this can never invent an anomaly.
//
//	#14 read  v1  at 1509 ms
//	              the clock is set back 500 ms
//	#17 write v2  at 1311 ms, which now lasts until 1509 ms
func widenSteps(calls []Access) (steps []Step) {
	if !hasStep(calls) {
		return nil
	}
	bySeq := make([]*Access, len(calls))
	for i := range calls {
		bySeq[i] = &calls[i]
	}
	slices.SortFunc(bySeq, func(a, b *Access) int { return cmp.Or(cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.Seq, b.Seq)) })
	var reached diag.Time
	for i, a := range bySeq {
		if i == 0 || a.Instance != bySeq[i-1].Instance || bySeq[i-1].Seq == 0 {
			reached = a.Start
		}
		reached = max(reached, a.Start)
		if a.End < reached {
			steps = append(steps, Step{a.Instance, a.Op.Start, a.Op.End + reached - a.End})
			a.End = reached
		}
	}
	return steps
}

// hasStep reports whether some call may have ended before one that its instance numbered earlier.
func hasStep(calls []Access) bool {
	highest := make([]*Access, 0, 8) // of each instance, the call with the highest number so far
	for i := range calls {
		a := &calls[i]
		n := slices.IndexFunc(highest, func(h *Access) bool { return h.Instance == a.Instance })
		switch {
		case n < 0 && len(highest) == policy.Near:
			return true // sorting is cheaper than searching this many
		case n < 0:
			highest = append(highest, a)
		case a.Seq > highest[n].Seq:
			highest[n] = a
		case a.Seq < highest[n].Seq && (highest[n].End < a.Start || followsHigher(calls[max(0, i-policy.Near):i], a)):
			return true
		}
	}
	return false
}

// followsHigher reports whether a began after the end of a call that its instance numbered later.
func followsHigher(earlier []Access, a *Access) bool {
	for i := range earlier {
		b := &earlier[i]
		if b.End < a.Start && b.Instance == a.Instance && b.Seq > a.Seq {
			return true
		}
	}
	return false
}
