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
	included  [][]time.Duration // the latencies of the groups that it includes
	counted   []diag.Latency    // the latencies of a census
	failures  map[Failure]int   // the keys have no count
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
	g.countFailure(Failure{Outcome: outcome, Status: int(r.Status)}, 1)
}

func (g *group) countFailure(failure Failure, n int) {
	if g.failures == nil {
		g.failures = map[Failure]int{}
	}
	g.failures[failure] += n
}

// include adds the requests of a group that includes no other.
func (g *group) include(part *group) {
	g.total += part.total
	g.Unknown += part.Unknown
	g.Dropped += part.Dropped
	g.Misrouted += part.Misrouted
	g.SessionNotFound += part.SessionNotFound
	g.ToolErrors += part.ToolErrors
	g.Errors += part.Errors
	g.included = append(g.included, part.latencies)
	for failure, n := range part.failures {
		g.countFailure(failure, n)
	}
}

func (g *group) stats(name string) Stats {
	s := g.Stats
	s.Name, s.Failed = name, NewRate(s.Dropped+s.Misrouted+s.SessionNotFound+s.Errors+s.ToolErrors, g.total-s.Unknown)
	percentiles := g.percentiles(50, 95)
	s.P50, s.P95 = percentiles[0], percentiles[1]
	for failure, n := range g.failures {
		s.Failures = append(s.Failures, Failure{failure.Outcome, failure.Status, n})
	}
	slices.SortFunc(s.Failures, func(a, b Failure) int {
		return cmp.Or(b.Count-a.Count, a.Status-b.Status, cmp.Compare(a.Outcome, b.Outcome))
	})
	s.Failures = s.Failures[:min(len(s.Failures), maxGroups)]
	return s
}

func (g *group) percentiles(percents ...int) []time.Duration {
	lists := append(slices.Clip(g.included), g.latencies)
	if len(g.counted) == 0 {
		return stats.Percentiles(lists, percents...)
	}
	counts := map[time.Duration]int{}
	for _, latency := range g.counted {
		counts[latency.Took] += latency.Count
	}
	for _, took := range slices.Concat(lists...) {
		counts[took]++
	}
	return stats.CountedPercentiles(counts, percents...)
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

// addStats counts each request in the group of its class, and adds those groups up.
func addStats(f *facts.Facts, report *Report) {
	byClass := make([]*group, f.ClassLimit()) // nil for a probe's controls
	for number, class := range f.Classes() {
		report.Summary.Requests += class.Count
		if !index.Has(class.Sample, index.Control) {
			byClass[number] = &group{latencies: make([]time.Duration, 0, class.Count)}
		}
	}
	instances := map[diag.Instance]bool{}
	var recent [64]diag.Instance // spares most requests the map
	start, end := diag.Time(math.MaxInt64), diag.Time(math.MinInt64)
	for i, r := range f.All() {
		slot := &recent[r.Instance%diag.Instance(len(recent))]
		if *slot != r.Instance && r.Instance != 0 {
			instances[r.Instance], *slot = true, r.Instance
		}
		g := byClass[f.ClassOf(i)]
		if g == nil || r.Is(diag.Copy) && f.Counted(i) != i {
			continue
		}
		g.add(f, i, r)
		if timed(r) {
			start, end = min(start, r.Start), max(end, r.End)
		}
	}
	overall, methods, experiments := group{}, groups{}, groups{}
	for number, class := range f.Classes() {
		g := byClass[number]
		if g == nil {
			continue
		}
		overall.include(g)
		methods.named(class.Sample.Label()).include(g)
		if class.Sample.Step != 0 {
			experiments.named(class.Sample.Step.String()).include(g)
		}
	}
	for _, c := range f.History.Census.Cohorts {
		report.Summary.Requests += c.Count
		overall.total += c.Count
		methods.named(c.Like.Label()).total += c.Count
		instances[c.Like.Instance] = true
	}
	overall.counted = f.History.Census.Latencies
	for _, latency := range overall.counted {
		g := methods.named(latency.Label)
		g.counted = append(g.counted, latency)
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
		if r.Start < start || r.Start > end || r.Is(diag.Transcript) || index.Has(r, index.Control) || r.Is(diag.Copy) && f.Counted(i) != i {
			continue
		}
		period := &list[(r.Start-start)/width]
		period.Requests++
		if facts.Failed(r) && f.Suffered(i) {
			period.Failed++
		}
	}
	for _, a := range f.History.Census.Arrivals {
		if start <= a.From && a.From <= end {
			list[(a.From-start)/width].Requests += a.Count
		}
	}
	return list
}
