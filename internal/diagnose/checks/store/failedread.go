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
		Meaning: "A read returned an error, or it waited too long for a lock. " +
			"Many servers take a failed read to mean that the session does not exist. A short outage of the store then ends every client's session. " +
			"This finding is only a warning if no request failed.",
		Cure: "Check that the store is up, and that the server can reach it. " +
			"When a read fails, make the server answer with 503 instead of 404. Clients then keep their sessions.",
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
		{Nature: verdict.Harmless, Claim: "The handler did not need the value.", Weigh: func(f *facts.Facts, e *facts.StoreError) verdict.Weight {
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
		Message: "the store answered a read with an error", Detail: "The read returned an error, so the server did not get the value.",
		Exhibits: []verdict.Exhibit{verdict.Show(read, verdict.Guilty, "returned an error")},
	}
}
