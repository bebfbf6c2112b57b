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
		Meaning: "A message with a method and an id got a 2xx that carries no response: an empty 202, or a stream that closed with nothing in it. " +
			"Clients wait for their timeout. A 202 to a notification is correct, and so is no answer to a cancelled request.",
		Cure:   "Fix the cause. Until then, mcpdiag proxy --json-errors makes clients fail at once.",
		Ready:  "In Go, httpmw.JSONErrors does the same inside the server.",
		Limits: "An error in place of the empty 202 does not bring the reply back.",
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
			{Nature: verdict.Innocent, Claim: "Middleware further out moved the deadline.", Weigh: func(*facts.Facts, int32) verdict.Weight {
				return verdict.Open("Check whether the client got this response. If not, raise http.Server's WriteTimeout above your slowest tool.")
			}},
		},
		Tell: saying("was answered after the server's write timeout"),
	}},
}
