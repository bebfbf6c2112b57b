package analyzer

import "github.com/mcpdiag/mcpdiag/diag"

var droppedResponse = check{
	Explanation: Explanation{
		Kind:  DroppedResponse,
		Title: "Requests were accepted and never answered",
		Meaning: "A message with a method and an id got a 2xx that carries no response at all: an empty 202, or a stream that closed with " +
			"nothing in it. Clients wait for their timeout. A 202 to a notification is correct, and so is no answer to a cancelled request.",
		Cure: "Fix the cause. If none is named, record the store with storewrap.Wrap, or run mcpdiag probe. httpmw.JSONErrors or " +
			"mcpdiag proxy --json-errors makes clients fail at once.",
		Limits: "An error in place of the empty 202 does not bring the reply back.",
	},
	run: findDrops,
}

const cancelled = "notifications/cancelled"

func findDrops(p *pass) {
	cancels := map[diag.ID][]*diag.Request{}
	for _, r := range p.notable() {
		if r.Method == cancelled && len(cancels[r.Session]) < maxScan {
			cancels[r.Session] = append(cancels[r.Session], r)
		}
	}
requests:
	for i, r := range p.notable() {
		if r.Outcome != diag.Dropped || r.Step.Control() {
			continue
		}
		for _, cancel := range cancels[r.Session] {
			if r.Session != 0 && r.Start < cancel.Start && cancel.Start <= r.End && !p.explained.has(i) {
				p.excused[i] = harmless
				continue requests
			}
		}
		p.addSymptom(hit{kind: DroppedResponse, actor: i}, "got no response")
	}
}

// addSymptom adds a hit whose witness is its request.
func (p *pass) addSymptom(h hit, what string) {
	h.tell = func() story {
		r := p.requests[h.actor]
		return story{message: r.Label() + " " + what + inStatus(r.Status), exhibits: []exhibit{showRequest(h.actor, what)}}
	}
	p.add(h)
}
