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
		Meaning: "The server admits a web page's origin and issues a session. But the page may not read Mcp-Session-Id, or may not send it back. " +
			"So initialize works in a browser, and the next request fails. Other clients are not affected, and a server with no CORS at all is fine.",
		Cure: "Send Access-Control-Expose-Headers: Mcp-Session-Id with the reply to each POST. " +
			"Answer OPTIONS with a 2xx whose Access-Control-Allow-Headers lists Content-Type, Mcp-Session-Id and Mcp-Protocol-Version.",
		Ready: "In Express, set exposedHeaders and allowedHeaders in cors(). In Starlette, set expose_headers and allow_headers on CORSMiddleware. " +
			"In nginx, use add_header with always.",
		Limits: "Access-Control-Expose-Headers has no effect on the reply to OPTIONS. A * does not count for a page that sends cookies.",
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
	diag.HeaderHidden:     "from a web page is admitted, and Access-Control-Expose-Headers lacks Mcp-Session-Id",
	diag.HeaderForbidden:  "from a web page is not allowed Content-Type, Mcp-Session-Id or Mcp-Protocol-Version in Access-Control-Allow-Headers",
	diag.PreflightRefused: "from a web page is refused, although its POST is admitted",
}
