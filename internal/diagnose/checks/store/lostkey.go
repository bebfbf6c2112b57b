package store

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// LostKey is the check for a store that drops keys.
var LostKey = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.StoreLostKey, IsCause: true,
		Title: "A key vanished from the store, although it had not expired or been deleted",
		Meaning: "The store had the key, and later it did not. The key's time to live (TTL) had not run out, and no recorded call had deleted it. " +
			"The store may have evicted the key to free memory. It may also have been flushed, or have restarted without its data. " +
			"This finding is only a warning if no request failed.",
		Cure: "Keep sessions in a store that does not evict them. On Redis, raise maxmemory and set maxmemory-policy to noeviction. " +
			"Turn on appendonly, so that keys survive a restart. Move any caches to another Redis.",
		Limits: "With noeviction, a full Redis refuses writes instead of dropping keys. Keep an eye on its memory.",
	},
	Needs:    []facts.Need{facts.StoreCalls, facts.StoreResults, facts.AllSpans, facts.SharedKeys},
	Patterns: []verdict.AnyPattern{writtenThenMissed, keyVanished},
}

// writtenThenMissed is a read that did not find a key which should have been there.
var writtenThenMissed = verdict.Pattern[*facts.Miss]{
	Observe: func(f *facts.Facts, report func(*facts.Miss, verdict.Observation)) {
		for i := range f.Misses {
			m := &f.Misses[i]
			excused := len(f.Sufferers(m.Read)) > len(victims(f, m.Read))
			// A key that had not reached a replica is left to [notReplicated].
			if !m.Expired && !excused && !m.Read.Is(diag.Unreplicated) {
				report(m, verdict.Observation{
					Actor: m.Read.Actor, Victims: missedBy(f, m), Call: m.Last().Op, Harmed: len(missedBy(f, m)) > 0,
					Reload: m.Read.Actor != index.None && m.Read.Actor == m.Write.Actor,
					Mild:   m.Read.Is(diag.Shadow), Clarity: verdict.Points(m.Returned.Op != nil, m.Found.Op != nil),
				})
			}
		}
	},
	Rivals: []verdict.Rival[*facts.Miss]{
		{Cause: kind.FailedRead, Claim: "The store was down, and the server took its error for a missing key.", Weigh: func(f *facts.Facts, m *facts.Miss) verdict.Weight {
			if f.Stores.FailsAround(m.Read) {
				return verdict.Likely("Make the store's read return its errors, and record again.")
			}
			return verdict.RuledOut("The store returned no error around that time.").Assuming(assumesErrors)
		}},
		{Cause: kind.StaleRead, Claim: "The read went to a replica that did not have the key yet.", Weigh: laggingMiss},
		{Cause: kind.NoSessionAffinity, Claim: "Each instance keeps its own keys.", Weigh: privateStore},
		{Cause: kind.StoreLostKey, Claim: "The store evicted the key, was flushed, or restarted empty.", Weigh: unlessKept(
			func(f *facts.Facts, m *facts.Miss) verdict.Weight {
				return verdict.LikelyIf(m.Hits > 0 && !likelyExpired(f, m), settle.RedisLosses)
			})},
		{Cause: kind.SessionLostOnRestart, Claim: "The key was in the memory of an instance that is gone.", Weigh: restarted},
		{Cause: kind.SessionExpiredEarly, Claim: "The key's TTL ran out.", Weigh: expiry},
		{Cause: kind.FailedWrite, Claim: claimRefused, Weigh: func(_ *facts.Facts, m *facts.Miss) verdict.Weight {
			if m.Write.Op == nil {
				return verdict.Irrelevant
			}
			return refusedWrite(m.Write, m.Hits > 0 || m.Returned.Op != nil)
		}},
		{Nature: verdict.Innocent, Claim: "The key was deleted, and differing clocks make the delete look earlier or later.", Weigh: clockHidesDelete},
		{Nature: verdict.Innocent, Claim: "The key was deleted or given a shorter TTL, and the span of that call is missing.", Weigh: missingDelete},
		{Nature: verdict.Innocent, Claim: "Nobody used the key, so it expired.", Weigh: unlessKept(func(_ *facts.Facts, m *facts.Miss) verdict.Weight {
			if m.Renewal.Op != nil || m.Idle < policy.JustUsed {
				return verdict.Irrelevant
			}
			return verdict.Open(settle.Timer)
		})},
		{Nature: verdict.Harmless, Claim: "The key is a cache entry, or an unrecorded program deleted it.", Weigh: unlessKept(unrecordedDelete)},
		{Nature: verdict.Harmless, Claim: claimClocks, Weigh: func(f *facts.Facts, m *facts.Miss) verdict.Weight {
			if len(missedBy(f, m)) > 0 {
				return verdict.Irrelevant // a client can ask for a key only once it exists
			}
			return byOrder(f.Clocks.Before(m.Last(), m.Read), "One clock timed both calls.", verdict.Open(settle.Clocks(f)))
		}},
		{Nature: verdict.Harmless, Claim: claimTwoStores, Weigh: func(f *facts.Facts, m *facts.Miss) verdict.Weight {
			return twoStores(f, m.Path, m.Read, len(missedBy(f, m)) > 0 || m.Read.Is(diag.Shadow))
		}},
		{Nature: verdict.Harmless, Claim: "Each instance has a cache of its own.", Weigh: func(f *facts.Facts, m *facts.Miss) verdict.Weight {
			if len(missedBy(f, m)) > 0 || f.Stores.SharedByInstances(m.Path, m.Key) {
				return verdict.Irrelevant
			}
			return verdict.Open(settle.SharedStore)
		}},
	},
	Tell:   tellMiss,
	TellAs: map[kind.Kind]func(*facts.Facts, *facts.Miss) verdict.Story{kind.FailedWrite: tellMissAsRefusal},
}

