package analyzer

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/diag"
)

const poolCure = "Run the server stateless (go-sdk: Stateless; mcp-go: WithStateLess; TypeScript: no sessionIdGenerator; FastMCP: stateless_http), " +
	"or keep sessions in a store that every instance shares."

var noSessionAffinity = check{
	Explanation: Explanation{
		Kind: NoSessionAffinity, IsCause: true,
		Title: "Sessions live in one instance, and requests reach the others",
		Meaning: "A session is known to one instance and unknown to another, or works again after a refusal, and no store evidence " +
			"explains it. Each instance or worker process keeps its own sessions, so every health check stays green.",
		Cure:   poolCure,
		Limits: "Hashing on Mcp-Session-Id does not help, because initialize carries no id yet. Routing by client address or cookie does, until an instance restarts.",
		Settle: "Have each instance send X-Mcp-Diag-Instance or export spans (httpmw.NewHandler does both), and record the session store, if there is one.",
	},
	run: findNoAffinity,
}

func findNoAffinity(p *pass) {
	s := p.bySession()
	// By turns is a balancer. Only ever at the start is a store that catches up.
	byTurns, relapsed, recovered := false, false, map[diag.ID]bool{}
	for _, f := range s.refusals {
		if r := p.requests[f.request]; f.next != none && !f.ended && !f.inStore {
			byTurns = byTurns || f.returns > 1 && !r.Is(diag.GuessedSession)
			relapsed, recovered[r.Session] = relapsed || f.relapse, true
		}
	}
	lagging := !relapsed && len(recovered) >= 3 && !s.split
	for i := range s.refusals {
		f := &s.refusals[i]
		r, holder := p.requests[f.request], p.holder(f)
		if holder == nil || f.ended || p.explained.has(f.request) {
			continue
		}
		h := hit{kind: NoSessionAffinity, actor: f.request, alternatives: []Kind{StaleRead}, clarity: one(f.prior != none) + 2*one(f.next != none) + one(f.missed && f.relapse)}
		again := p.revived(f) || f.next != none && p.watched(f)
		alone := p.elsewhere(f) && !s.travel && !f.inStore
		switch {
		case alone && (s.split || again):
		case again && (f.inStore || lagging):
			p.addLaggingLookup(f)
			continue
		case f.inStore:
			continue
		case r.Instance == 0 && byTurns && f.idle < justUsed:
		case again:
			h.suspected = true
		case alone && s.lives[holder.Instance].to > r.Start-p.clockSlack(holder, r) && s.lives[holder.Instance].to > holder.Start:
			h.suspected = !p.watched(f) || f.idle >= justUsed
			h.warning, h.alternatives = h.suspected, nil
		default:
			continue
		}
		if h.suspected = h.suspected || r.Is(diag.GuessedSession); s.mayShareStore(f) {
			h.suspected, h.alternatives = true, []Kind{StaleRead}
		}
		h.tell = func() story {
			told := story{"a session was refused and then worked again", "The same session id is accepted and refused by turns, and no store call explains it.", exhibitsAround(f)}
			if p.elsewhere(f) {
				told.message = fmt.Sprintf("a session known to instance %s was refused by instance %s", holder.Instance, r.Instance)
				told.proof = "The instance that knew the session was still serving, the session was not deleted, and no store call explains the refusal."
			}
			switch {
			case s.mayShareStore(f):
				told.proof = "The second instance's store did not have the session. A store of its own and a shared one that lags look the same here."
			case f.missed:
				told.proof = "One instance's store lacks a session that another's has before and after, and no value ever passes between them."
			}
			return told
		}
		p.add(h)
	}
}

// addLaggingLookup blames the store for a session that was unknown at first and known later.
func (p *pass) addLaggingLookup(f *refusal) {
	h := hit{kind: StaleRead, suspected: true, actor: f.request, alternatives: []Kind{FailedRead}, tell: func() story {
		return story{"a session was refused and then worked again", "The store did not have the session at first, and had it later.", exhibitsAround(f)}
	}}
	if !f.inStore {
		h.alternatives = []Kind{NoSessionAffinity}
	}
	p.add(h)
}
