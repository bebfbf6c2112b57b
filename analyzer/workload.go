package analyzer

import (
	"cmp"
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
	workOf := make([]*Work, len(overlaps))
	for i, r := range all.facts.All() {
		workOf[i] = count(r, overlaps[i], 1)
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
			if int(i) < len(workOf) && workOf[i] != nil && !counted {
				workOf[i].Showing[k.kind]++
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

// overlapsOf returns the overlap of each request, by its position. A probe
// says how it sent a request. For any other request, the times tell.
func overlapsOf(f *facts.Facts) []Overlap {
	type call struct {
		position   int32
		session    diag.ID
		start, end diag.Time
	}
	var overlaps []Overlap
	var calls []call
	for i, r := range f.All() {
		for int(i) >= len(overlaps) {
			overlaps = append(overlaps, "")
		}
		switch {
		case index.Has(r, index.Together) || r.Concurrency > 1 && !index.Has(r, index.OwnSession):
			overlaps[i] = WithinSession
		case index.Has(r, index.AmongClients) || r.Concurrency > 1:
			overlaps[i] = AcrossSessions
		case r.Step == 0 && timed(r) && r.Method != "subscriptions/listen":
			calls = append(calls, call{i, r.Session, r.Start, r.End})
		}
	}
	slices.SortFunc(calls, func(a, b call) int { return cmp.Compare(a.start, b.start) })
	// meet marks a call and the earlier one that ends last, if they overlap. It returns the one that now ends last.
	meet := func(longest, c *call, overlap Overlap) *call {
		if longest != nil && c.start < longest.end {
			for _, i := range []int32{longest.position, c.position} {
				if overlaps[i] != WithinSession {
					overlaps[i] = overlap
				}
			}
		}
		if longest == nil || c.end > longest.end {
			return c
		}
		return longest
	}
	var longest *call
	longestOf := map[diag.ID]*call{}
	for i := range calls {
		c := &calls[i]
		longest = meet(longest, c, AcrossSessions)
		if c.session != 0 {
			longestOf[c.session] = meet(longestOf[c.session], c, WithinSession)
		}
	}
	return overlaps
}
