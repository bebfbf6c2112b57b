package live

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// past stands for the calls on one slot that a trail has dropped.
type past struct {
	diag.Slot
	diag.Past
}

// pastOf returns the past of a slot, which it makes if there is room, or nil.
func (t *trail) pastOf(slot diag.Slot) *past {
	i := slices.IndexFunc(t.pasts, func(p past) bool { return p.Slot == slot })
	switch {
	case i >= 0:
		return &t.pasts[i]
	case t.id == 0 || len(t.pasts) == maxFields:
		return nil
	}
	t.pasts = append(t.pasts, past{Slot: slot})
	return &t.pasts[len(t.pasts)-1]
}

func (c *call) slot() diag.Slot { return diag.Slot{Key: c.Key, Field: c.Field, Store: c.Store} }

// countSaves adds the saves among some calls, which are in order, to a trail's pasts. A sign of -1 takes them off.
func (t *trail) countSaves(calls []*call, sign int) {
	for i := range t.pasts {
		p := &t.pasts[i]
		var next *call // the write that follows
		size := diag.NoSize
		for _, c := range slices.Backward(calls) {
			if !c.Mutates() || c.slot() != p.Slot {
				continue
			}
			superseded := next != nil && next.Parent == c.Parent && c.Parent.IsValid()
			if !c.Is(diag.Failed) && c.Size >= 0 && !superseded {
				p.Saves, p.Grew, size = p.Saves+sign, p.Grew+sign*verdict.Points(size > c.Size), c.Size
			}
			next = c
		}
	}
}

// rememberRecurring keeps later windows from confirming what only a key without recurring values can prove.
func (m *Monitor) rememberRecurring(w *window) {
	for _, slot := range w.facts.Recurring {
		p := m.memory.trail(slot.Key).pastOf(slot)
		if p != nil {
			p.Recurs = true
		}
	}
}
