package analyzer

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
)

var errorResponse = check{
	Explanation: Explanation{
		Kind:  ErrorResponse,
		Title: "Requests failed with an error",
		Meaning: "In a probe, whose requests are all valid, any error counts: an HTTP error, a JSON-RPC error inside a 200, isError from " +
			"the named tool, or no answer in time. In other traffic only 5xx and panics count, as a warning.",
		Cure: "Look in the server's log for the error; the witness has the trace id. If a tool failed, check --tool and --args.",
	},
	run: findErrors,
}

func findErrors(p *pass) {
	for i, r := range p.notable() {
		if r.Outcome != diag.Error || r.Step.Control() || p.excused[i] != 0 {
			continue
		}
		if _, fault := unparsable(r); fault || r.Step == 0 && r.Status < http.StatusInternalServerError && r.Reason != diag.Panic {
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
		case diag.Unsupported:
			what = "is not supported by the server"
		default:
		}
		p.addSymptom(hit{kind: ErrorResponse, actor: i, warning: r.Step == 0}, what)
	}
}
