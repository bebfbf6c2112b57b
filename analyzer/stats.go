package analyzer

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

const (
	// maxGroups keeps a report small when clients make up names.
	maxGroups = 40
	periods   = 48
)

// group gathers the figures of some requests.
type group struct {
	Stats
	total     int
	latencies []time.Duration
	failures  map[Failure]int // the keys have no count
}

// timed reports whether a request's duration is a latency. A GET is a stream that lasts as long as the client likes.
func timed(r *diag.Request) bool {
	return !r.Is(diag.Transcript) && r.Verb != diag.GET && r.End > r.Start
}

func (g *group) add(f *facts.Facts, i int32, r *diag.Request) {
	switch {
	case r.Outcome == 0:
		g.Unknown++
	case facts.Failed(r) && f.Suffered(i):
		g.addFailure(f, i, r)
	}
	g.total++
	if timed(r) {
		g.latencies = append(g.latencies, r.End.Sub(r.Start))
	}
}

func (g *group) addFailure(f *facts.Facts, i int32, r *diag.Request) {
	outcome := r.Outcome.String()
	switch {
	case r.Outcome == diag.Dropped:
		g.Dropped++
	case r.Outcome == diag.Misrouted:
		g.Misrouted++
	case f.Refused(i):
		g.SessionNotFound++
		outcome = diag.SessionNotFound.String()
	case r.Reason == diag.ToolError:
		g.ToolErrors++
		outcome = r.Reason.String()
	case r.Reason == diag.NoResponse || r.Reason == diag.Unexpected:
		g.Errors++
		outcome = r.Reason.String()
	default:
		g.Errors++
	}
	if g.failures == nil {
		g.failures = map[Failure]int{}
	}
	g.failures[Failure{Outcome: outcome, Status: int(r.Status)}]++
}

func (g *group) stats(name string) Stats {
	s := g.Stats
	s.Name, s.Failed = name, NewRate(s.Dropped+s.Misrouted+s.SessionNotFound+s.Errors+s.ToolErrors, g.total-s.Unknown)
	s.P50, s.P95 = stats.Percentile(g.latencies, 50), stats.Percentile(g.latencies, 95)
	for failure, n := range g.failures {
		s.Failures = append(s.Failures, Failure{failure.Outcome, failure.Status, n})
	}
	slices.SortFunc(s.Failures, func(a, b Failure) int {
		return cmp.Or(b.Count-a.Count, a.Status-b.Status, cmp.Compare(a.Outcome, b.Outcome))
	})
	s.Failures = s.Failures[:min(len(s.Failures), maxGroups)]
	return s
}

// groups is requests by name.
type groups map[string]*group

func (gs groups) named(name string) *group {
	g := gs[name]
	if g == nil {
		g = new(group)
		gs[name] = g
	}
	return g
}

// stats lists the groups with the most failures first.
func (gs groups) stats() []Stats {
	var list []Stats
	for name, g := range gs {
		list = append(list, g.stats(name))
	}
	slices.SortFunc(list, func(a, b Stats) int {
		return cmp.Or(b.Failed.Count-a.Failed.Count, b.Failed.Total-a.Failed.Total, cmp.Compare(a.Name, b.Name))
	})
	return list[:min(len(list), maxGroups)]
}

func addStats(f *facts.Facts, report *Report) {
	methods, experiments := groups{}, groups{}
	for method, n := range f.Totals {
		methods[method] = &group{latencies: make([]time.Duration, 0, n)}
	}
	overall := group{latencies: make([]time.Duration, 0, f.History.Requests.Len())}
	instances := map[diag.Instance]bool{}
	var latest diag.Instance
	start, end := diag.Time(math.MaxInt64), diag.Time(math.MinInt64)
	for i, r := range f.All() {
		report.Summary.Requests++
		if r.Instance != latest && r.Instance != 0 {
			instances[r.Instance], latest = true, r.Instance
		}
		if index.Has(r, index.Control) {
			continue
		}
		overall.add(f, i, r)
		methods.named(r.Label()).add(f, i, r)
		if r.Step != 0 {
			experiments.named(r.Step.String()).add(f, i, r)
		}
		if timed(r) {
			start, end = min(start, r.Start), max(end, r.End)
		}
	}
	report.Summary.Instances = len(instances)
	report.Overall, report.Methods, report.Experiments = overall.stats("all"), methods.stats(), experiments.stats()
	report.Levels, report.OverTime = levels(f), overTime(f, start, end)
}

func overTime(f *facts.Facts, start, end diag.Time) []Period {
	width := (end-start)/periods + 1
	if end <= start || width <= 0 {
		return nil
	}
	list := make([]Period, periods)
	for i := range list {
		list[i].Start = (start + diag.Time(i)*width).Std().UTC()
	}
	for i, r := range f.All() {
		if r.Start < start || r.Start > end || r.Is(diag.Transcript) || index.Has(r, index.Control) {
			continue
		}
		period := &list[(r.Start-start)/width]
		period.Requests++
		if facts.Failed(r) && f.Suffered(i) {
			period.Failed++
		}
	}
	return list
}
