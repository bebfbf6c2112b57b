package store

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// StaleRead is the check for a store that lags.
var StaleRead = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.StaleRead, IsCause: true,
		Title: "The store acknowledged a write, then answered a read with an older value",
		Meaning: "A read that began after a write was acknowledged returned an older value. Reads go to a replica or a cache that lags, " +
			"and large values lag longest. A miss confirms it only if the key shows up again, because expiry, eviction and an outage look the same.",
		Cure:   readPrimary + " " + bufferCure,
		Ready:  "In Go, the buffer is storewrap.WithReadYourWrites(). The drop-ins in examples/php and examples/python have one too.",
		Limits: bufferLimits,
	},
	Needs:    storeNeeds,
	Patterns: []verdict.AnyPattern{olderValue, replicaBehind, notReplicated, headerReload, lostReply},
	Advise: func(o verdict.Observation) (cure, limits string) {
		if o.Mild && o.Call != nil && o.Call.Is(diag.Watched) {
			return "No request failed, so this is not urgent. Read from the primary any state that must be current.",
				"The probe cannot see a wrong result that looks like a success. A --scenario checks what the results hold."
		}
		if o.Reload {
			return readPrimary + " " + bufferCure, bufferLimits
		}
		return readPrimary + " Or make each write wait until the replicas have it, with WAIT on Redis.",
			"A read-your-writes buffer does not help, because the write was another request's. Nor does a lock, while reads go to a replica."
	},
}

const (
	readPrimary  = "Read this state from the primary."
	bufferCure   = "Where a request reloads its own write, a read-your-writes buffer also cures it."
	bufferLimits = "The buffer leaves stale reads between requests, and does not cure races. A lock does not help while reads go to a replica."
)

// olderValue is a read that returned a value which a write had replaced.
var olderValue = verdict.Pattern[*facts.StaleRead]{
	Observe: func(f *facts.Facts, report func(*facts.StaleRead, verdict.Observation)) {
		for i := range f.StaleReads {
			s := &f.StaleReads[i]
			harmed := len(lostResponse(f, s.Read)) > 0
			// A history that is legal within the usual skew, and hurt nobody, is no anomaly.
			if !harmed && slices.ContainsFunc(s.Rewrites, func(w index.Call) bool { return mayLieBetween(f, s, w) && isNear(f, s, w) }) {
				continue
			}
			report(s, verdict.Observation{
				Actor: s.Read.Actor, Victims: f.Consequences(s.Read), Call: s.Missed.Op, Harmed: harmed,
				Reload: s.Reload(), Mild: s.Read.Is(diag.Shadow) || unfelt(f, s.Read), Clarity: verdict.Points(s.Reload()),
			})
		}
	},
	Rivals: []verdict.Rival[*facts.StaleRead]{
		{Cause: kind.StaleRead, Claim: claimLag},
		{Cause: kind.FailedWrite, Claim: claimRefused, Weigh: func(_ *facts.Facts, s *facts.StaleRead) verdict.Weight {
			return refusedWrite(s.Missed, s.Missed.Is(diag.Unacknowledged) && s.Returned.Op != nil)
		}},
		{Cause: kind.ConcurrentOverwrite, Claim: "The read belongs to another request, which overlapped the write.", Weigh: otherConnection},
		{Cause: kind.ConcurrentOverwrite, Claim: "Another request overwrote this one's save with the older value.", Weigh: overwrittenReload},
		{Cause: kind.LostUpdate, Claim: "The clocks differ, so the two requests overlapped and one saved over the other.",
			Weigh: func(f *facts.Facts, s *facts.StaleRead) verdict.Weight { return wrongClocks(f, s, provesLoss(s)) }},
		{Nature: verdict.Harmless, Claim: claimClocks,
			Weigh: func(f *facts.Facts, s *facts.StaleRead) verdict.Weight { return wrongClocks(f, s, !provesLoss(s)) }},
		{Nature: verdict.Harmless, Claim: "A recorded write put the older value back.", Weigh: recordedRewrite},
		{Nature: verdict.Harmless, Claim: claimMissing, Weigh: missingRewrite},
		{Nature: verdict.Harmless, Claim: "A writer that is not recorded put the older value back.", Weigh: unrecordedWriter},
		{Nature: verdict.Harmless, Claim: "Each instance has a store of its own.", Weigh: func(f *facts.Facts, s *facts.StaleRead) verdict.Weight {
			switch {
			case s.Read.Instance == s.Missed.Instance:
				return verdict.Irrelevant
			case f.Stores.SharedByInstances(s.Path, s.Key):
				return verdict.RuledOut("Values pass between the two instances.")
			}
			return verdict.Open(settle.SharedStore)
		}},
		{Nature: verdict.Harmless, Claim: claimTwoStores, Weigh: func(f *facts.Facts, s *facts.StaleRead) verdict.Weight {
			return twoStores(f, s.Path, s.Read, len(lostResponse(f, s.Read)) > 0 || s.Read.Is(diag.Shadow))
		}},
		{Nature: verdict.Harmless, Claim: claimReformats, Weigh: func(f *facts.Facts, s *facts.StaleRead) verdict.Weight { return reformats(f, s.Key, s.Read) }},
	},
	Tell: func(f *facts.Facts, s *facts.StaleRead) verdict.Story {
		story := verdict.Story{
			Message: staleSequence(s.Missed, s.Read),
			Detail:  "The read began after the write, and returned the value that the write had replaced.",
			Exhibits: []verdict.Exhibit{
				verdict.Show(s.Source, "", "the older value"), verdict.Show(s.Missed, verdict.Missed, "acknowledged"),
				verdict.Show(s.Read, verdict.Guilty, "returned the older value"),
			},
		}
		switch {
		case s.Read.Is(diag.Shadow):
			story.Detail = "The buffer served the handler the right value, but the store behind it returned an older one."
		case s.Read.Is(diag.Deduced):
			story.Detail = "The read was served before the write reached that node. Its value is deduced, because the store's log shows no replies."
		}
		return noteIfUnfelt(f, s.Read, story)
	},
}

