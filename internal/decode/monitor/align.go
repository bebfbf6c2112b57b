package monitor

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

// ahead bounds how far the times of a node's calls are later than the truth.
type ahead struct{ least, most diag.Time }

func (a ahead) middle() diag.Time { return a.least + (a.most-a.least)/2 }

// alignStore moves a store's calls nearer to the probe's clock, and leaves each
// with the requests that can have made it. A probe that is far from the store
// measures its clocks less closely than two requests lie apart.
func alignStore(h *diag.History, primary diag.Instance, calls []*watchedCall) {
	var primaryError, replicaError diag.Time
	replicas := map[diag.Instance]bool{}
	for _, r := range h.Readings.All() {
		if r.Node == primary {
			primaryError = diag.Time(r.ClockError)
		} else if r.IsReplica && r.Logged {
			replicaError, replicas[r.Node] = max(replicaError, diag.Time(r.ClockError)), true
		}
	}
	replicaError = max(replicaError, primaryError) // the replay may have moved a replica's calls to the primary's clock
	onPrimary := slices.DeleteFunc(slices.Clone(calls), func(c *watchedCall) bool { return c.Is(diag.FromReplica) })
	onReplica := slices.DeleteFunc(slices.Clone(calls), func(c *watchedCall) bool { return !c.Is(diag.FromReplica) })
	p, r := narrow(ahead{-primaryError, primaryError}, onPrimary), ahead{-replicaError, replicaError}
	if len(replicas) == 1 { // a call does not say which of several replicas served it
		r = narrow(r, onReplica)
	}
	for _, c := range onPrimary {
		c.requests = c.candidates(p)
		c.Start, c.End = c.Start-p.middle(), c.End-p.middle()
	}
	// A replica's read starts as early as it can have against the primary's calls, so that it never looks stale by mistake.
	for _, c := range onReplica {
		c.requests = c.candidates(r)
		c.Start -= p.middle()
		c.End = max(c.Start, c.End-r.middle())
	}
}

func (c *watchedCall) candidates(a ahead) timeline {
	return c.requests.during(c.End-a.most, c.End-a.least)
}

// narrow tightens the bounds by taking every call to have been made during a
// request. If that cannot hold for all of them, the bounds stay as they are.
func narrow(measured ahead, calls []*watchedCall) ahead {
	const rounds = 4 // tighter bounds leave fewer candidates, which tighten them again
	a := measured
	for range rounds {
		bounds := a
		for _, c := range calls {
			list := c.candidates(bounds)
			if len(list) > 0 && !c.Parent.IsValid() {
				a.least, a.most = max(a.least, c.End-list[len(list)-1].end), min(a.most, c.End-list[0].start)
			}
		}
		if a.least > a.most {
			return measured
		}
	}
	return a
}
