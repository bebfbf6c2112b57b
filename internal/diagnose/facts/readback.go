package facts

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// Readbacks is how one call of a run fared, where it relied on state that earlier calls had left.
type Readbacks struct {
	// Misses holds the requests that did not get that state.
	Misses []int32
	// Alone, Interleaved and Overlapping count the misses by what other clients
	// did meanwhile: nothing, took turns with it, or ran at the same time.
	Alone, Interleaved, Overlapping stats.Tally
	// Rechecked counts the misses when a call that had missed was repeated after a pause.
	Rechecked stats.Tally
	// Rested counts the misses of the lone clients that had paused before the call. Alone includes them.
	Rested stats.Tally
	// Works says that the call got its state at least once.
	Works bool
}

// OnlyOverlapping reports whether, beyond chance, the misses keep to clients that ran at the same time.
func (r *Readbacks) OnlyOverlapping() bool {
	return r.Alone.Count+r.Interleaved.Count == 0 && stats.Excess(r.Overlapping, r.Alone) < policy.Chance
}

// StaysMissing reports whether state that was missed was never found again, though it was asked for many times.
func (r *Readbacks) StaysMissing() bool {
	return r.Rechecked.Total >= policy.Many && r.Rechecked.Count == r.Rechecked.Total
}

// NeedsRest reports whether the call gets its state when its client pauses between steps, and mostly not otherwise.
func (r *Readbacks) NeedsRest() bool {
	return r.Rested.Total > 0 && r.Rested.Count == 0 && float64(r.Alone.Count) > policy.MostShare*float64(r.Alone.Total)
}

// TurnsUp reports whether state that was missed was found later.
func (r *Readbacks) TurnsUp() bool { return r.Rechecked.Count < r.Rechecked.Total }

// Readbacks returns the calls that missed their state, for each run.
func (f *Facts) Readbacks() []*Readbacks {
	type call struct{ method, tool string }
	var missing []*Readbacks
	for run := range f.scriptedRuns() {
		calls, lastEnd := map[call]*Readbacks{}, map[trace.TraceID]diag.Time{}
		for i, r := range f.Each(run) {
			previous, follows := lastEnd[r.Trace]
			lastEnd[r.Trace] = r.End
			missed := r.Unsatisfied()
			if !index.Has(r, index.ReadsBack|index.Repeated) || !missed && r.Outcome != diag.OK {
				continue
			}
			c := entry(calls, call{r.Method, r.Tool})
			c.Works = c.Works || !missed
			switch {
			case index.Has(r, index.Rechecks):
				c.Rechecked.Add(missed)
			case index.Has(r, index.Repeated):
				continue
			case index.Has(r, index.AmongClients):
				c.Overlapping.Add(missed)
			case index.Has(r, index.BetweenClients):
				c.Interleaved.Add(missed)
			default:
				c.Alone.Add(missed)
				if follows && r.Start.Sub(previous) >= policy.Pause {
					c.Rested.Add(missed)
				}
			}
			if missed {
				c.Misses = append(c.Misses, i)
			}
			if missed && len(c.Misses) == 1 {
				missing = append(missing, c)
			}
		}
	}
	return missing
}
