package facts

import (
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// Lasting returns what stays true of the stores once the calls that showed it are
// gone: which wrappers lead to one store, and which stores have seen a race. It is
// for the census of a later part of the history. Wanted says which instances still matter.
func (s *Stores) Lasting(wanted func(diag.Instance) bool) (exchanges []diag.Exchange, keys []diag.KeyCounts) {
	model := func(w index.Wrapper) diag.Wrapper {
		return diag.Wrapper{Instance: w.Instance, Store: w.Store}
	}
	firsts := map[index.Wrapper]index.Wrapper{} // of each store, the first wrapper that is wanted
	visit := func(w index.Wrapper) {
		store := s.wrappers.find(w)
		first, seen := firsts[store]
		switch {
		case !wanted(w.Instance):
		case !seen:
			firsts[store] = w
		case first != w:
			exchanges = append(exchanges, diag.Exchange{Writer: model(first), Reader: model(w)})
		}
	}
	roots := map[index.Wrapper]bool{}
	for w := range s.summaries {
		roots[w] = true
	}
	for w := range s.wrappers.parent {
		roots[s.wrappers.find(w)] = true
		visit(w)
	}
	for w := range roots {
		visit(w)
	}
	for store, first := range firsts {
		if valueAt(s.summaries, store).HasRace() {
			keys = append(keys, diag.KeyCounts{Wrapper: model(first), ForeignReloads: 1})
		}
	}
	return exchanges, keys
}

// Lasting returns the least delay that was seen from each instance to each
// other, for the census of a later part of the history.
func (c *Clocks) Lasting(wanted func(diag.Instance) bool) (delays []diag.Delay) {
	for d, b := range c.proven {
		if wanted(d.from) && wanted(d.to) {
			least := b.upTo[len(b.upTo)-1]
			delays = append(delays, diag.Delay{Writer: d.from, Reader: d.to, Seq: uint64(least.position), Took: time.Duration(least.delay)})
		}
	}
	return delays
}

// Refutes reports whether the clocks have been stepped or have drifted, so that a delay no longer bounds them.
func (c *Clocks) Refutes(d diag.Delay) bool { return c.unsteady[direction{d.Writer, d.Reader}] }