func tellMiss(f *facts.Facts, m *facts.Miss) verdict.Story {
	last := m.Last()
	story := verdict.Story{
		Message: "a read found nothing, although an earlier read had found the key",
		Detail:  fmt.Sprintf("The key was missing %s after it was last seen. No recorded call had deleted it.", roughly(m.Read.Start.Sub(last.End))),
		Exhibits: []verdict.Exhibit{
			verdict.Show(m.Write, verdict.Missed, noteAccepted), verdict.Show(m.Found, "", "found the key"),
			verdict.Show(m.Read, verdict.Guilty, "found nothing"), verdict.Show(m.Returned, "", "found the key, although nobody had written it again"),
		},
	}
	if m.Write.Op != nil {
		story.Message = "a read found nothing, although the store had accepted a " + sized(m.Write)
	}
	if last.Instance != m.Read.Instance && !f.Stores.SharedByInstances(m.Path, m.Key) {
		story.Detail += " The two calls came from different instances."
	}
	if len(missedBy(f, m)) > 0 {
		story.Detail += " The request that needed the key then failed."
	}
	return story
}

func tellMissAsRefusal(_ *facts.Facts, m *facts.Miss) verdict.Story {
	return verdict.Story{
		Message:  "a " + sized(m.Write) + " never took effect",
		Detail:   "The evidence does not show how the store answered the write. No read ever found the key.",
		Exhibits: []verdict.Exhibit{verdict.Show(m.Write, verdict.Guilty, "left nothing in the store"), verdict.Show(m.Read, "", "found nothing")},
	}
}

// missedBy returns the requests that failed for want of the key. One that
// filled the key itself did not, unless it lost its response or its session.
func missedBy(f *facts.Facts, m *facts.Miss) []int32 {
	if m.Refilled {
		return lostResponse(f, m.Read)
	}
	return victims(f, m.Read)
}

// followsInstance reports whether keys are found where they were written, and nowhere else.
func followsInstance(f *facts.Facts, m *facts.Miss) bool {
	return !f.Stores.SharedByInstances(m.Path, m.Key) && f.Stores.FollowsInstance(m.Path)
}

const becauseInstance = "Keys are always found on the instance that wrote them, and never on the other. Chance cannot explain that."

// unlessKept rules out a rival by which the key was gone, if the evidence shows that it was not.
func unlessKept(weigh func(*facts.Facts, *facts.Miss) verdict.Weight) func(*facts.Facts, *facts.Miss) verdict.Weight {
	return func(f *facts.Facts, m *facts.Miss) verdict.Weight {
		switch {
		case m.Returned.Op != nil && f.Clocks.Before(m.Read, m.Returned) != facts.Unordered && f.Coverage.Whole(m.Read.Op, m.Returned.Op):
			return verdict.RuledOut("The key was found again later, although nobody had written it.")
		case followsInstance(f, m):
			return verdict.RuledOut(becauseInstance)
		case m.Returned.Op != nil && weigh(f, m).IsOpen():
			return verdict.Unlikely(weigh(f, m).Settle)
		}
		return weigh(f, m)
	}
}

func laggingMiss(f *facts.Facts, m *facts.Miss) verdict.Weight {
	store := f.Stores.Of(m.Read)
	switch {
	case followsInstance(f, m):
		return verdict.RuledOut(becauseInstance)
	case m.Hits > 0 && !store.Flickers && f.Stores.SharedByInstances(m.Path, m.Key) && (m.Run >= policy.Many || store.Vanished*store.FewestHits >= policy.HitsBeforeLoss):
		return verdict.RuledOut("Every key was found soon after its write, and no missing key ever came back.")
	}
	mayShare := f.Stores.SharedByInstances(m.Path, m.Key) || !f.Stores.FoundAtHome(m.Path)
	return verdict.LikelyIf(mayShare && store.Flickers && !likelyExpired(f, m) && (m.Hits == 0 || m.Returned.Op != nil || m.Idle < policy.Pause),
		"Have a client try again a few seconds after such a failure. If that works, the store lags.")
}

