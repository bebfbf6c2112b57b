package analyzer

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
)

var wrongUnknownSessionStatus = check{
	Explanation: Explanation{
		Kind: WrongUnknownSessionStatus, IsCause: true,
		Title: "A dead session id is not answered with 404",
		Meaning: "Clients start a new session only after a 404. With any other refusal they keep sending the dead id. A server that ignores " +
			"session ids is fine. Only a probe shows it, as a warning.",
		Cure: "Answer an unknown or ended Mcp-Session-Id with 404, and leave the request's id out of the error.",
	},
	run: func(p *pass) {
		// An error that live sessions get too says nothing about dead ones.
		usual := map[uint16]bool{}
		for _, r := range p.probed() {
			usual[r.Status] = usual[r.Status] || r.Outcome == diag.Error && !r.Step.Control()
		}
		for i, r := range p.probed() {
			refused := r.Outcome == diag.SessionNotFound || r.Outcome == diag.Error && r.Reason != diag.NoResponse && !usual[r.Status]
			if r.Step == diag.Deleted && refused && r.Status != http.StatusNotFound {
				p.addSymptom(hit{kind: WrongUnknownSessionStatus, actor: i, warning: true}, "with a deleted session's id did not get 404")
			}
		}
	},
}
