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
		Meaning: "A request received the response that belongs to another request. It may have received its own as well. " +
			"This usually happens when the server keeps one queue of replies for each session. " +
			"Whichever request looks first then takes the whole queue.",
		Cure:  "Look for a queue or a key that holds the replies of several requests. Store each reply under the id of its own request.",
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
