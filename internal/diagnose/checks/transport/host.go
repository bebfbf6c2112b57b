package transport

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// HostRefused is the check for a server that does not answer to the name by which it is reached.
var HostRefused = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.HostRefused, IsCause: true,
		Title: "The server refuses the Host header",
		Meaning: "The MCP SDKs accept only certain names in the Host header, by default often only localhost. " +
			"This stops web pages from reaching a local server by DNS rebinding. " +
			"Behind a gateway or a tunnel, requests carry the public name instead. So every request gets 421 or 403, even with valid credentials.",
		Cure: "Add the public name to the server's list of allowed hosts. Or make the gateway send a name that is already on the list. " +
			"In nginx, write proxy_set_header Host localhost:$proxy_port.",
		Ready: "In TypeScript, the list is allowedHosts. In Python, it is TransportSecuritySettings(allowed_hosts=...). " +
			"The Go SDKs have no list, so turn the check off. In go-sdk, set DisableLocalhostProtection in StreamableHTTPOptions. " +
			"In mcp-go, use WithDisableLocalhostProtection(true).",
		Limits: "Turn the check off only if the gateway checks the name, and browsers cannot reach the server directly.",
	},
	Needs: []facts.Need{facts.Outcomes, facts.Refusals},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: requestsThat(func(_ *facts.Facts, _ int32, r *diag.Request) bool {
			return r.Reason == diag.BadHost || r.Status == http.StatusMisdirectedRequest
		}),
		Rivals: []verdict.Rival[int32]{
			{Cause: kind.HostRefused, Claim: "The server's list of hosts lacks the name that its clients use."},
			{Nature: verdict.Innocent, Claim: "Somebody else used a wrong name, and the server was right to refuse it.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
				if f.Request(i).Is(diag.ClientView|diag.Transcript) || index.Has(f.Request(i), index.Scripted) {
					return verdict.RuledOut("The request came from your own client or probe.")
				}
				return verdict.Likely("Run mcpdiag probe on the URL that clients use.")
			}},
		},
		Tell: saying("was refused for its Host header"),
	}},
}
