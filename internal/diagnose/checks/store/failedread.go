package store

import (
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// FailedRead is the check for a store that fails reads.
var FailedRead = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.FailedRead, IsCause: true,
		Title: "The store failed a read",
		Meaning: "A read returned an error, or the wait for its lock ran out. Many servers take that for an unknown session, " +
			"so an outage logs every client out. It is a warning unless a request failed.",
		Cure: "Fix the store or the way to it. Answer a failed read with 503 and not with 404, so that clients keep their sessions.",
	},
	Needs:    []facts.Need{facts.StoreCalls, facts.StoreResults},
	Patterns: []verdict.AnyPattern{readError},
}

// readError is a read that returned an error.
var readError = verdict.Pattern[*facts.StoreError]{
	Observe: func(f *facts.Facts, report func(*facts.StoreError, verdict.Observation)) {
		observeErrors(f, false, report)
	},
	Rivals: []verdict.Rival[*facts.StoreError]{
		{Cause: kind.FailedRead, Claim: "The store failed the read, or did not answer in time."},
		ownDeadline,
		{Nature: verdict.Harmless, Claim: "The handler did without the value.", Weigh: func(f *facts.Facts, e *facts.StoreError) verdict.Weight {
			if len(errorVictims(f, e)) > 0 {
				return verdict.RuledOut("The request failed.")
			}
			return verdict.Open(settle.ServerLog)
		}},
	},
	Tell: func(_ *facts.Facts, e *facts.StoreError) verdict.Story { return tellFailedRead(e.Call) },
}

func tellFailedRead(read index.Call) verdict.Story {
	return verdict.Story{
		Message: verdict.Describe(read.Op) + " returned an error", Detail: "The store returned an error for the call.",
		Exhibits: []verdict.Exhibit{verdict.Show(read, verdict.Guilty, "failed")},
	}
}
