package live

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Growth is judged on all the saves of a key, so the next save may undo it. A
// trail therefore counts the saves that it drops, and keeps the latest ruling.

// countSaves adds the saves among some calls, which are in order, to a trail's counts. A sign of -1 takes them off.
func (t *trail) countSaves(calls []*call, sign int) {
	if t.saves == nil {
		return
	}
	for n := range *t.saves {
		s := &(*t.saves)[n]
		var next *call // the write that follows
		size := diag.NoSize
		for _, c := range slices.Backward(calls) {
			if !c.Mutates() || c.Field != s.Field || c.Store != s.Store {
				continue
			}
			superseded := next != nil && next.Parent == c.Parent && c.Parent.IsValid()
			if !c.Is(diag.Failed) && c.Size >= 0 && !superseded {
				s.Count, s.Grew, size = s.Count+sign, s.Grew+sign*verdict.Points(size > c.Size), c.Size
			}
			next = c
		}
	}
}

// willDrop makes room to count a call.
func (t *trail) willDrop(c *call) {
	if !c.Mutates() || t.id == 0 {
		return
	}
	if t.saves == nil {
		t.saves = new([]diag.Saves)
	}
	counted := slices.ContainsFunc(*t.saves, func(s diag.Saves) bool { return s.Field == c.Field && s.Store == c.Store })
	if !counted && len(*t.saves) < maxFields {
		*t.saves = append(*t.saves, diag.Saves{Field: c.Field, Store: c.Store})
	}
}

// reviewGrowth takes note of which keys of a window have grown, for the final report.
func (m *Monitor) reviewGrowth(w *window) {
	for _, t := range m.memory.active {
		if t.growing && !t.spare { // a spare remnant lacks the first save
			t.growing, m.book.growing = false, m.book.growing-1
		}
	}
	w.growths = make(map[*diag.Op]facts.Growth, len(w.facts.Growths))
	for _, g := range w.facts.Growths {
		t := m.memory.trail(g.Last.Key)
		m.book.growing += verdict.Points(!t.growing)
		t.growing, w.growths[g.Last.Op] = true, g
	}
}

// growthIsDue holds once for a key: when it has fallen idle, or grows too steadily for chance.
func (m *Monitor) growthIsDue(g facts.Growth) bool {
	t := m.memory.trail(g.Last.Key)
	due := !t.grown && (t.newest <= m.stages.due || g.Steady())
	t.grown = t.grown || due
	return due
}
