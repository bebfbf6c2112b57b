package analyzer

import "fmt"

var sessionNotFound = check{
	Explanation: Explanation{
		Kind:  SessionNotFound,
		Title: "The server refused a session that it had issued",
		Meaning: "A session id that the server issued was refused, whatever the status: 404, 400, 401, or 200 with an error. A session that " +
			"was deleted, outlived its recorded TTL or lay idle for 5 minutes is not counted. Where an unseen expiry could explain the " +
			"refusal, it is a warning.",
		Cure:   "Fix the cause. If none is named, check that all instances share their sessions or run stateless, and that the store does not evict them.",
		Settle: "Record from the session's initialize onwards, on every instance. The id may have expired, or never have been issued.",
	},
	run: findRefusals,
}

func findRefusals(p *pass) {
	s := p.bySession()
	for i := range s.refusals {
		f := &s.refusals[i]
		r := p.requests[f.request]
		if f.ended {
			p.excused[f.request] = harmless
			continue
		}
		h := hit{kind: SessionNotFound, actor: f.request, clarity: one(f.prior != none) + one(f.next != none), suspected: p.holder(f) == nil}
		// A session that is refused straight after initialize has not expired.
		fresh := f.prior != none && !f.relapse && f.idle < justUsed && p.watched(f)
		outage := f.inStore && p.confirmed[FailedWrite]
		h.warning = !p.explained.has(f.request) && !p.revived(f) && !fresh && r.Step == 0 && !outage
		h.tell = func() story {
			told := story{fmt.Sprintf("%s was told that its session does not exist%s", r.Label(), inStatus(r.Status)), "", exhibitsAround(f)}
			if looked := p.reads.lookups[f.request]; looked.call.Op != nil {
				told.exhibits = append(told.exhibits, show(looked.call, Guilty, "the store's answer"))
			}
			return told
		}
		p.add(h)
	}
}

func inStatus(status uint16) string {
	if status == 0 {
		return ""
	}
	return fmt.Sprintf(" (HTTP %d)", status)
}
