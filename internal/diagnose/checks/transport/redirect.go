package transport

import (
	"net/http"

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
		Meaning: "The URL answers a POST with a redirect, most often between /mcp and /mcp/. " +
			"Clients follow a 307 or 308 that keeps the scheme, host and port, so that is only a warning. Any other redirect is an error. " +
			"A 301 or 302 turns the POST into a GET. " +
			"Behind a gateway that handles TLS, the server may also redirect to the wrong scheme, host or port.",
		Cure: cureRedirect,
	},
	Needs: []facts.Need{facts.Probe},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: observeRedirects,
		Rivals:  []verdict.Rival[int32]{{Cause: kind.EndpointRedirect, Claim: "The endpoint redirects."}},
		Tell:    saying("was redirected"),
	}},
	Advise: func(o verdict.Observation) (cure, limits string) {
		if o.Mild {
			return "Clients follow this redirect, but it costs them an extra round trip. To avoid that, give them the final URL, or serve both paths.", ""
		}
		return cureRedirect, ""
	},
}

const cureRedirect = "Serve the path without a redirect. If you need one, use a 307 or 308 that keeps the scheme, host and port. " +
	"If the redirect changes one of those, the server does not know its public address. " +
	"Make the gateway send X-Forwarded-Proto, and put the public name in Host or X-Forwarded-Host. Then make the server trust the gateway. " +
	"In uvicorn, pass --forwarded-allow-ips, and put the name in Host."

func redirects(r *diag.Request) bool { return r.Status/100 == 3 }

func keepsPOST(r *diag.Request) bool {
	return r.Status == http.StatusTemporaryRedirect || r.Status == http.StatusPermanentRedirect
}

// observeRedirects tells the redirects that stay within the origin by what came next.
// A scripted run follows only those, and only at its start. At any other it ends.
func observeRedirects(f *facts.Facts, report func(int32, verdict.Observation)) {
	arrival := index.None // the first request that was not redirected
	for i, r := range f.Scripted() {
		if !redirects(r) && (arrival == index.None || f.Compare(i, arrival) < 0) {
			arrival = i
		}
	}
	for i, r := range f.Scripted() {
		if redirects(r) && r.Failed() && f.Excuse(i) == 0 {
			followed := arrival != index.None && f.Compare(i, arrival) < 0
			report(i, verdict.Observation{Actor: i, Victims: []int32{i}, Mild: followed && keepsPOST(r)})
		}
	}
}
