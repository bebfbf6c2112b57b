package store

import (
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

const raceLimits = "A read-your-writes buffer does not cure this. A lock does not help while reads go to a replica. " +
	"A lock inside one process does not cover other instances."

// ConcurrentOverwrite is the check for requests that queue their replies in one shared value.
var ConcurrentOverwrite = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.ConcurrentOverwrite, IsCause: true,
		Title: "Parallel requests of one session overwrite each other's replies",
		Meaning: "A request saved its reply in the session. Before it read the reply back, another request of the same session saved over it. " +
			"A response then went missing, or went to the wrong request. The store did nothing wrong. The requests share one value without a lock.",
		Cure: "Hold a lock on the session for the whole request, or keep each reply under its own key. " +
			"Until then, put mcpdiag proxy --serialize in front of the server. It lets one request of a session through at a time.",
		Ready:  "In Go, use storewrap.Update or goredis.NewOutbox. The ready-made stores in examples/php and examples/python have the lock.",
		Limits: raceLimits,
	},
	Needs:    []facts.Need{facts.Overlaps, facts.Callers, facts.Values, facts.AllSpans, facts.SharedKeys},
	Patterns: []verdict.AnyPattern{failsTogether, foreignRead},
}

// foreignRead is a read that returned another request's write, where a response was lost.
var foreignRead = verdict.Pattern[*facts.ForeignRead]{
	Observe: func(f *facts.Facts, report func(*facts.ForeignRead, verdict.Observation)) {
		for i := range f.ForeignReads {
			r := &f.ForeignReads[i]
			o := verdict.Observation{Actor: r.Read.Actor, Victims: lostResponse(f, r.Read, r.Source), Call: r.Own.Op, Other: r.Source, Harmed: true}
			o.Clarity = verdict.Rank(r.Own.Op != nil, !r.WasOlder, differInSize(r.Own, r.Source), inOrder(r.Own, r.Source, r.Read), f.Lost(r.Read.Actor))
			if r.Own.Op == nil {
				o.Call = r.Source.Op
			}
			if len(o.Victims) > 0 {
				report(r, o)
			}
		}
	},
	Rivals: []verdict.Rival[*facts.ForeignRead]{
		{Cause: kind.ConcurrentOverwrite, Claim: claimRace},
		{Cause: kind.StaleRead, Claim: claimLag, Weigh: olderAndNotOverlapping},
	},
	Tell:   tellForeignRead,
	TellAs: map[kind.Kind]func(*facts.Facts, *facts.ForeignRead) verdict.Story{kind.StaleRead: tellForeignReadAsLag},
}

// tellForeignRead blames the write that came between a request's save and its reload. The reload only did its job.
func tellForeignRead(_ *facts.Facts, r *facts.ForeignRead) verdict.Story {
	saved := verdict.Show(r.Own, verdict.Missed, noteSaved)
	switch {
	case r.Own.Op == nil:
		return verdict.Story{
			Message: "a request loaded another request's " + sized(r.Source) + " while that request was still using it",
			Detail:  "The load returned a value that only the other request had written. The request then sent a response that was not its own.",
			Exhibits: []verdict.Exhibit{
				verdict.Show(r.Source, verdict.Missed, noteSaved), verdict.Show(r.Read, verdict.Guilty, "took the other request's value"),
			},
		}
	case r.Source.Op == nil:
		return verdict.Story{
			Message:  "a request's " + sized(r.Own) + " was gone when it read the key back",
			Detail:   "The read returned a value that this request had not written. A response was then lost.",
			Exhibits: []verdict.Exhibit{saved, verdict.Show(r.Read, verdict.Guilty, "returned a value that no recorded call wrote")},
		}
	}
	return verdict.Story{
		Message: "a request's " + sized(r.Own) + " was overwritten by " + anothers(r.Source, r.Own),
		Detail:  "One request saved a value. Another request saved over it. The first then read the other's value back, and a response was lost.",
		Exhibits: []verdict.Exhibit{
			saved, verdict.Show(r.Source, verdict.Guilty, noteOverwrote),
			verdict.Show(r.Read, verdict.Misled, noteGotOthers),
		},
	}
}

func tellForeignReadAsLag(f *facts.Facts, r *facts.ForeignRead) verdict.Story {
	if r.Own.Op == nil {
		return tellForeignRead(f, r)
	}
	return verdict.Story{
		Message: staleSequence(r.Own, r.Read),
		Detail:  "The read returned a value that the key had held before this request's write. A response was then lost.",
		Exhibits: []verdict.Exhibit{
			verdict.Show(r.Source, "", "the older value"), verdict.Show(r.Own, verdict.Missed, noteAccepted),
			verdict.Show(r.Read, verdict.Guilty, "returned the older value"),
		},
	}
}

// olderAndNotOverlapping weighs lag: the other request may have finished first, and its value been served late.
func olderAndNotOverlapping(f *facts.Facts, r *facts.ForeignRead) verdict.Weight {
	unsure := verdict.Open(settle.Clocks(f))
	switch {
	case r.Source.Op == nil:
		return verdict.Open(settle.AllSpans(f, r.Read.Instance))
	case r.Own.Op == nil:
		return byOrder(f.Clocks.BeganBeforeEnd(r.Read, r.Replacement), "The load began before the other request had replaced its save.", unsure)
	case r.WasOlder && f.Clocks.BeganBeforeEnd(r.Source, r.Read) == facts.Unordered:
		return verdict.LikelyIf(!f.Stores.Of(r.Read).HasRace(), unsure.Settle)
	case r.WasOlder:
		unsure = verdict.LikelyIf(!f.Stores.Of(r.Read).HasRace(), unsure.Settle)
	}
	return byOrder(f.Clocks.BeganBeforeEnd(r.Own, r.Source), "The other request's write ended after this request's write began, so its value was not older.", unsure)
}
