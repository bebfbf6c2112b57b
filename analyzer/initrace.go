package analyzer

import "github.com/mcpdiag/mcpdiag/diag"

var initializeRace = check{
	Explanation: Explanation{
		Kind: InitializeRace, IsCause: true,
		Title: "Requests straight after the handshake are refused",
		Meaning: "The server acknowledges notifications/initialized before it has acted on it, so a request that follows at once is refused " +
			"as not initialized, and the same request works after a pause. Only a probe shows it.",
		Cure:   "Mark the session ready before answering notifications/initialized, or accept requests as soon as initialize has been answered.",
		Settle: "Look in the server's log for the error of the witness's request.",
	},
	run: findInitializeRace,
}

func findInitializeRace(p *pass) {
	var hurried []int32
	paced := 0
	for i, r := range p.probed() {
		refused := r.Reason == diag.NotInitialized || r.Outcome == diag.Error && r.Status < 500 && r.Reason == 0
		switch {
		case r.Step == diag.Hurried && refused && r.ID != "" && p.excused[i] == 0:
			hurried = append(hurried, i)
		case r.Step != diag.Sequential && r.Step != diag.Fresh || r.Method == "tools/call":
		case refused:
			return
		case works(r):
			paced++
		}
	}
	for _, i := range hurried {
		if paced > 0 {
			p.excused[i] = claimed
			p.addSymptom(hit{kind: InitializeRace, actor: i, suspected: p.requests[i].Reason == 0, alternatives: []Kind{StaleRead}},
				"was refused straight after the handshake, and works after a pause")
		}
	}
}