// staleSequence words a write and the read that missed it, also where the size of the older value is unknown.
func staleSequence(write, read index.Call) string {
	text := verdict.Sequence(write.Op, read.Op)
	if read.Size < 0 && !read.Is(diag.Miss) {
		text += " of an older value"
	}
	return text
}

// provesLoss reports whether a change is gone whatever the clocks say: the
// reader saved over the newer value, and values on this key do not recur.
func provesLoss(s *facts.StaleRead) bool { return s.SavedOver && !s.Key.Recurs && !s.Key.HasGarbage }

func wrongClocks(f *facts.Facts, s *facts.StaleRead, applies bool) verdict.Weight {
	order := f.Clocks.Before(s.Missed, s.Read)
	switch {
	case !applies:
		return verdict.Irrelevant
	case order == facts.Unordered && f.Clocks.StaleBothWays(s.Missed, s.Read):
		return verdict.RuledOut("Each of the two instances misses the other's writes, and no offset between their clocks explains both.").
			Assuming(assumesSteadyClocks)
	}
	return byOrder(order, "One clock timed both calls, and their sequence numbers agree with it.", verdict.Open(settle.Clocks(f)))
}

// otherConnection weighs what a store's log cannot show: when a write was acknowledged, and to whom.
func otherConnection(f *facts.Facts, s *facts.StaleRead) verdict.Weight {
	writer, reader := f.Request(s.Missed.Actor), f.Request(s.Read.Actor)
	switch {
	case !s.Read.Is(index.FromStoreLog):
		return verdict.Irrelevant
	case writer != nil && reader != nil && (writer == reader || writer.End <= reader.Start):
		return verdict.RuledOut("The client's recording shows that no other request of the session was open.")
	}
	return verdict.Open(settle.StoreCalls(f))
}

func mayLieBetween(f *facts.Facts, s *facts.StaleRead, rewrite index.Call) bool {
	return f.Clocks.Before(rewrite, s.Missed) == facts.Unordered && f.Clocks.Before(s.Read, rewrite) == facts.Unordered
}

