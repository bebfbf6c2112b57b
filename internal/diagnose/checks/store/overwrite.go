package store

import (
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

const raceLimits = "The read-your-writes buffer does not cure this. A lock does not help while reads go to a replica, " +
	"and a lock in one process does not cover other instances."

// ConcurrentOverwrite is the check for requests that queue their replies in one shared value.
var ConcurrentOverwrite = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.ConcurrentOverwrite, IsCause: true,
		Title: "Parallel requests of one session overwrite each other's replies",
		Meaning: "A request reloaded its session and got what an overlapping request had written, and a response went missing or astray. " +
			"The store is correct. The requests share one value without a lock.",
		Cure: "Hold a lock on the session for the whole request, or keep each reply under a key of its own. " +
			"Until then, mcpdiag proxy --serialize lets one request of a session through at a time, with no change to the server.",
		Ready:  "In Go, use storewrap.Update or goredis.NewOutbox. The drop-ins in examples/php and examples/python have the lock.",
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
			o := verdict.Observation{Actor: r.Read.Actor, Victims: lostResponse(f, r.Read, r.Source), Call: r.Own.Op, Harmed: true}
			o.Clarity = verdict.Points(r.Own.Op != nil, r.Own.Op != nil && !r.WasOlder)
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
	Tell: func(_ *facts.Facts, r *facts.ForeignRead) verdict.Story {
		other, read := verdict.Show(r.Source, "", "another request's save"), verdict.Show(r.Read, verdict.Guilty, "returned the other request's value")
		if r.Own.Op == nil {
			other.Role = verdict.Missed
			return verdict.Story{
				Message:  verdict.Describe(r.Read.Op) + " loaded the unfinished save of another request",
				Detail:   "The load returned a value that only another request wrote, and the exchange carried a response that was not its own.",
				Exhibits: []verdict.Exhibit{other, read},
			}
		}
		detail := "The reload returned the value that another request wrote, and a response was lost."
		if r.Source.Op == nil {
			read.Note, detail = "returned a value that no recorded call wrote", "The reload returned a value that is not this request's, and a response was lost."
		}
		return verdict.Story{
			Message: verdict.Sequence(r.Own.Op, r.Read.Op), Detail: detail,
			Exhibits: []verdict.Exhibit{verdict.Show(r.Own, verdict.Missed, "this request's save"), other, read},
		}
	},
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
	return byOrder(f.Clocks.BeganBeforeEnd(r.Own, r.Source), "The other request's write ended after this one's began, so its value was not an older one.", unsure)
}
