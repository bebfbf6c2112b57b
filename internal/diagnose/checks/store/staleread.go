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
		Title: "The store accepted a write, and then answered a read with an older value",
		Meaning: "A read began after the store had accepted a write, and still returned the value from before that write. " +
			"This happens when reads go to a replica or a cache that lags behind. Large values lag the longest. " +
			"A read that finds no key at all proves lag only if the key shows up again later. Until then, the key may have expired or been evicted.",
		Cure:   readPrimary + " " + bufferCure,
		Ready:  "In Go, the buffer is storewrap.WithReadYourWrites(). The ready-made stores in examples/php and examples/python have one too.",
		Limits: bufferLimits,
	},
	Needs:    storeNeeds,
	Patterns: []verdict.AnyPattern{olderValue, replicaBehind, notReplicated, headerReload, lostReply},
	Advise: func(o verdict.Observation) (cure, limits string) {
		if o.Mild && o.Call != nil && o.Call.Is(diag.Watched) {
			return "No request failed, so this is not urgent. If some state must always be current, read it from the primary.",
				"The probe cannot see a wrong result that looks like a success. To check what the results hold, give it a --scenario."
		}
		// A store's log alone does not show whether the read and the write were one request's.
		if o.Reload || o.Call != nil && o.Call.Is(diag.Connection) && !o.Call.Is(diag.Watched) {
			return readPrimary + " " + bufferCure, bufferLimits
		}
		return readPrimary + " Or make each write wait until the replicas have it. On Redis, the command for that is WAIT.",
			"A read-your-writes buffer does not help, because another request made the write. A lock does not help while reads go to a replica."
	},
}

const (
	readPrimary  = "Read this state from the primary."
	bufferCure   = "If a request only needs its own write back, a read-your-writes buffer also cures it. The buffer answers that read from memory."
	bufferLimits = "The buffer does not cure stale reads between requests, or races. A lock does not help while reads go to a replica."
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
				Reload: s.Reload(), Mild: s.Read.Is(diag.Shadow) || unfelt(f, s.Read),
				Clarity: verdict.Rank(s.Reload(), showsArrival(s.Missed, s.Read)),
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
		{Nature: verdict.Harmless, Claim: "An unrecorded program put the older value back.", Weigh: unrecordedWriter},
		{Nature: verdict.Harmless, Claim: "Each instance has a store of its own.", Weigh: func(f *facts.Facts, s *facts.StaleRead) verdict.Weight {
			switch {
			case s.Read.Instance == s.Missed.Instance:
				return verdict.Irrelevant
			case f.Stores.SharedByInstances(s.Path, s.Key):
				return verdict.RuledOut(becauseShared)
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
			Detail:  "The read began after the write had ended, and returned the value that the write had replaced.",
			Exhibits: []verdict.Exhibit{
				verdict.Show(s.Source, "", "the older value"), verdict.Show(s.Missed, verdict.Missed, noteAccepted),
				verdict.Show(s.Read, verdict.Guilty, "returned the older value"),
			},
		}
		switch {
		case s.Read.Is(diag.Shadow):
			story.Detail = "The read-your-writes buffer gave the handler the right value. The store behind it still returned an older one."
		case s.Read.Is(diag.Deduced):
			story.Detail = "A node served the read before it had the write. The log shows no replies, so the read's value is worked out from what the node held."
		}
		return noteIfUnfelt(f, s.Read, withArrival(story, s.Missed, s.Read))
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
	case order == facts.Unordered && s.InCircle:
		return verdict.RuledOut("The instances miss each other's writes in turn. No difference between their clocks can explain all of that.").
			Assuming(assumesSteadyClocks)
	}
	oneClock := "One clock timed both calls."
	if s.Read.Is(diag.FromReplica) {
		oneClock = "The replica's log was lined up with the primary's, and the read comes after the write."
	}
	return byOrder(order, oneClock, verdict.Open(settle.Clocks(f)))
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
		return verdict.RuledOut("No recorded write of that value came between the two calls.")
	case !s.Reload() || store.HasRace():
	case store.StaleReloads >= policy.ReloadsWithoutRace && len(lostResponse(f, s.Read)) > 0:
		return verdict.RuledOut("Many requests read an older value back, and none read another request's value. In a race, about half of them would.")
	case !slices.ContainsFunc(unordered, func(w index.Call) bool { return isNear(f, s, w) }):
		return verdict.RuledOut("No other instance wrote that value around that time, and no request shows a race.").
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
		return verdict.RuledOut("Several values were missed straight after their writes, and these keys never hold the same value twice.").Assuming(assumesNoUndoer)
	case s.Reload() && store.Garbled == 0 && (store.ReloadKeys > 1 || store.StaleReloads >= policy.ReloadsWithoutRace || allBeganHere):
		return verdict.RuledOut("A request missed its own write, and every value in the store came from a recorded call.").Assuming(assumesNoUndoer)
	case s.Prompt && store.PromptKeys >= policy.Several && store.Garbled == 0 && store.Inherited == 0:
		return verdict.Unlikely(settle.OtherWriter)
	}
	return verdict.Open(settle.OtherWriter)
}
