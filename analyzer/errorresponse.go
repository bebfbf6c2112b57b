package analyzer

import (
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

var errorResponse = check{
	Explanation: Explanation{
		Kind:  ErrorResponse,
		Title: "Requests failed with an error",
		Meaning: "In a probe, whose requests are all valid, any error counts: an HTTP error, a JSON-RPC error inside a 200, isError from " +
			"the named tool, or no answer in time. In other traffic 5xx and panics are a warning. Those and 4xx, apart from 401, 403, " +
			"405 and 429, are an error when they surely hit more than a fifth of all requests.",
		Cure: "Look in the server's log for the error; the witness has the trace id. If a tool failed, check --tool and --args.",
	},
	run: findErrors,
}

// turnedAway reports whether ordinary traffic got an HTTP error that is not part of the protocol's own course.
func turnedAway(r *diag.Request) bool {
	usual := []uint16{http.StatusUnauthorized, http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusTooManyRequests}
	return r.Step == 0 && r.Outcome == diag.Error && r.Status >= http.StatusBadRequest && !slices.Contains(usual, r.Status) &&
		r.Verb <= diag.POST && r.Reason != diag.Unsupported && !r.Is(diag.Transcript) // a log lists the failures alone
}

func (p *pass) widelyTurnedAway() bool {
	count, total := 0, 0
	for i, r := range p.notable() {
		count += one(turnedAway(r) && p.excused[i] == 0)
	}
	for _, n := range p.totals {
		total += n
	}
	return NewRate(count, total).Widespread()
}

func findErrors(p *pass) {
	widespread := p.widelyTurnedAway()
	for i, r := range p.notable() {
		if r.Step == 0 && r.Method == "server/discover" && r.Reason == diag.Unsupported {
			p.excused[i] = harmless // that is how a client finds out the server's revision
		}
		if r.Outcome != diag.Error || r.Step.Control() || p.excused[i] != 0 {
			continue
		}
		grave := r.Step != 0 || widespread && turnedAway(r)
		if _, fault := unparsable(r); fault || !grave && r.Status < http.StatusInternalServerError && r.Reason != diag.Panic {
			continue
		}
		what := "got an error"
		switch r.Reason {
		case diag.Panic:
			what = "made the handler panic"
		case diag.NoResponse:
			what = "got no answer: the connection failed or timed out"
		case diag.ToolError:
			what = "got a result with isError"
		case diag.SessionRequired:
			what = "was told to send a session id"
		case diag.Unsupported:
			what = "is not supported by the server"
		default:
		}
		p.addSymptom(hit{kind: ErrorResponse, actor: i, warning: !grave}, what)
	}
}
