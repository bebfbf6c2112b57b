package analyzer

import "github.com/mcpdiag/mcpdiag/diag"

var misroutedResponse = check{
	Explanation: Explanation{
		Kind:  MisroutedResponse,
		Title: "Responses reached the wrong request",
		Meaning: "An exchange carries the response to another request, with or without its own. The server queues replies per session, " +
			"and hands the whole queue to whichever request looks first.",
		Cure: "Fix the cause. Keeping each reply under its own request id (storewrap.NewOutbox, goredis.NewOutbox) rules it out.",
	},
	run: func(p *pass) {
		for i, r := range p.notable() {
			if r.Outcome == diag.Misrouted && !r.Step.Control() {
				p.addSymptom(hit{kind: MisroutedResponse, actor: i}, "got the response to another request")
			}
		}
	},
}