func expiry(f *facts.Facts, m *facts.Miss) verdict.Weight {
	w := unlessKept(func(f *facts.Facts, m *facts.Miss) verdict.Weight {
		if m.Renewal.Op != nil && !nearExpiry(f, m) {
			return verdict.RuledOut("The key had time left to live.")
		}
		return verdict.OpenIf(m.Idle >= policy.Pause, settle.Timer)
	})(f, m)
	if w.IsOpen() && likelyExpired(f, m) {
		return verdict.Likely(settle.Clocks(f))
	}
	return w
}

// nearExpiry reports whether the key's TTL may have run out, if the clocks differ.
func nearExpiry(f *facts.Facts, m *facts.Miss) bool {
	return m.Renewal.Op != nil && !f.Clocks.SurelyWithin(m.Renewal, m.Read, m.Renewal.TTL.Duration())
}

func likelyExpired(f *facts.Facts, m *facts.Miss) bool {
	return nearExpiry(f, m) && m.Hits > 0 && m.Read.Start.Sub(m.Renewal.Start) > m.Renewal.TTL.Duration()/2
}

func privateStore(f *facts.Facts, m *facts.Miss) verdict.Weight {
	switch {
	case m.Path.OneInstance():
		return verdict.RuledOut("The same instance had written or found the key before.")
	case f.Stores.SharedByInstances(m.Path, m.Key):
		return verdict.RuledOut(becauseShared)
	case f.PresenceOf(m.Path.From(), m.Read.Instance, m.Read.Start) == facts.Gone:
		return verdict.RuledOut("The instance that had the key had stopped serving.")
	}
	return verdict.LikelyIf(f.Stores.FoundAtHome(m.Path), settle.SharedStore)
}

func restarted(f *facts.Facts, m *facts.Miss) verdict.Weight {
	if m.Path.OneInstance() || f.Stores.SharedByInstances(m.Path, m.Key) {
		return verdict.Irrelevant
	}
	presence := f.PresenceOf(m.Path.From(), m.Read.Instance, m.Read.Start)
	if presence == facts.Serving {
		return verdict.RuledOut("The instance that had the key was still serving.").Assuming(settle.AssumesCloseClocks)
	}
	const step = "Check whether the first instance stopped at that time, and whether its store was in its memory."
	if presence == facts.Gone {
		return verdict.Likely(step)
	}
	return verdict.Unlikely(step)
}

func clockHidesDelete(f *facts.Facts, m *facts.Miss) verdict.Weight {
	if m.Delete.Op == nil || m.Delete.Start.Sub(m.Read.Start).Abs() > f.Clocks.Large() {
		return verdict.Irrelevant
	}
	order := f.Clocks.Before(m.Read, m.Delete)
	if m.Delete.Start < m.Read.Start {
		order = f.Clocks.Before(m.Delete, m.Last())
	}
	if followsInstance(f, m) {
		return verdict.RuledOut(becauseInstance)
	}
	return byOrder(order, "One clock timed both calls.", verdict.Open(settle.Clocks(f)))
}

func missingDelete(f *facts.Facts, m *facts.Miss) verdict.Weight {
	w, store := missingSpan(f, m.Last(), m.Read), f.Stores.Of(m.Read)
	reader := f.Request(m.Read.Actor)
	switch {
	case !w.IsOpen():
	case followsInstance(f, m):
		return verdict.RuledOut(becauseInstance)
	case m.Read.Seq == 0, reader != nil && (facts.InHandshake(reader) || m.Read.Actor == m.Write.Actor):
		return verdict.Unlikely(w.Settle)
	case store.Deleted == 0 && f.AllUnseen(m.Read.Instance, store.MissedKeys) < policy.Chance:
		return verdict.Unlikely(w.Settle)
	}
	return w
}

func unrecordedDelete(f *facts.Facts, m *facts.Miss) verdict.Weight {
	store := f.Stores.Of(m.Read)
	if len(missedBy(f, m)) > 0 && store.MissedKeys >= policy.Several && !f.HasUnrecordedWriter(m.Read) && !m.Read.Is(diag.LocalKey) {
		return verdict.RuledOut("Several keys went missing while clients still needed them.").Assuming("No unrecorded program deletes keys that are in use.")
	}
	// A key of unknown lifetime that its reader fills again is how a cache works.
	// But a cache does not lose entry after entry the moment that it is filled.
	neverServed := m.Hits == 0 && m.Idle <= policy.StraightAfter && store.MissedKeys >= policy.Several && f.Stores.SharedByInstances(m.Path, m.Key)
	return verdict.LikelyIf(m.Refilled && m.Renewal.Op == nil && !neverServed, settle.OtherWriter)
}
