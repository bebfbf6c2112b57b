package session

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// CORS is the check for a server that admits web pages, and keeps its session header from them.
var CORS = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.CORSBlocksSession, IsCause: true,
		Title: "Browsers cannot use the session header",
		Meaning: "The server's CORS headers let a web page call it, and the server issues a session. " +
			"But they do not let the page read Mcp-Session-Id, or do not let it send the id back. " +
			"So in a browser, initialize works and the next request fails. Other clients are not affected. " +
			"A server that sends no CORS headers at all is not reported.",
		Cure: "Send Access-Control-Expose-Headers: Mcp-Session-Id with the reply to each POST. Answer OPTIONS with a 2xx. " +
			"In that answer, list Content-Type, Mcp-Session-Id and Mcp-Protocol-Version in Access-Control-Allow-Headers.",
		Ready: "In Express, set exposedHeaders and allowedHeaders in cors(). In Starlette, set expose_headers and allow_headers on CORSMiddleware. " +
			"In nginx, use add_header with the parameter \"always\".",
		Limits: "It is not enough to send Access-Control-Expose-Headers with the reply to OPTIONS. " +
			"If the page sends cookies, name each header, because the browser then ignores a *.",
	},
	Needs: []facts.Need{facts.Probe},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: func(f *facts.Facts, report func(int32, verdict.Observation)) {
			for i, r := range f.Scripted() {
				// With no working preflight, the server may never have been meant for browsers.
				if corsFaults[r.Reason] != "" {
					report(i, verdict.Observation{Actor: i, Mild: r.Reason == diag.PreflightRefused})
				}
			}
		},
		Rivals: []verdict.Rival[int32]{{Cause: kind.CORSBlocksSession, Claim: "The CORS headers leave the session header out."}},
		Tell: func(f *facts.Facts, i int32) verdict.Story {
			return verdict.AboutRequest(f.Index, i, corsFaults[f.Request(i).Reason])
		},
	}},
}

var corsFaults = map[diag.Reason]string{
	diag.HeaderHidden:     "from a web page is allowed, but Access-Control-Expose-Headers lacks Mcp-Session-Id",
	diag.HeaderForbidden:  "from a web page got an Access-Control-Allow-Headers that lacks Content-Type, Mcp-Session-Id or Mcp-Protocol-Version",
	diag.PreflightRefused: "from a web page is refused, although its POST is allowed",
}
