package store

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

const checkEveryWrite = "Then make the server check the error of every write, so that it can tell the client."

// FailedWrite is the check for a store that refuses writes.
var FailedWrite = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.FailedWrite, IsCause: true,
		Title: "The store refused a write",
		Meaning: "A write or a delete returned an error. The store may be down, read-only or out of memory. " +
			"A store that is short of memory refuses large values first. If the server ignores the error, its next read returns the old value. " +
			"A write does not count if the server cancelled it, or tried it again with success.",
		Cure: "Find out why the store refuses writes. On Redis, check whether it has reached maxmemory, and whether a failover has left it read-only. " +
			checkEveryWrite,
		Limits: "A read-your-writes buffer does not cure this, and neither does a lock.",
	},
	Needs:    []facts.Need{facts.StoreCalls, facts.StoreResults},
	Patterns: []verdict.AnyPattern{writeError, refusalCounted},
}

// writeError is a write that returned an error.
var writeError = verdict.Pattern[*facts.StoreError]{
	Observe: func(f *facts.Facts, report func(*facts.StoreError, verdict.Observation)) {
		observeErrors(f, true, report)
	},
	Rivals: []verdict.Rival[*facts.StoreError]{
		{Cause: kind.FailedWrite, Claim: claimRefused},
		slowStore, ownDeadline,
		{Nature: verdict.Innocent, Claim: "The key is only a cache, so the handler did not need the write.", Weigh: func(f *facts.Facts, e *facts.StoreError) verdict.Weight {
			if e.Filling && len(errorVictims(f, e)) == 0 {
				return verdict.Open("Check whether the key is a cache. If it holds state, that state was lost.")
			}
			return verdict.Irrelevant
		}},
		{Nature: verdict.Innocent, Claim: "The write was conditional, and another request had changed the key first.", Weigh: func(f *facts.Facts, e *facts.StoreError) verdict.Weight {
			if !e.Contended || e.Call.Is(diag.TimedOut) || len(lostResponse(f, e.Call)) > 0 {
				return verdict.Irrelevant
			}
			return verdict.Open("Look at the error in the server's log. If it is a version conflict, load the key again and retry.")
		}},
	},
	Tell: func(_ *facts.Facts, e *facts.StoreError) verdict.Story { return tellFailedWrite(e.Call, e.Reload) },
}

// observeErrors reports the failed writes or the failed reads, unless the caller cancelled them or made up for them.
func observeErrors(f *facts.Facts, writes bool, report func(*facts.StoreError, verdict.Observation)) {
	for i := range f.StoreErrors {
		e := &f.StoreErrors[i]
		failed := errorVictims(f, e)
		madeUpFor := e.Retried && len(lostResponse(f, e.Call)) == 0
		if e.Call.Mutates() == writes && !e.Call.Is(diag.Canceled|diag.Shadow) && !madeUpFor {
			report(e, verdict.Observation{
				Actor: e.Call.Actor, Victims: failed, Call: e.Call.Op, Harmed: len(failed) > 0,
				Clarity: verdict.Points(e.Reload.Op != nil, differInSize(e.Call, e.Reload)),
			})
		}
	}
}

// errorVictims returns the requests that failed through a store error. A handler
// that went on to fill the key had its answer, even if that was a tool's error,
// unless most such requests end that way.
func errorVictims(f *facts.Facts, e *facts.StoreError) []int32 {
	return slices.DeleteFunc(victims(f, e.Call), func(i int32) bool {
		return e.Filling && f.Request(i).Reason == diag.ToolError && f.Stores.Of(e.Call).Fills.Rate().Share() <= policy.MostShare
	})
}

// A timeout is indeterminate: the store may have been slow, or the caller late.
var (
	slowStore = verdict.Rival[*facts.StoreError]{
		Cause: kind.Saturation, Claim: "The store was slow, and the server stopped waiting for it.",
		Weigh: func(_ *facts.Facts, e *facts.StoreError) verdict.Weight {
			if !e.Call.Is(diag.TimedOut) {
				return verdict.RuledOut("The call returned an error. It did not time out.")
			}
			return verdict.Open("Look at the store's latency and its connection pool at that time. On Redis, run SLOWLOG GET.")
		},
	}
	ownDeadline = verdict.Rival[*facts.StoreError]{
		Nature: verdict.Innocent, Claim: "The request had used up its own deadline before it made the call.",
		Weigh: func(f *facts.Facts, e *facts.StoreError) verdict.Weight {
			switch {
			case !e.Call.Is(diag.TimedOut):
				return verdict.Irrelevant
			case f.KeptWaiting(e.Call):
				return verdict.RuledOut("The call itself waited for the store until the deadline passed.")
			}
			return verdict.Likely("Look at what the request did before the call.")
		},
	}
)

func tellFailedWrite(write, reload index.Call) verdict.Story {
	how := "was refused"
	if write.Is(diag.TimedOut) {
		how = "timed out"
	}
	story := verdict.Story{
		Message: "a " + sized(write) + " " + how, Detail: "The " + write.Kind.String() + " returned an error.",
		Exhibits: []verdict.Exhibit{verdict.Show(write, verdict.Guilty, how), verdict.Show(reload, "", "came next, in spite of the error")},
	}
	if reload.Op != nil {
		story.Message = verdict.Sequence(write.Op, reload.Op) + ", and the " + write.Kind.String() + " " + how
		story.Detail += " The request carried on, and read the key again."
	}
	return story
}
