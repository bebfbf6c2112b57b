package transport

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// RoutingStripped is the check for a gateway that drops the headers of 2026-07-28.
var RoutingStripped = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.RoutingHeaderStripped, IsCause: true,
		Title: "Mcp-Method or Mcp-Name is lost between client and server",
		Meaning: "In revision 2026-07-28, each request repeats its method and its tool's name in HTTP headers. " +
			"The server answers with the error -32020 if those headers are missing, or differ from the body. " +
			"This happens when a gateway forwards only the headers on a fixed list. " +
			"Older revisions do not use these headers, so only new clients fail.",
		Cure: "Make every gateway forward Mcp-Method, Mcp-Name, Mcp-Protocol-Version and all Mcp-Param-* headers unchanged.",
		Ready: "If nginx has proxy_pass_request_headers off, add proxy_set_header Mcp-Method $http_mcp_method. " +
			"Do the same for each of the other headers.",
	},
	Needs: []facts.Need{facts.Outcomes, facts.Refusals},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: requestsThat(func(_ *facts.Facts, _ int32, r *diag.Request) bool {
			// The revision has no sessions. In older ones the code may be a server's own, or its way to turn them down.
			return r.Code == wire.CodeHeaderMismatch && r.Session == 0 && r.Method != "initialize" && r.Status/100 != 2
		}),
		Rivals: []verdict.Rival[int32]{
			{Cause: kind.RoutingHeaderStripped, Claim: "A gateway drops or changes the headers."},
			{Nature: verdict.Innocent, Claim: "The client sent the wrong headers.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
				if index.Has(f.Request(i), index.Scripted) {
					return verdict.RuledOut("The probe sent headers that agree with the body.")
				}
				return verdict.Open("Run mcpdiag probe with --tool on the URL that clients use.")
			}},
		},
		Tell: saying("was told that its Mcp-* headers are missing or do not agree with its body"),
	}},
}
