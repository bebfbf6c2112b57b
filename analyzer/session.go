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
	for _, r := range rulings {
		if r.Call == nil {
			if !slices.Contains(requests[r.Actor], string(r.Kind)) {
				requests[r.Actor] = append(requests[r.Actor], string(r.Kind))
			}
			continue
		}
		for _, e := range r.Explain().Exhibits {
			if e.Op == nil || e.Role == "" || calls[identity(e.Op)].Role == Guilty {
				continue
			}
			if e.Role == Guilty {
				e.Note += " (" + string(r.Kind) + ")"
			}
			calls[identity(e.Op)] = e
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
