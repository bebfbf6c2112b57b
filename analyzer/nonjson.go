package analyzer

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
)

var nonJSONResponse = check{
	Explanation: Explanation{
		Kind:  NonJSONResponse,
		Title: "The server answered with something that clients cannot parse",
		Meaning: "An HTML error page, or a 2xx body that is neither JSON nor an event stream. Clients report a parse error that hides the " +
			"real one. A plain-text error, which the Go SDKs send, is a warning.",
		Cure:   "Put httpmw.JSONErrors around the handler, or mcpdiag proxy --json-errors in front of the server, and look in the server's log for the error behind the page.",
		Limits: "The request still fails, and a page from a gateway further out is not rewritten.",
	},
	run: findNonJSON,
}

// unparsable returns what is wrong with the response's body, if anything.
func unparsable(r *diag.Request) (what string, fault bool) {
	text := r.Content == diag.HTML || r.Content == diag.OtherContent
	switch {
	case r.Verb > diag.POST || r.Step.Control() || r.Status/100 == 3:
	case r.Status >= http.StatusBadRequest && r.Content == diag.HTML && r.BodySize != 0:
		return "got an HTML error page", true
	case r.Reason == diag.NotJSON, r.Status/100 == 2 && r.Status != http.StatusAccepted && text && r.BodySize > 0 && (r.ID != "" || r.Method == ""):
		return "got a body that is neither JSON nor an event stream", true
	case r.Status >= http.StatusBadRequest && r.Content == diag.OtherContent && r.Outcome != diag.SessionNotFound && r.Outcome != 0 && r.Reason != diag.Unsupported:
		return "got a plain-text error", false
	}
	return "", false
}

func findNonJSON(p *pass) {
	for i, r := range p.notable() {
		if what, fault := unparsable(r); what != "" && (fault || p.excused[i] == 0) {
			p.addSymptom(hit{kind: NonJSONResponse, actor: i, warning: !fault}, what)
		}
	}
}
