package store

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// racingError is an error that only overlapping requests get.
type racingError struct {
	request         int32
	alone, together stats.Tally
}

// failsTogether is errors of any wording that keep to requests which overlap others of their session.
var failsTogether = verdict.Pattern[racingError]{
	Observe: func(f *facts.Facts, report func(racingError, verdict.Observation)) {
		for _, c := range f.ErrorContrasts() {
			alone := stats.Tally{Count: c.Home.Count + c.Away.Count, Total: c.Home.Total + c.Away.Total}
			if alone.Count > 0 || c.Recovered == index.None || stats.Excess(c.Together, alone) >= policy.Chance {
				continue
			}
			for i, r := range f.Each(c.Errors) {
				if index.Has(r, index.Together) {
					report(racingError{i, alone, c.Together}, verdict.Observation{Actor: i, Victims: []int32{i}})
				}
			}
		}
	},
	Rivals: []verdict.Rival[racingError]{
		{Cause: kind.ConcurrentOverwrite, Claim: "Requests of one session write its state at the same time, and one loads it half written."},
		{Claim: "The server fails under any load, as when it runs out of database connections.", Weigh: func(*facts.Facts, racingError) verdict.Weight {
			return verdict.Open("Put mcpdiag proxy --serialize in front of the server, and probe the proxy with --concurrency 8. " +
				"If the errors stop, they come from two requests that share a session.")
		}},
		{Cause: kind.NoSessionAffinity, Claim: "Only one worker has the session, and the others get its requests while it is busy.",
			Weigh: func(f *facts.Facts, e racingError) verdict.Weight {
				return verdict.Unlikely(settle.Instances(f.Request(e.request)))
			}},
	},
	Tell: func(f *facts.Facts, e racingError) verdict.Story {
		return verdict.Story{
			Message: fmt.Sprintf("%d of %d overlapping requests got an error (%s), against none of %d that ran alone",
				e.together.Count, e.together.Total, verdict.Answer(f.Request(e.request)), e.alone.Total),
			Detail:   "The evidence shows which requests fail. It does not show what happened inside the server.",
			Exhibits: overlapping(f, e.request),
		}
	},
}
