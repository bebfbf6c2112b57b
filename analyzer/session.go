package analyzer

import (
	"slices"
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Timeline returns every request and store call of one session, given its pseudonym, in order
// of time. It marks none of them. [Analyze] with [WithSession] gives the timeline with its marks.
func Timeline(h *diag.History, session diag.ID) []Lane {
	return timeline(index.New(h), session, nil)
}

// participant tells which rulings one session has a part in.
type participant struct {
	index   *index.Index
	session diag.ID
	keys    map[diag.ID]bool // those that its requests used
}

func newParticipant(x *index.Index, session diag.ID) *participant {
	p := &participant{x, session, map[diag.ID]bool{}}
	for c := range x.Calls() {
		if p.sent(c.Actor) {
			p.keys[c.Key] = true
		}
	}
	return p
}

func (p *participant) sent(actor int32) bool {
	r := p.index.Request(actor)
	return r != nil && r.Session == p.session
}

// hasPartIn reports whether the session showed a ruling, suffered from it, or made a call that it marks.
func (p *participant) hasPartIn(r *verdict.Ruling) bool {
	switch {
	case p.sent(r.Actor) || slices.ContainsFunc(r.Victims, p.sent) || r.Other.Op != nil && p.sent(r.Other.Actor):
		return true
	case r.Call == nil:
		return false
	case r.Call.Key == p.session:
		return true
	}
	return p.keys[r.Call.Key] && slices.ContainsFunc(r.Keep().Explain().Exhibits, func(e verdict.Exhibit) bool { return e.Role != "" && p.sent(e.Actor) })
}

// identity is a call without the time that a story may have moved it to.
func identity(op *diag.Op) diag.Op {
	id := *op
	if id.Is(diag.Untimed) {
		id.Start = 0
	}
	return id
}

// timeline marks what each of the session's rulings points at.
func timeline(x *index.Index, session diag.ID, rulings []*verdict.Ruling) []Lane {
	calls, requests := map[diag.Op]verdict.Exhibit{}, map[int32][]string{}
	mark := func(request int32, kind Kind) {
		if !slices.Contains(requests[request], string(kind)) {
			requests[request] = append(requests[request], string(kind))
		}
	}
	for _, r := range rulings {
		if r.Call == nil {
			mark(r.Actor, r.Kind)
			for _, victim := range r.Victims {
				mark(victim, r.Kind)
			}
			continue
		}
		// A guilty call of another session is not in this timeline, so the requests that it harmed bear the mark.
		actor := x.Request(r.Actor)
		elsewhere := r.Call.Key != session && (actor == nil || actor.Session != session)
		for _, e := range r.Explain().Exhibits {
			if e.Op == nil || e.Role == "" {
				continue
			}
			if elsewhere && e.Role != Guilty {
				mark(e.Actor, r.Kind)
			}
			if calls[identity(e.Op)].Role != Guilty {
				e.Note += " (" + string(r.Kind) + ")"
				calls[identity(e.Op)] = e
			}
		}
	}
	exhibits := exhibitsOf(x, x.Sessions()[session], session)
	for i := range exhibits {
		e := &exhibits[i]
		if e.Op != nil {
			e.Role, e.Note = calls[identity(e.Op)].Role, calls[identity(e.Op)].Note
			continue
		}
		kinds := requests[e.Actor]
		if len(kinds) > 0 {
			slices.Sort(kinds)
			e.Role, e.Note = Guilty, "shows "+strings.Join(kinds, " and ")
		}
	}
	return lanes(x, exhibits)
}
