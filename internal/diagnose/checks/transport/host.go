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
		Meaning: "The SDKs guard against DNS rebinding by accepting only some host names, most often those of localhost. " +
			"Behind a gateway or a tunnel the name is another, so every request gets 421 or 403. Credentials do not help.",
		Cure: "Add the public name to the server's list of hosts. Or have the gateway send a name that is on it: in nginx, proxy_set_header Host localhost:$proxy_port.",
		Ready: "The list is allowedHosts in TypeScript, and TransportSecuritySettings(allowed_hosts=...) in Python. " +
			"go-sdk has no list: set DisableLocalhostProtection in StreamableHTTPOptions. In mcp-go, use WithDisableLocalhostProtection(true).",
		Limits: "Turn the guard off only if the gateway checks the name, and browsers cannot reach the server directly.",
	},
	Needs: []facts.Need{facts.Outcomes, facts.Refusals},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: requestsThat(func(_ *facts.Facts, _ int32, r *diag.Request) bool {
			return r.Reason == diag.BadHost || r.Status == http.StatusMisdirectedRequest
		}),
		Rivals: []verdict.Rival[int32]{
			{Cause: kind.HostRefused, Claim: "The server's list of hosts lacks the name that its clients use."},
			{Nature: verdict.Innocent, Claim: "A stranger used a wrong name, and was rightly refused.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
				if f.Request(i).Is(diag.ClientView|diag.Transcript) || index.Has(f.Request(i), index.Scripted) {
					return verdict.RuledOut("The request is that of the user's own client.")
				}
				return verdict.Likely("Run mcpdiag probe on the URL that clients use.")
			}},
		},
		Tell: saying("was refused for its Host header"),
	}},
}
