package analyzer

import "net/http"

var endpointRedirect = check{
	Explanation: Explanation{
		Kind: EndpointRedirect, IsCause: true,
		Title: "The endpoint redirects",
		Meaning: "The URL answers a POST with a redirect, most often from /mcp to /mcp/. Some clients do not follow it, a 301 or 302 turns the " +
			"POST into a GET, and behind a TLS proxy the target may name the wrong scheme. Only a probe shows it.",
		Cure: "Give clients the final URL, or serve both paths without a redirect.",
	},
	run: func(p *pass) {
		for i, r := range p.probed() {
			if r.Step != 0 && r.Status >= http.StatusMultipleChoices && r.Status < http.StatusBadRequest {
				p.excused[i] = claimed
				p.addSymptom(hit{kind: EndpointRedirect, actor: i}, "was redirected")
			}
		}
	},
}
