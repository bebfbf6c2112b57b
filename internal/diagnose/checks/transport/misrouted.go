package transport

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Misrouted is the check for responses that reach the wrong request.
var Misrouted = verdict.Check{
	Explanation: kind.Explanation{
		Kind:  kind.MisroutedResponse,
		Title: "Responses reached the wrong request",
		Meaning: "An exchange carries the response to another request, with or without its own. " +
			"The server queues replies for each session, and hands the whole queue to whichever request looks first.",
		Cure:  "Fix the cause. Keeping each reply under its own request id rules it out.",
		Ready: "In Go, use goredis.NewOutbox.",
	},
	Needs: []facts.Need{facts.Outcomes, facts.Bodies},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Tier:    verdict.Symptom,
		Observe: requestsThat(func(_ *facts.Facts, _ int32, r *diag.Request) bool { return r.Outcome == diag.Misrouted }),
		Rivals:  []verdict.Rival[int32]{{Cause: kind.MisroutedResponse, Claim: "The server sent a response to the wrong request."}},
		Tell:    saying("got the response to another request"),
	}},
}
