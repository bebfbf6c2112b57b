package session

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// WrongStatus is the check for how a dead session is refused.
var WrongStatus = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.WrongUnknownSessionStatus, IsCause: true,
		Title: "A dead session id is not answered with 404",
		Meaning: "Only a 404 tells a client that its session has ended. " +
			"This server refuses a dead session id in some other way, so clients keep sending the id. " +
			"A server that ignores session ids is not reported. The finding is a warning.",
		Cure: "Answer with 404 when Mcp-Session-Id is unknown or has ended. " +
			"Leave the request's id out of the error, or the go-sdk client will keep the dead session.",
		Ready: "In TypeScript, find the route that looks up transports[sessionId]. " +
			"Make it answer 404 when the request has an id that is not in the map. In Python, upgrade mcp to 1.26 or later. " +
			"In Rust, upgrade rmcp to 0.17 or later.",
	},
	Needs: []facts.Need{facts.Probe},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: func(f *facts.Facts, report func(int32, verdict.Observation)) {
			// An error that live sessions get too says nothing about dead ones.
			usual, drops := map[uint16]bool{}, false
			for _, r := range f.Scripted() {
				usual[r.Status] = usual[r.Status] || r.UnaskedError()
				drops = drops || r.Lost() && !index.Has(r, index.Control)
			}
			for i, r := range f.Scripted() {
				refused := r.Outcome == diag.SessionNotFound || r.Outcome == diag.Dropped && !drops || r.Outcome == diag.Error && r.Reason != diag.NoResponse && !usual[r.Status]
				if index.Has(r, index.AfterDelete|index.NeverIssued) && refused && r.Status != http.StatusNotFound {
					report(i, verdict.Observation{Actor: i, Mild: true})
				}
			}
		},
		Rivals: []verdict.Rival[int32]{{Cause: kind.WrongUnknownSessionStatus, Claim: "The server refuses dead sessions with another status."}},
		Tell: func(f *facts.Facts, i int32) verdict.Story {
			if index.Has(f.Request(i), index.NeverIssued) {
				return verdict.AboutRequest(f.Index, i, "with an id that the server does not know, as after a restart, did not get 404")
			}
			return verdict.AboutRequest(f.Index, i, "with a deleted session's id did not get 404")
		},
	}},
}
