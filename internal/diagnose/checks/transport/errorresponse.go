package transport

import (
	"cmp"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// ErrorResponse is the check for every other failed request.
var ErrorResponse = verdict.Check{
	Explanation: kind.Explanation{
		Kind:  kind.ErrorResponse,
		Title: "Requests failed with an error",
		Meaning: "A request failed, and no other finding explains why. " +
			"The finding is an error if the server sent a 5xx, panicked or did not answer in time. " +
			"It is also an error if five or more requests got JSON-RPC's internal error. " +
			"A request does not count if its client had left, or had retried with success. " +
			"Errors that blame the request are a warning, unless they hit more than a fifth of all requests. " +
			"Requests for credentials and rate limits are always a warning. A probe sends only valid requests, so any error in a probe is a fault. " +
			"It is also a fault if a client gave up on a tool after a long wait, or got 406 more than once.",
		Cure: "Look in the server's log for the error. If the report shows a trace id for the request, search for that.",
	},
	Needs: []facts.Need{facts.Outcomes},
	Patterns: []verdict.AnyPattern{verdict.Pattern[failure]{
		Tier:    verdict.Indirect, // an error that has a cause needs no finding of its own
		Observe: observeFailures,
		Rivals: []verdict.Rival[failure]{
			{Cause: kind.ErrorResponse, Claim: "The server failed a valid request."},
			{Nature: verdict.Innocent, Claim: "The client sent a bad request, had no valid credentials or hit a rate limit.", Weigh: clientAtFault},
			{Nature: verdict.Innocent, Claim: "The request ran into its own deadline, or was cancelled.", Weigh: func(f *facts.Facts, e failure) verdict.Weight {
				if f.Doubt(e.at) == 0 {
					return verdict.Irrelevant
				}
				return verdict.Open(settle.ServerLog)
			}},
		},
		Tell: func(f *facts.Facts, e failure) verdict.Story {
			r := f.Request(e.at)
			what := cmp.Or(errorWords[r.Reason], "got an error")
			if abandoned(r) {
				what = "had no result yet when the client gave up after " + verdict.Seconds(r.End.Sub(r.Start))
			}
			story := verdict.AboutRequest(f.Index, e.at, what)
			story.Cure = cures[e.clue]
			return story
		},
	}},
}

// failure is a request that got an error.
type failure struct {
	at   int32
	clue clue
	// keepsGetting406 says that it is one of several with that status, from one real client.
	keepsGetting406 bool
}

func observeFailures(f *facts.Facts, report func(failure, verdict.Observation)) {
	clueOf, refusals := clues(f), map[diag.Client]int{}
	for _, r := range f.Traffic {
		if clueOf(r.Request) == notAcceptable && f.IsError(r.Actor) {
			refusals[r.Client]++
		}
	}
	for i, r := range f.Notable() {
		if f.IsError(i) && bodyOf(r) <= plainError && !redirects(r) && r.Reason != diag.ToolError {
			e := failure{at: i, clue: clueOf(r)}
			e.keepsGetting406 = e.clue == notAcceptable && refusals[r.Client] > 1
			report(e, verdict.Observation{Actor: i, Victims: []int32{i}, Clarity: int(e.clue)})
		}
	}
}

var errorWords = map[diag.Reason]string{
	diag.Panic:           "made the handler panic",
	diag.Internal:        "got an internal error",
	diag.NoResponse:      "got no answer: the connection failed or timed out",
	diag.SessionRequired: "was told to send a session id",
	diag.Unexpected:      "got a result that lacks what the scenario expects",
	diag.Unsupported:     "is not supported by the server",
}

func clientAtFault(f *facts.Facts, e failure) verdict.Weight {
	r := f.Request(e.at)
	pool := f.FailuresOf(r)
	switch blame := facts.BlameOf(r); {
	case abandoned(r):
		return verdict.RuledOut("The request was not refused. The client stopped waiting for it.")
	case e.keepsGetting406:
		return verdict.RuledOut("The same client got 406 more than once, so it was no passing mistake.")
	case blame == facts.OnServer:
		return verdict.RuledOut("The error is of a kind that blames the server, and not the request.")
	case index.Has(r, index.Scripted):
		return verdict.RuledOut("The probe sends only valid requests.")
	case blame == facts.OnRequest && policy.Widespread(pool.Rejected.Rate()):
		return verdict.Unlikely(settle.ServerLog)
	case r.Reason == diag.Internal: // SDKs also use that code for whatever a handler throws
		return verdict.OpenIf(pool.Internal < policy.Many, settle.ServerLog)
	case blame == facts.OnCredentials:
		// One challenge and a sign-in is how a client begins. Nothing but challenges is not.
		return verdict.LikelyIf(!policy.Widespread(pool.Challenged.Rate()) && pool.Challenged.Rate().Share() <= policy.MostShare, settle.ServerLog)
	}
	// A few requests, most of which fail, show neither a mistake here and there nor a pattern.
	return verdict.LikelyIf(pool.Rejected.Rate().Share() <= policy.WidespreadShare, settle.ServerLog)
}
