package verdict

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// copies holds back the rulings on what the history has more than once, so that each occurrence is filed once.
type copies struct {
	moments []index.Moment // in the order of their first ruling
	rulings map[index.Moment][]copyRuling
}

type copyRuling struct {
	*Ruling
	on diag.Instance // tells the copies apart
}

// hold reports whether it has taken the ruling.
func (c *copies) hold(f *facts.Facts, r *Ruling) bool {
	moment, on, copied := f.Copied(r.Actor, r.Call)
	if !copied {
		return false
	}
	if c.rulings == nil {
		c.rulings = map[index.Moment][]copyRuling{}
	}
	if c.rulings[moment] == nil {
		c.moments = append(c.moments, moment)
	}
	kept := r.Keep()
	kept.Victims = slices.Clone(r.Victims)
	for i, victim := range kept.Victims {
		kept.Victims[i] = f.Counted(victim)
	}
	// Its reasons are those of now, whatever its pattern has ruled on since.
	explain := kept.Explain
	kept.explainer = func(*Ruling) func() Explanation { return explain }
	c.rulings[moment] = append(c.rulings[moment], copyRuling{kept, on})
	return true
}

// release files the rulings on the copy that has the best evidence around it. Between equals it prefers the original.
func (c *copies) release(f *facts.Facts, file func(*Ruling)) {
	rank := func(r copyRuling) []int {
		return []int{int(r.Gravity), Points(r.Confirmed), Points(f.Counted(r.Actor) == r.Actor), int(r.on)}
	}
	for _, moment := range c.moments {
		best := slices.MaxFunc(c.rulings[moment], func(a, b copyRuling) int { return slices.Compare(rank(a), rank(b)) })
		for _, r := range c.rulings[moment] {
			if r.on == best.on {
				file(r.Ruling)
			}
		}
	}
}
