package store

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// LostUpdate is the check for a load and a save without a lock.
var LostUpdate = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.LostUpdate, IsCause: true,
		Title: "A request saved over a change that it never saw",
		Meaning: "Two requests loaded the same key at about the same time. Each changed the value and saved it. " +
			"The later save replaced the earlier one. The earlier request's change is gone, or something that it had removed is back.",
		Cure: "Hold a lock on the key from the load until the save. " +
			"Or make the save conditional, so that it fails if the key has changed since the load.",
		Ready:  "In Go, use storewrap.Update. The ready-made stores in examples/php and examples/python lock a session for a whole request.",
		Limits: raceLimits,
	},
	Needs:    append([]facts.Need{facts.Callers}, storeNeeds...),
	Patterns: []verdict.AnyPattern{fork},
}

// fork is two saves of which neither saw the other.
var fork = verdict.Pattern[*facts.Fork]{
	Observe: func(f *facts.Facts, report func(*facts.Fork, verdict.Observation)) {
		for i := range f.Forks {
			k := &f.Forks[i]
			lost := lostResponse(f, k.Save, k.Other)
			// Where neither the values nor the clocks show an overlap, and nobody suffered, there is no anomaly.
			if len(lost) == 0 && !k.OneVersion && overlap(f, k) == facts.Unordered {
				continue
			}
			report(k, verdict.Observation{
				Actor: k.Save.Actor, Victims: lost, Call: k.Other.Op, Other: k.Other, Harmed: len(lost) > 0,
				Clarity: verdict.Rank(k.OneVersion, !k.Base.Mutates(), differInSize(k.Other, k.Save), inOrder(k.Base, k.Other, k.Save)),
			})
		}
	},
	Rivals: []verdict.Rival[*facts.Fork]{
		{Cause: kind.LostUpdate, Claim: "Two requests overlapped, and one saved over the other."},
		{Cause: kind.StaleRead, Claim: "The requests ran one after the other, and the second loaded an older value.",
			Weigh: func(f *facts.Facts, k *facts.Fork) verdict.Weight {
				return byOrder(overlap(f, k), "Each request loaded the key before the store had accepted the other's save.", verdict.Open(settle.Clocks(f)))
			}},
		{Cause: kind.FailedWrite, Claim: "The store refused one of the two saves.", Weigh: func(_ *facts.Facts, k *facts.Fork) verdict.Weight {
			if k.Save.Is(diag.Unacknowledged) {
				return refusedWrite(k.Save, false)
			}
			return refusedWrite(k.Other, false)
		}},
		{Nature: verdict.Harmless, Claim: "Both requests found the key empty and filled it, as with a cache.", Weigh: func(_ *facts.Facts, k *facts.Fork) verdict.Weight {
			const step = "Check whether the key is a cache. If it holds state, create it with SET NX or under a lock."
			switch {
			case k.Base.Absent():
				return verdict.LikelyIf(!k.Key.Updated, step)
			case k.Base.Is(diag.Deduced) && k.Base.Size < 0:
				return verdict.Open(step)
			}
			return verdict.Irrelevant
		}},
		{Nature: verdict.Harmless, Claim: "Both requests meant to make the very same change.", Weigh: func(f *facts.Facts, k *facts.Fork) verdict.Weight {
			const step = "Check whether each request should change the value, as with a counter. If so, one change in each pair is lost."
			switch {
			case !k.SameContent:
				return verdict.Irrelevant
			case k.Key.Versions < policy.Several:
				return verdict.Likely(step)
			}
			return verdict.OpenIf(k.Key.Versions < policy.Many || f.Stores.Of(k.Save).EqualSaves < policy.Many, step)
		}},
		{Nature: verdict.Harmless, Claim: "The request loaded the key again, and the span of that load is missing.", Weigh: func(f *facts.Facts, k *facts.Fork) verdict.Weight {
			w := missingSpan(f, k.Base, k.Save)
			if w.IsOpen() && (k.Save.Seq == 0 || f.Coverage.KeepsWholeRequests(k.Save.Instance)) && overlap(f, k) != facts.Unordered {
				return verdict.Unlikely(w.Settle)
			}
			return w
		}},
		{Nature: verdict.Harmless, Claim: "The load and the save belong to different requests on one connection.", Weigh: func(f *facts.Facts, k *facts.Fork) verdict.Weight {
			if k.Save.Is(diag.Connection) && f.Request(k.Save.Actor) == nil {
				return verdict.Unlikely(settle.StoreCalls(f))
			}
			return verdict.Irrelevant
		}},
		{Nature: verdict.Harmless, Claim: "The two saves went to different stores.", Weigh: func(f *facts.Facts, k *facts.Fork) verdict.Weight {
			if f.Stores.SharedByInstances(k.Path, k.Key) {
				return verdict.Irrelevant
			}
			return verdict.Open(settle.SharedStore)
		}},
		{Nature: verdict.Harmless, Claim: claimReformats, Weigh: func(f *facts.Facts, k *facts.Fork) verdict.Weight {
			if k.Base.Absent() {
				return verdict.Irrelevant
			}
			return reformats(f, k.Key, k.Base)
		}},
	},
	Tell: func(_ *facts.Facts, k *facts.Fork) verdict.Story {
		detail := "Two requests saved different content. Neither had seen the other's save, so only one of the two changes survives."
		if k.SameContent {
			detail = "Two requests loaded the same version and saved the same new value. Every other save changes this key, so one of the two changes may be gone."
		}
		return verdict.Story{
			Message: "a request's " + sized(k.Save) + " replaced " + anothers(k.Other, k.Save) + ", which it had not read",
			Detail:  detail,
			Exhibits: []verdict.Exhibit{
				verdict.Show(k.Base, "", "its starting value"), verdict.Show(k.OtherBase, "", "its starting value"),
				verdict.Show(k.Other, verdict.Missed, "saved a change that is now lost"), verdict.Show(k.Save, verdict.Guilty, "overwrote the other request's change"),
			},
		}
	},
}

// overlap returns the weaker of the evidence that each request had begun before the other's save ended.
func overlap(f *facts.Facts, k *facts.Fork) facts.Order {
	theirs := k.OtherBase
	if theirs.Op == nil {
		theirs = k.Other
	}
	ours, others := f.Clocks.BeganBeforeEnd(k.Base, k.Other), f.Clocks.BeganBeforeEnd(theirs, k.Save)
	if min(ours, others) == facts.Unordered {
		return facts.Unordered
	}
	return max(ours, others)
}
