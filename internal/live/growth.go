package live

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Growth is judged on all the saves of a key, so the next save may undo it. A trail therefore keeps the latest ruling.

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
	due := !t.grown && t.newest > m.judged && (t.newest <= m.stages.due || g.Steady())
	t.grown = t.grown || due
	return due
}
