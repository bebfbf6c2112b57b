package analyzer

import (
	"fmt"
)

var sessionLostOnRestart = check{
	Explanation: Explanation{
		Kind: SessionLostOnRestart, IsCause: true,
		Title: "Sessions die with the instance that holds them",
		Meaning: "The instance that held the session is gone, and no request of the session succeeds afterwards. " +
			"Every deploy, crash or scale-in ends the sessions kept in its memory.",
		Cure:   poolCure,
		Limits: "Clients start a new session by themselves only if the refusal is a 404, and whatever the old one held is lost.",
		Settle: "Record for longer: if the first instance answers again, the cause is no-session-affinity.",
	},
	run: findRestarts,
}

func findRestarts(p *pass) {
	s := p.bySession()
	for i := range s.refusals {
		f := &s.refusals[i]
		if f.prior == none || f.next != none || f.ended || p.explained.has(f.request) || s.travel {
			continue
		}
		r, holder := p.requests[f.request], p.requests[f.prior]
		h := hit{kind: SessionLostOnRestart, actor: f.request, alternatives: []Kind{NoSessionAffinity}}
		switch old, slack := s.lives[holder.Instance], p.clockSlack(holder, r); {
		case f.inStore:
			continue
		case p.elsewhere(f) && old.to <= r.Start+slack:
			// An instance that was there all along may simply have been sent the wrong request.
			successor := s.lives[r.Instance].from+slack >= old.to
			outlived := s.lives[r.Instance].to.Sub(old.to) > justUsed
			h.warning = !p.watched(f) || f.idle >= justUsed // it may have been deleted, or have expired
			h.suspected = h.warning || s.mayShareStore(f) || !outlived && !successor || !f.relapse && f.idle.Seconds() < 1
			if s.mayShareStore(f) {
				h.alternatives = append(h.alternatives, StaleRead)
			}
		case r.Step != 0 && r.Instance == 0 && f.relapse:
			h.suspected = true
		default:
			continue
		}
		h.tell = func() story {
			told := story{"a session stopped working, and nobody had ended it", "No request of the session succeeds afterwards.", exhibitsAround(f)}
			if r.Instance != 0 {
				told.message = fmt.Sprintf("instance %s held the session and is gone; instance %s refuses it", holder.Instance, r.Instance)
				told.proof = "The first instance is not heard from again, and no request of the session succeeds afterwards."
			}
			if f.idle >= justUsed || s.mayShareStore(f) {
				told.proof += " A session that expired would look the same."
			}
			return told
		}
		p.add(h)
	}
}
