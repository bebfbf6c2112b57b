package analyzer

import "github.com/mcpdiag/mcpdiag/diag"

var sessionHeaderStripped = check{
	Explanation: Explanation{
		Kind: SessionHeaderStripped, IsCause: true,
		Title: "Mcp-Session-Id is lost between client and server",
		Meaning: "initialize works, and then the server demands the session id that the client sent, or that never reached the client. " +
			"A gateway or CDN drops the header. Only a probe shows it.",
		Cure:   "Have every proxy forward Mcp-Session-Id in both directions. Browsers also need it in Access-Control-Allow-Headers and Access-Control-Expose-Headers.",
		Settle: "Probe one instance directly, past the gateway. If that works, the gateway drops the header.",
	},
	run: findStripping,
}

// findStripping needs every request after initialize to fail, just as one with no id does.
func findStripping(p *pass) {
	var refused []int32
	var control *diag.Request
	sessionless := false
	for i, r := range p.probed() {
		switch {
		case r.Step == diag.NoSession:
			control = r
		case r.Step == 0 || r.Step.Control() || r.Method == "initialize" || r.Verb != diag.POST:
		case works(r) && r.ID != "" && r.Method != "ping": // a ping needs no handshake
			if r.Session != 0 {
				return
			}
			sessionless = true // the server may speak both eras
		case unready(r) || r.Outcome == diag.SessionNotFound:
			refused = append(refused, i)
		}
	}
	for _, i := range refused {
		r := p.requests[i]
		demanded := r.Reason == diag.SessionRequired
		likeControl := control != nil && control.Status == r.Status && (control.BodySize == r.BodySize || unready(control) && unready(r))
		if !demanded && (r.Session == 0 && sessionless || r.Session != 0 && !likeControl) {
			continue
		}
		p.excused[i] = claimed
		what := "was answered as if it had carried no session id"
		if r.Session == 0 {
			what = "needs a session id, and the reply to initialize had none"
		}
		p.addSymptom(hit{kind: SessionHeaderStripped, actor: i, suspected: !demanded && !unready(r), alternatives: []Kind{NoSessionAffinity, FailedWrite}}, what)
	}
}
