package transport

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// NonJSON is the check for bodies that clients cannot parse.
var NonJSON = verdict.Check{
	Explanation: kind.Explanation{
		Kind:  kind.NonJSONResponse,
		Title: "The server answered with something that clients cannot parse",
		Meaning: "The server sent an HTML error page, or a 2xx whose body is neither JSON nor an event stream. " +
			"The client reports a parse error, which hides the real problem. " +
			"An error in plain text is only a warning, because the Go SDKs send those.",
		Cure:   curePage,
		Ready:  "In Go, httpmw.JSONErrors does the same inside the server.",
		Limits: limitsPage,
	},
	Needs: []facts.Need{facts.Outcomes, facts.Bodies},
	Patterns: []verdict.AnyPattern{
		// A page breaks strict clients even where the refusal itself is right.
		unparsable(verdict.Symptom, func(f *facts.Facts, i int32, body badBody) bool {
			return body > plainError && f.Excuse(i) != facts.Asked && f.Excuse(i) != facts.ClientLeft
		}),
		// The wording of an error that has a cause needs no finding of its own.
		unparsable(verdict.Indirect, func(f *facts.Facts, i int32, body badBody) bool { return body == plainError && f.IsError(i) }),
	},
}

const (
	curePage   = "Look in the server's log for the error behind the page. To give clients a JSON-RPC error, put mcpdiag proxy --json-errors in front of the server."
	limitsPage = "The request still fails. The proxy cannot rewrite a page from a gateway that stands in front of it."
)

// unparsable is the pattern of the bad bodies that a test picks.
func unparsable(tier verdict.Tier, picks func(*facts.Facts, int32, badBody) bool) verdict.Pattern[int32] {
	return verdict.Pattern[int32]{
		Tier: tier,
		Observe: func(f *facts.Facts, report func(int32, verdict.Observation)) {
			clueOf := clues(f)
			for i, r := range f.Notable() {
				body := bodyOf(r)
				if picks(f, i, body) {
					report(i, verdict.Observation{Actor: i, Mild: body == plainError, Clarity: int(clueOf(r))})
				}
			}
		},
		Rivals: []verdict.Rival[int32]{{Cause: kind.NonJSONResponse, Claim: "The body cannot be parsed."}},
		Tell: func(f *facts.Facts, i int32) verdict.Story {
			story := verdict.AboutRequest(f.Index, i, badBodies[bodyOf(f.Request(i))])
			story.Cure = cures[clues(f)(f.Request(i))]
			return story
		},
	}
}

// badBody is what is wrong with a response's body. Zero means nothing.
type badBody uint8

const (
	plainError badBody = iota + 1
	errorPage
	notJSON
)

var badBodies = [...]string{
	plainError: "got a plain-text error", errorPage: "got an HTML error page", notJSON: "got a body that is neither JSON nor an event stream",
}

func bodyOf(r *diag.Request) badBody {
	text := r.Content == diag.HTML || r.Content == diag.OtherContent
	switch {
	case r.Verb > diag.POST || redirects(r):
	case r.Status >= http.StatusBadRequest && r.Content == diag.HTML && r.BodySize != 0:
		return errorPage
	case r.Reason == diag.NotJSON, r.Status/100 == 2 && r.Status != http.StatusAccepted && text && r.BodySize > 0 && (r.ID != "" || r.Method == ""):
		return notJSON
	case r.Status >= http.StatusBadRequest && r.Content == diag.OtherContent && r.Reason != diag.Unsupported:
		return plainError
	}
	return 0
}
