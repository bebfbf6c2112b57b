package session

import (
	"fmt"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// readback is one miss, with how its call fares over the whole run.
type readback struct {
	*facts.Readbacks
	request int32
}

// raced reports whether state is lost for good, and only when clients run at the same time.
func (r readback) raced() bool { return r.OnlyOverlapping() && r.StaysMissing() }

const (
	becauseOnlyOverlapping = "Clients never lose their state when they run alone. That is very unlikely to be chance."
	becauseTurnsUp         = "The state was there when the call was repeated."
)

// missedState is a call that did not get the state that earlier calls of its client had left.
var missedState = verdict.Pattern[readback]{
	Tier: verdict.Indirect,
	Observe: func(f *facts.Facts, report func(readback, verdict.Observation)) {
		for _, call := range f.Readbacks() {
			for _, i := range call.Misses {
				if !f.Troubled(i) {
					report(readback{call, i}, verdict.Observation{Actor: i, Victims: []int32{i}, OfHandle: true, Clarity: verdict.Points(isStep(f.Request(i)))})
				}
			}
		}
	},
	Rivals: []verdict.Rival[readback]{
		{Cause: kind.StaleRead, Claim: claimReplica, Weigh: func(f *facts.Facts, r readback) verdict.Weight {
			switch {
			case r.raced():
				return verdict.RuledOut("The state was still missing after a pause. Clients that run alone always find their state at once.")
			case r.NeedsRest() || len(f.StaleReads) > 0:
				// A step that loads an older value and saves it loses state for good.
				return verdict.Likely(settle.StoreCalls(f))
			case r.StaysMissing():
				return verdict.Unlikely(settle.StoreCalls(f))
			}
			return verdict.LikelyIf(r.TurnsUp() && r.Rechecked.Count == 0, settle.StoreCalls(f))
		}},
		{Cause: kind.NoSessionAffinity, Claim: claimPool, Weigh: func(f *facts.Facts, r readback) verdict.Weight {
			step := settle.Instances(f.Request(r.request))
			switch {
			case r.raced():
				return verdict.RuledOut("The state was not found again on any connection. Clients that run alone find their state on every connection.")
			case r.StaysMissing():
				return verdict.Unlikely(step)
			}
			return verdict.LikelyIf(r.TurnsUp() && r.Rechecked.Count > 0, step)
		}},
		{Cause: kind.LostUpdate, Claim: "Another client saved its own copy of the state, which replaced this client's copy.", Weigh: func(f *facts.Facts, r readback) verdict.Weight {
			switch {
			case r.TurnsUp():
				return verdict.RuledOut(becauseTurnsUp)
			case r.Overlapping.Count == 0:
				return verdict.RuledOut("The probe had no other request in progress.").Assuming("No other client writes the same state.")
			}
			return verdict.LikelyIf(r.OnlyOverlapping(), settle.StoreCalls(f))
		}},
		{Cause: kind.FailedWrite, Claim: "The store refused a write, and the server ignored that.", Weigh: func(f *facts.Facts, r readback) verdict.Weight {
			return settle.UnlessNoneRefused(f, unlessRacedOrFound(settle.RedisErrors)(f, r))
		}},
		{Cause: kind.StoreLostKey, Claim: claimVanished, Weigh: unlessRacedOrFound(settle.RedisLosses)},
		{Claim: "The call fails for a reason that has nothing to do with its state.", Weigh: func(f *facts.Facts, r readback) verdict.Weight {
			if r.Works && r.StaysMissing() {
				return verdict.RuledOut("The call kept failing for the same state, while it works for other clients.")
			}
			return verdict.OpenIf(f.Request(r.request).Reason != diag.Unexpected, settle.ServerLog)
		}},
		{Nature: verdict.Innocent, Claim: "The clients share their state, and are meant to replace each other's.", Weigh: func(_ *facts.Facts, r readback) verdict.Weight {
			switch {
			case r.Alone.Count > 0 || r.Overlapping.Count+r.Interleaved.Count == 0:
				return verdict.Irrelevant
			case r.Interleaved.Total > 0 && r.Interleaved.Count == 0:
				return verdict.RuledOut("When the same clients take turns, each finds its state.")
			}
			return verdict.Open("Give each run of the scenario its own state. Use ${nonce}, or an id that an earlier step saves.")
		}},
		{Nature: verdict.Innocent, Claim: "The scenario expects something that the server never gives.", Weigh: func(_ *facts.Facts, r readback) verdict.Weight {
			if r.Works {
				return verdict.RuledOut("The same call succeeds at other times.")
			}
			return verdict.Open("Make the scenario's calls by hand, and compare the results with what it expects.")
		}},
	},
	Tell: func(f *facts.Facts, r readback) verdict.Story {
		name := verdict.Name(f.Request(r.request))
		earlier := earlierSteps(f, r.request)
		story := verdict.Story{
			Message:  fmt.Sprintf("%s did not find what earlier calls had saved in %d of %d tries", name, r.Alone.Count, r.Alone.Total),
			Detail:   "The earlier calls had succeeded.",
			Exhibits: []verdict.Exhibit{verdict.ShowRequest(r.request, "did not find what this client had saved")},
		}
		for _, step := range earlier {
			story.Exhibits = append(story.Exhibits, verdict.ShowRequest(step, "this client's earlier call succeeded"))
		}
		other := stepAlongside(f, earlier)
		if other != index.None {
			story.Exhibits = append(story.Exhibits, verdict.ShowRequest(other, "another client's call ran at the same time"))
			story.Detail = "This client's earlier calls had succeeded. Another client's call overlapped one of them."
		}
		if r.Alone.Count == 0 {
			story.Message = fmt.Sprintf("%s did not find what its client had saved in %d of %d tries while other clients ran, but always did in %d tries alone",
				name, r.Overlapping.Count+r.Interleaved.Count, r.Overlapping.Total+r.Interleaved.Total, r.Alone.Total)
		}
		if r.NeedsRest() {
			story.Detail += " With a pause before each step, the call got its state."
		}
		if r.Rechecked.Total > 0 {
			story.Detail += fmt.Sprintf(" The probe also repeated failed calls after a pause, and %d of those %d repeats failed too. That makes %d failures in %d tries in all.",
				r.Rechecked.Count, r.Rechecked.Total, len(r.Misses), r.Alone.Total+r.Interleaved.Total+r.Overlapping.Total+r.Rechecked.Total)
		}
		return story
	},
}

// isStep reports whether a request is a client's own call, and neither a handshake nor a repeat.
func isStep(r *diag.Request) bool { return index.Has(r, index.OwnSession) }

// earlierSteps returns the last few calls that a request's client made before it. One of them left the state.
func earlierSteps(f *facts.Facts, request int32) []int32 {
	const most = 3
	miss := f.Request(request)
	var steps []int32
	for i, r := range f.Scripted() {
		if r.Trace == miss.Trace && r.Start < miss.Start && isStep(r) && r.Outcome == diag.OK {
			steps = append(steps, i)
		}
	}
	return steps[max(0, len(steps)-most):]
}

// stepAlongside returns another client's call that overlapped one of some steps, or None.
// It prefers the latest step, and then the same call that ended last, since the last save wins a race.
func stepAlongside(f *facts.Facts, steps []int32) int32 {
	for _, step := range slices.Backward(steps) {
		own, best := f.Request(step), index.None
		rank := func(r *diag.Request) []int64 {
			return []int64{int64(verdict.Points(verdict.Name(r) == verdict.Name(own))), int64(r.End)}
		}
		for i, r := range f.Scripted() {
			overlaps := r.Trace != own.Trace && r.Start < own.End && own.Start < r.End && isStep(r) && r.Outcome == diag.OK
			if overlaps && (best == index.None || slices.Compare(rank(r), rank(f.Request(best))) > 0) {
				best = i
			}
		}
		if best != index.None {
			return best
		}
	}
	return index.None
}

// unlessRacedOrFound weighs a fault of the store that loses state for good, and would strike lone clients too.
func unlessRacedOrFound(step string) func(*facts.Facts, readback) verdict.Weight {
	return func(_ *facts.Facts, r readback) verdict.Weight {
		switch {
		case r.TurnsUp():
			return verdict.RuledOut(becauseTurnsUp)
		case r.raced():
			return verdict.RuledOut(becauseOnlyOverlapping).Assuming("The store does not fail merely because a few clients use it at once.")
		}
		return verdict.Open(step)
	}
}
