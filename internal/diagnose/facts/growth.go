package facts

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// Growth is a key whose value keeps growing.
type Growth struct {
	First, Last index.Call
	// Saves counts the requests that saved it, and Grew those that left it larger.
	Saves, Grew int
}

// Steady reports whether the share of saves that grew the value is high enough beyond chance.
func (g Growth) Steady() bool {
	return stats.NewRate(g.Grew, g.Saves-1).Low > policy.GrowingShare
}

// findGrowth looks at each request's last save, since a value may swell and shrink within one.
func (s *scan) findGrowth() {
	writes := s.reg.Writes
	if len(writes) == 0 {
		return
	}
	past := s.earlierOn(&s.reg.Calls[writes[0]])
	g := Growth{Saves: past.Saves, Grew: past.Grew}
	if g.Saves+len(writes) < policy.GrowingSaves {
		return
	}
	for n, i := range writes {
		w := &s.reg.Calls[i]
		if w.Is(diag.Failed) || w.Size < 0 || n+1 < len(writes) && s.reg.Calls[writes[n+1]].Wrote == i {
			continue
		}
		if g.First.Op == nil {
			g.First = w.Call
		} else if w.Size > g.Last.Size {
			g.Grew++
		}
		g.Last, g.Saves = w.Call, g.Saves+1
		if float64(g.Grew+len(writes)-n) < policy.GrowingShare*float64(g.Saves-1+len(writes)-n) {
			return // even if all the other saves grew it
		}
	}
	if g.First.Op != nil && g.Saves >= policy.GrowingSaves && float64(g.Grew) >= policy.GrowingShare*float64(g.Saves-1) &&
		g.Last.Size-g.First.Size >= max(policy.GrowingBytes, g.First.Size/2) {
		s.Growths = append(s.Growths, g)
	}
}