func isNear(f *facts.Facts, s *facts.StaleRead, rewrite index.Call) bool {
	return f.Clocks.Near(rewrite, s.Missed) || f.Clocks.Near(rewrite, s.Read)
}

// overwrittenReload names the race that any of the rivals about other writers
// would amount to, where a request lost its response to its own reload.
func overwrittenReload(f *facts.Facts, s *facts.StaleRead) verdict.Weight {
	if !s.Reload() || !f.Lost(s.Read.Actor) {
		return verdict.Irrelevant
	}
	for _, w := range []verdict.Weight{recordedRewrite(f, s), missingRewrite(f, s), unrecordedWriter(f, s)} {
		if w.IsOpen() {
			return verdict.Open(w.Settle)
		}
	}
	return verdict.Irrelevant
}

// recordedRewrite weighs the writes of the older value that other clocks timed.
func recordedRewrite(f *facts.Facts, s *facts.StaleRead) verdict.Weight {
	unordered := slices.DeleteFunc(slices.Clone(s.Rewrites), func(w index.Call) bool { return !mayLieBetween(f, s, w) })
	store := f.Stores.Of(s.Read)
	switch {
	case len(unordered) == 0:
		return verdict.RuledOut("No recorded write of that value can have come between the two calls.")
	case !s.Reload() || store.HasRace():
	case store.StaleReloads >= policy.ReloadsWithoutRace && len(lostResponse(f, s.Read)) > 0:
		return verdict.RuledOut("Many reloads returned an older value, and none returned another request's own, as about half do in a race.")
	case !slices.ContainsFunc(unordered, func(w index.Call) bool { return isNear(f, s, w) }):
		return verdict.RuledOut("No other instance wrote that value near the time, and no reload shows a race.").
			Assuming("The clocks differ by no more than " + policy.UsualSkew.String() + ".")
	}
	return verdict.Open(settle.Clocks(f))
}

func missingRewrite(f *facts.Facts, s *facts.StaleRead) verdict.Weight {
	if s.Key.Recurs && f.Coverage.MayBeUnexported(s.Read.Op) && f.Stores.Of(s.Read).StaleReloads < policy.ReloadsWithoutRace {
		return verdict.Open(settle.AllSpans(f, s.Read.Instance))
	}
	return missingSpan(f, s.Missed, s.Read)
}

// unrecordedWriter weighs a worker, or an instance that exports nothing. One read cannot tell it from lag.
//
//	A read  idle
//	A write busy
//	               a worker finishes the job and writes idle
//	B read  idle   looks stale, and is right
func unrecordedWriter(f *facts.Facts, s *facts.StaleRead) verdict.Weight {
	const assumesNoUndoer = "No unrecorded program undoes writes the moment that they are made."
	store := f.Stores.Of(s.Read)
	_, unshared := f.Lacks(facts.SharedKeys)
	allBeganHere := store.Written() >= policy.Many && store.Inherited == 0
	switch {
	case s.Read.Is(index.FromStoreLog):
		return verdict.Irrelevant
	case s.Key.HasGarbage:
	case s.Read.Is(diag.LocalKey) && unshared && !s.Reload():
		return verdict.Open("Set the same MCPDIAG_SECRET on every instance, so that the other instances' writes of this key can be seen.")
	case s.Returned.Op != nil && !s.Key.Recurs && !f.HasUnrecordedWriter(s.Read):
		return verdict.RuledOut("The newer value showed up later, although nobody wrote it again.")
	case store.CaughtUp >= policy.Several && !s.Key.Recurs:
		return verdict.RuledOut("It happens to several values, straight after their writes, on keys whose values never recur.").Assuming(assumesNoUndoer)
	case s.Reload() && store.Garbled == 0 && (store.ReloadKeys > 1 || store.StaleReloads >= policy.ReloadsWithoutRace || allBeganHere):
		return verdict.RuledOut("A request missed its own write, and no key ever shows a value that no recorded call wrote.").Assuming(assumesNoUndoer)
	case s.Prompt && store.PromptKeys >= policy.Several && store.Garbled == 0 && store.Inherited == 0:
		return verdict.Unlikely(settle.OtherWriter)
	}
	return verdict.Open(settle.OtherWriter)
}
