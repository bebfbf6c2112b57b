package session

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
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
					report(readback{call, i}, verdict.Observation{Actor: i, Victims: []int32{i}, OfHandle: true})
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
		story := verdict.Story{
			Message:  fmt.Sprintf("%s did not find what earlier calls had saved in %d of %d tries", name, r.Alone.Count, r.Alone.Total),
			Detail:   "The earlier calls had succeeded.",
			Exhibits: []verdict.Exhibit{verdict.ShowRequest(r.request, "missed its state")},
		}
		if r.Alone.Count == 0 {
			story.Message = fmt.Sprintf("%s missed its state in %d of %d tries while other clients ran, and in none of %d tries alone",
				name, r.Overlapping.Count+r.Interleaved.Count, r.Overlapping.Total+r.Interleaved.Total, r.Alone.Total)
		}
		if r.NeedsRest() {
			story.Detail += " With a pause before each step, the call got its state."
		}
		if r.Rechecked.Total > 0 {
			story.Detail += fmt.Sprintf(" After a pause, the call missed the same state %d of %d times.", r.Rechecked.Count, r.Rechecked.Total)
		}
		return story
	},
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
