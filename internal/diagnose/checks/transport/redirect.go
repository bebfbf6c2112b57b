package transport

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Redirect is the check for an endpoint that redirects.
var Redirect = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.EndpointRedirect, IsCause: true,
		Title: "The endpoint redirects",
		Meaning: "The URL answers a POST with a redirect, most often from /mcp to /mcp/. Some clients do not follow it. " +
			"A 301 or 302 turns the POST into a GET, and behind a TLS proxy the target may name the wrong scheme.",
		Cure: "Give clients the final URL, or serve both paths without a redirect.",
	},
	Needs: []facts.Need{facts.Probe},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: requestsThat(func(_ *facts.Facts, _ int32, r *diag.Request) bool {
			return index.Has(r, index.Scripted) && redirects(r)
		}),
		Rivals: []verdict.Rival[int32]{{Cause: kind.EndpointRedirect, Claim: "The endpoint redirects."}},
		Tell:   saying("was redirected"),
	}},
}

func redirects(r *diag.Request) bool { return r.Status/100 == 3 }
