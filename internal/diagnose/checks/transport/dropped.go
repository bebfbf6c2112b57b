package transport

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Dropped is the check for calls that get no response.
var Dropped = verdict.Check{
	Explanation: kind.Explanation{
		Kind:  kind.DroppedResponse,
		Title: "Requests were accepted and never answered",
		Meaning: "The client sent a call and got a 2xx status, but no response came with it. " +
			"The server sent an empty 202, or closed a stream with no response in it. The client then waits until it times out. " +
			"A notification needs no response, so a 202 to a notification is not counted. Neither is a call that the client cancelled.",
		Cure: "Find out where the response is lost. Look in the server's log for a handler that ended without sending one. " +
			"If there is a gateway, send the same calls straight to the server. " +
			"If the server passes its responses through Redis, run mcpdiag probe with --redis. " +
			"Until it is fixed, put mcpdiag proxy --json-errors in front of the server. " +
			"Clients will get an error at once and stop waiting.",
		Ready:  "In Go, httpmw.JSONErrors does the same inside the server.",
		Limits: "The call still fails. The error only tells the client sooner.",
	},
	Needs: []facts.Need{facts.Outcomes, facts.Bodies},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Tier:    verdict.Symptom,
		Observe: requestsThat(func(_ *facts.Facts, _ int32, r *diag.Request) bool { return r.Outcome == diag.Dropped }),
		Rivals: []verdict.Rival[int32]{
			{Cause: kind.DroppedResponse, Claim: "The server lost the response."},
			{Nature: verdict.Innocent, Claim: settle.ClaimCancelled, Weigh: settle.UnseenCancellation},
		},
		Tell: saying("got no response"),
	}, verdict.Pattern[int32]{
		Tier:    verdict.Symptom,
		Observe: requestsThat(func(_ *facts.Facts, _ int32, r *diag.Request) bool { return r.Reason == diag.PastDeadline }),
		Rivals: []verdict.Rival[int32]{
			{Cause: kind.DroppedResponse, Claim: "The server's write timeout cut the response off."},
			{Nature: verdict.Innocent, Claim: "An outer middleware extended the write timeout, so the response arrived.", Weigh: func(*facts.Facts, int32) verdict.Weight {
				return verdict.Open("Check whether the client got this response. If it did not, set http.Server's WriteTimeout above the time that your slowest tool takes.")
			}},
		},
		Tell: saying("was answered after the server's write timeout"),
	}},
}
