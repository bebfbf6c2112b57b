package analyzer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// maxWorkload keeps a report small when clients make up names.
const maxWorkload = 500

// Overlap says what else was in progress during a request.
type Overlap string

// The overlaps. A request that is not known to have overlapped another has none.
const (
	AcrossSessions Overlap = "across-sessions" // only requests of other sessions, or of none
	WithinSession  Overlap = "within-session"  // another request of its own session
)

// Work counts the requests that asked for the same thing in the same way.
type Work struct {
	Method     string  `json:"method"`
	Tool       string  `json:"tool,omitempty"`
	Experiment string  `json:"experiment,omitempty"`
	Overlap    Overlap `json:"overlap,omitempty"`
	Requests   int     `json:"requests"`
	// Lasted is the time from the start of the first request to the end of the last. Only experiments have it.
	Lasted time.Duration `json:"lasted_ns,omitempty"`
	// Showing counts the requests that show each kind.
	Showing map[Kind]int `json:"showing,omitempty"`
}

// WithWorkload fills in [Report.Workload], which tells whether a later run repeated the work that failed.
func WithWorkload() Option {
	return func(c *config) { c.workload = true }
}

// workload divides the requests into kinds of work. Those that show a finding come first.
func (all *tallies) workload() []Work {
	type key struct {
		method, tool string
		step         diag.Step
		overlap      Overlap
	}
	type timedWork struct {
		Work
		start, end diag.Time
	}
	groups := map[key]*timedWork{}
	count := func(r *diag.Request, overlap Overlap, n int) *Work {
		k := key{r.Label(), r.Tool, r.Step, overlap}
		w := groups[k]
		if w == nil {
			w = &timedWork{Work{Method: k.method, Tool: k.tool, Overlap: overlap, Showing: map[Kind]int{}}, r.Start, r.End}
			groups[k] = w
		}
		w.Requests += n
		if r.Step != 0 {
			w.start, w.end = min(w.start, r.Start), max(w.end, r.End)
			w.Experiment, w.Lasted = r.Step.String(), w.end.Sub(w.start)
		}
		return &w.Work
	}
	overlaps := overlapsOf(all.facts)
	for i, r := range all.facts.All() {
		count(r, overlaps.of(i), 1)
	}
	for _, c := range all.facts.History.Census.Cohorts {
		if c.Overlapped {
			count(&c.Like, WithinSession, c.Count)
		} else {
			count(&c.Like, "", c.Count)
		}
	}
	for k, t := range all.byKind {
		confirmed := all.byKind[tallyKey{k.kind, true}]
		for i := range t.requests.All() {
			counted := !k.confirmed && confirmed != nil && confirmed.requests.Has(i)
			r := all.facts.Request(i)
			if r != nil && !counted {
				count(r, overlaps.of(i), 0).Showing[k.kind]++
			}
		}
	}
	var list []Work
	for _, w := range groups {
		list = append(list, w.Work)
	}
	slices.SortFunc(list, func(a, b Work) int {
		return cmp.Or(len(b.Showing)-len(a.Showing), b.Requests-a.Requests, cmp.Compare(a.Method, b.Method),
			cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Experiment, b.Experiment), cmp.Compare(a.Overlap, b.Overlap))
	})
	return list[:min(len(list), maxWorkload)]
}

// overlaps holds the positions of the requests that have each overlap.
type overlaps struct{ across, within index.Set }

func (o *overlaps) of(request int32) Overlap {
	switch {
	case o.within.Has(request):
		return WithinSession
	case o.across.Has(request):
		return AcrossSessions
	}
	return ""
}

// overlapsOf finds the overlaps. A probe says how it sent a request. For any other request, the times tell.
func overlapsOf(f *facts.Facts) *overlaps {
	o := new(overlaps)
	byStart := make([]index.Ranked, 0, f.History.Requests.Len())
	for i, r := range f.All() {
		switch {
		case index.SentTogether(r):
			o.within.Add(i)
		case index.Has(r, index.AmongClients) || r.Concurrency > 1:
			o.across.Add(i)
		case r.Step == 0 && timed(r) && r.Method != "subscriptions/listen":
			byStart = append(byStart, index.Ranked{Rank: int64(r.Start), At: i})
		}
	}
	slices.SortFunc(byStart, func(a, b index.Ranked) int { return cmp.Compare(a.Rank, b.Rank) })
	// Only a request that is still open can overlap a later one, so few need to be remembered.
	var longest openRequest
	longestOf, sweepAt := map[diag.ID]openRequest{}, 0
	for _, next := range byStart {
		r := f.Request(next.At)
		longest = longest.meet(next.At, r, &o.across)
		if r.Session != 0 {
			longestOf[r.Session] = longestOf[r.Session].meet(next.At, r, &o.within)
		}
		if len(longestOf) > sweepAt {
			maps.DeleteFunc(longestOf, func(_ diag.ID, open openRequest) bool { return open.end <= r.Start })
			sweepAt = 2*len(longestOf) + 1024
		}
	}
	return o
}

// openRequest is the request that ends last among some that have begun. The zero value is none.
type openRequest struct {
	position int32
	end      diag.Time
}

// meet adds both requests to a set if they overlap, and returns the one that ends last.
func (open openRequest) meet(position int32, r *diag.Request, overlapping *index.Set) openRequest {
	if r.Start < open.end {
		overlapping.Add(open.position)
		overlapping.Add(position)
	}
	if r.End > open.end {
		return openRequest{position, r.End}
	}
	return open
}
