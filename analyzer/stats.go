package analyzer

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

const (
	// maxGroups keeps a report small when clients make up method names.
	maxGroups = 40
	periods   = 48
)

// group gathers the figures of some requests.
type group struct {
	Stats
	total      int
	latencies  []time.Duration
	start, end diag.Time
}

func (g *group) add(r *diag.Request, excused bool) {
	switch {
	case r.Outcome == 0:
		g.Unknown++
	case excused || r.Outcome == diag.OK:
	case r.Outcome == diag.Dropped:
		g.Dropped++
	case r.Outcome == diag.Misrouted:
		g.Misrouted++
	case r.Outcome == diag.SessionNotFound:
		g.SessionNotFound++
	default:
		g.Errors++
	}
	g.total++
	// A GET is a stream that lasts as long as the client likes.
	if !r.Is(diag.Transcript) && r.Verb != diag.GET && r.End > r.Start {
		g.extend(r.Start, r.End)
		g.latencies = append(g.latencies, r.End.Sub(r.Start))
	}
}

func (g *group) merge(other *group) {
	g.total, g.Unknown, g.Errors = g.total+other.total, g.Unknown+other.Unknown, g.Errors+other.Errors
	g.Dropped, g.Misrouted, g.SessionNotFound = g.Dropped+other.Dropped, g.Misrouted+other.Misrouted, g.SessionNotFound+other.SessionNotFound
	if len(other.latencies) > 0 {
		g.extend(other.start, other.end)
		g.latencies = append(g.latencies, other.latencies...)
	}
}

// extend widens the group's stretch of time. It comes before the latency is added.
func (g *group) extend(start, end diag.Time) {
	if len(g.latencies) == 0 {
		g.start = start
	}
	g.start, g.end = min(g.start, start), max(g.end, end)
}

func (g *group) stats(name string) Stats {
	s := g.Stats
	s.Name, s.Failed = name, NewRate(s.Dropped+s.Misrouted+s.SessionNotFound+s.Errors, g.total-s.Unknown)
	if n := len(g.latencies); n > 0 {
		s.P50, s.P95 = nth(g.latencies, (n-1)/2), nth(g.latencies, (n*95+99)/100-1)
	}
	return s
}

// nth returns what would be list[n] if list were sorted, and reorders it.
func nth(list []time.Duration, n int) time.Duration {
	for len(list) > 1 {
		pivot, i, j := list[rand.IntN(len(list))], 0, len(list)-1
		for i <= j {
			for list[i] < pivot {
				i++
			}
			for list[j] > pivot {
				j--
			}
			if i <= j {
				list[i], list[j] = list[j], list[i]
				i, j = i+1, j-1
			}
		}
		switch {
		case n <= j:
			list = list[:j+1]
		case n >= i:
			list, n = list[i:], n-i
		default:
			return pivot
		}
	}
	return list[0]
}

// groups is requests by name.
type groups map[string]*group

func (gs groups) add(name string, r *diag.Request, excused bool) {
	g := gs[name]
	if g == nil {
		g = new(group)
		gs[name] = g
	}
	g.add(r, excused)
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

func (p *pass) isHarmless(i int32) bool { return p.failed(i) && p.excused[i] == harmless }

func (p *pass) addStats(report *Report) {
	// The methods' latencies lie side by side in one array, which then serves for all of them.
	room := make([]time.Duration, len(p.requests))
	overall, methods, experiments := group{latencies: room[:0]}, groups{}, groups{}
	var inRoom []*group
	for method, n := range p.totals {
		methods[method], room = &group{latencies: room[:0:n]}, room[n:]
		inRoom = append(inRoom, methods[method])
	}
	instances := map[diag.Instance]bool{}
	var last diag.Instance
	for i, r := range p.all() {
		report.Summary.Requests++
		if r.Instance != last && r.Instance != 0 {
			instances[r.Instance], last = true, r.Instance
		}
		if r.Step.Control() {
			continue
		}
		excused := p.isHarmless(i)
		methods.add(r.Label(), r, excused)
		if r.Step != 0 {
			experiments.add(r.Step.String(), r, excused)
		}
	}
	report.Summary.Instances = len(instances)
	report.Methods, report.Experiments = methods.stats(), experiments.stats()
	for _, g := range inRoom {
		overall.merge(g)
	}
	report.Overall = overall.stats("all")
	report.Levels, report.OverTime = p.levels(), p.overTime(overall.start, overall.end)
}

func (p *pass) levels() []Level {
	type level struct {
		overall group
		methods groups
	}
	found := map[uint16]*level{}
	for i, r := range p.probed() {
		if r.Concurrency == 0 {
			continue
		}
		l := found[r.Concurrency]
		if l == nil {
			l = &level{methods: groups{}}
			found[r.Concurrency] = l
		}
		l.overall.add(r, p.isHarmless(i))
		l.methods.add(r.Label(), r, p.isHarmless(i))
	}
	var levels []Level
	for _, concurrency := range slices.Sorted(maps.Keys(found)) {
		l := found[concurrency]
		rate := float64(l.overall.total) / max(l.overall.end.Sub(l.overall.start).Seconds(), 1e-6)
		levels = append(levels, Level{int(concurrency), math.Round(rate*10) / 10, l.overall.stats("all"), l.methods.stats()})
	}
	return levels
}

func (p *pass) overTime(start, end diag.Time) []Period {
	width := (end-start)/periods + 1
	if end <= start || width <= 0 {
		return nil
	}
	list := make([]Period, periods)
	for i := range list {
		list[i].Start = (start + diag.Time(i)*width).Std().UTC()
	}
	for i, r := range p.all() {
		if r.Start >= start && r.Start <= end && !r.Is(diag.Transcript) && !r.Step.Control() {
			period := &list[(r.Start-start)/width]
			period.Requests++
			period.Failed += one(r.Failed() && !p.isHarmless(i))
		}
	}
	return list
}
