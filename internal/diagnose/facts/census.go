package facts

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// This file adds a history's census to the facts. Each function stands beside
// a pass over the spans, and adds what that pass would have found in the rest.

// countCensus completes the index.
func (f *Facts) countCensus() {
	census := &f.History.Census
	for _, run := range census.Runs {
		f.Numbers.AddRun(run)
	}
	for _, c := range census.Cohorts {
		f.Totals[c.Like.Label()] += c.Count
		if c.Like.Tool != "" {
			f.ToolTotals[c.Like.Tool] += c.Count
		}
	}
	for _, e := range census.Exchanges {
		f.Stores.wrappers.join(index.WrapperOf(e.Writer.Instance, e.Writer.Store), index.WrapperOf(e.Reader.Instance, e.Reader.Store))
	}
	for _, d := range census.Delays {
		entry(f.Clocks.proven, direction{d.Writer, d.Reader}).add(int64(d.Seq), diag.Time(d.Took))
	}
}

// tallyCensusKeys completes a scan of the keys.
func (f *Facts) tallyCensusKeys() {
	f.StoreCalls += f.History.Census.Calls
	for _, k := range f.History.Census.Keys {
		entry(f.Stores.tallies, index.WrapperOf(k.Wrapper.Instance, k.Wrapper.Store)).add(&storeTally{
			written: k.Written, opaque: k.Opaque, Inherited: k.Inherited, looked: k.Looked,
			compared: k.Matched, matched: k.Matched, Deleted: k.Deleted, hits: k.Hits, foreignReloads: k.ForeignReloads,
		})
	}
}

// joinCensusPools joins the instances that served one session.
func (f *Facts) joinCensusPools() {
	for _, v := range f.History.Census.Visits {
		f.pools.join(v.First, v.Like.Instance)
	}
}

// censusCalls counts the requests that were due an answer.
func (f *Facts) censusCalls() (n int) {
	for _, c := range f.History.Census.Cohorts {
		if c.Like.Verb <= diag.POST && c.Like.Method != "subscriptions/listen" {
			n += c.Count
		}
	}
	return n
}

// addCensusSuccesses completes the rates of failure.
func (f *Facts) addCensusSuccesses() {
	for _, c := range f.History.Census.Cohorts {
		if c.Like.Outcome == 0 {
			continue
		}
		pool := entry(f.failures, f.Pool(c.Like.Instance))
		pool.Rejected.Total += c.Count
		pool.Challenged.Total += c.Count
		if c.Like.Method != "tools/call" {
			continue
		}
		if pool.Tools == nil {
			pool.Tools = map[string]*stats.Tally{}
		}
		entry(pool.Tools, c.Like.Tool).Total += c.Count
	}
}

// addCensusContrasts completes the contrast of lone and overlapping requests. Losing holds the methods that lost a response.
func (f *Facts) addCensusContrasts(losing map[string]bool) {
	for _, cohort := range f.History.Census.Cohorts {
		r := &cohort.Like
		if r.Outcome != diag.OK {
			continue
		}
		c, isCall := entry(f.overlap.contrasts, f.Pool(r.Instance)), r.ID != "" && r.Method != "initialize"
		side := &c.Alone
		if cohort.Overlapped {
			side = &c.Together
		} else if isCall {
			if c.Methods == nil {
				c.Methods = map[string]*stats.Tally{}
			}
			entry(c.Methods, r.Method).Total += cohort.Count
		}
		c.Answered = c.Answered || isCall
		if losing[r.Method] {
			side.Total += cohort.Count
		}
	}
}

// addCensus takes note of when the instances served, and which of them accepted the same sessions.
func (s *sessionFacts) addCensus(census *diag.Census) {
	s.arrivals = map[diag.Instance][]diag.Arrivals{}
	for _, a := range census.Arrivals {
		s.arrivals[a.Instance] = append(s.arrivals[a.Instance], a)
	}
	for _, v := range census.Visits {
		if Accepted(&v.Like) && v.Like.Verb != diag.GET {
			s.sharing.join(v.Home, v.Like.Instance)
		}
	}
}

func (s *sessionFacts) visitsAway(v *diag.Visit) bool {
	return v.Home != 0 && !s.sharing.same(v.Home, v.Like.Instance)
}

// summarizeCensus completes the pools that have refusals.
func (s *sessionFacts) summarizeCensus(f *Facts) {
	for _, v := range f.History.Census.Visits {
		pool := s.pools[f.Pool(v.Like.Instance)]
		switch {
		case pool == nil || v.Like.Method == "initialize":
		case !Accepted(&v.Like):
			pool.Deletes += v.Deletes
		case s.visitsAway(&v):
			pool.Away.Total += v.Count
		case v.Home != 0:
			pool.Home.Total += v.Count
		}
	}
}

// survivesInCensus reports whether a session of a pool began before a time, and was accepted after it.
func (f *Facts) survivesInCensus(pool diag.Instance, at diag.Time) bool {
	return slices.ContainsFunc(f.History.Census.Arrivals, func(a diag.Arrivals) bool {
		return a.From > at && a.Oldest != 0 && a.Oldest < at && f.Pool(a.Instance) == pool
	})
}

// service is when one instance began to serve each of its requests.
type service struct {
	starts      []diag.Time // in order
	arrivals    []diag.Arrivals
	count       int
	first, last diag.Time
}

func (s *sessionFacts) serviceOf(instance diag.Instance) service {
	v := service{starts: s.starts[instance], arrivals: s.arrivals[instance], count: len(s.starts[instance])}
	if v.count > 0 {
		v.first, v.last = v.starts[0], v.starts[v.count-1]
	}
	for _, a := range v.arrivals {
		if v.count == 0 {
			v.first, v.last = a.From, a.Until
		}
		v.count, v.first, v.last = v.count+a.Count, min(v.first, a.From), max(v.last, a.Until)
	}
	return v
}

// before counts the requests that began before a time. It takes the arrivals
// of a stretch that holds the time to be evenly spread.
func (v service) before(at diag.Time) int {
	n, _ := slices.BinarySearch(v.starts, at)
	for _, a := range v.arrivals {
		switch {
		case a.Until < at:
			n += a.Count
		case a.From < at:
			n += int(float64(a.Count) * float64(at-a.From) / float64(a.Until-a.From))
		}
	}
	return n
}
