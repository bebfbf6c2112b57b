package facts

import (
	"iter"
	"math"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// Ask is a request for a subject, which is a session or some state that the server had acknowledged.
type Ask struct {
	Request int32
	Subject trace.TraceID
	// Found and Missed are both false if the request failed in another way.
	Found, Missed bool
}

// Series is requests that asked for a few subjects one at a time, in an order drawn at random.
type Series struct {
	Asks []Ask
	// OfSessions says that the subjects are sessions.
	OfSessions bool
	// Alike holds the requests of the whole run that missed a subject of that sort.
	Alike []int32
}

// scriptedRuns yields the scripted requests of each run, in order.
func (f *Facts) scriptedRuns() iter.Seq[[]int32] {
	return func(yield func([]int32) bool) {
		var run []int32
		var end diag.Time
		for i, r := range f.Scripted() {
			if len(run) > 0 && r.Start.Sub(end) > policy.BetweenRuns {
				if !yield(run) {
					return
				}
				run = nil
			}
			run, end = append(run, i), max(end, r.End)
		}
		yield(run)
	}
}

// SeriesOf returns the series whose requests have a trait.
func (f *Facts) SeriesOf(trait index.Trait) []Series {
	var all []Series
	for run := range f.scriptedRuns() {
		last := map[trace.TraceID]int32{}
		for i, r := range f.Each(run) {
			if index.Has(r, trait) {
				last[r.Trace] = i
			}
		}
		// A series ends when none of its subjects is asked for again.
		var requests []int32
		open := map[trace.TraceID]bool{}
		for i, r := range f.Each(run) {
			if !index.Has(r, trait) {
				continue
			}
			requests, open[r.Trace] = append(requests, i), true
			if last[r.Trace] == i {
				delete(open, r.Trace)
			}
			if len(open) == 0 {
				all, requests = append(all, f.newSeries(requests, run)), nil
			}
		}
	}
	return all
}

func (f *Facts) newSeries(requests, run []int32) Series {
	s := Series{OfSessions: slices.ContainsFunc(requests, f.Refused)}
	subjects := map[trace.TraceID]bool{}
	for i, r := range f.Each(requests) {
		ask := Ask{Request: i, Subject: r.Trace, Found: r.Outcome == diag.OK, Missed: r.Unsatisfied()}
		if s.OfSessions {
			ask.Found, ask.Missed = Accepted(r), f.Refused(i)
		}
		s.Asks, subjects[r.Trace] = append(s.Asks, ask), true
	}
	for i, r := range f.Each(run) {
		missesState := r.Unsatisfied() && (subjects[r.Trace] || index.Has(r, index.ReadsBack|index.Repeated))
		if f.Suffered(i) && (s.OfSessions && f.Refused(i) || !s.OfSessions && missesState) {
			s.Alike = append(s.Alike, i)
		}
	}
	return s
}

// Crossover is two routes that recur in a series, each of which knows a subject that the other does not.
type Crossover struct {
	Routes int // how many there are in all
	// Found and Missed hold, for each of the two routes, a request that found
	// one subject and a later request that missed the other.
	Found, Missed [2]int32
	// Chance is that of so clean a split, if the subject made no difference.
	Chance float64
}

// cell is the asks for one subject on one route.
type cell struct {
	found, missed int
	first         int // place in the series
}

// Crossover looks for a number of routes, taken in turn, on each of which a
// subject is either always found or always missed.
//
//	route 1: A found, B missed, A found
//	route 2: B found, A missed, B found
func (s Series) Crossover() (Crossover, bool) {
	for n := 2; n <= policy.LongestRotation; n++ {
		routes, clean := s.split(n)
		if !clean {
			continue
		}
		c, crosses := s.cross(routes)
		if crosses {
			return c, true
		}
	}
	return Crossover{}, false
}

// split deals the asks out to n routes, and reports whether no subject is both found and missed on one.
func (s Series) split(n int) ([]map[trace.TraceID]*cell, bool) {
	routes := make([]map[trace.TraceID]*cell, n)
	for i := range routes {
		routes[i] = map[trace.TraceID]*cell{}
	}
	for turn, ask := range s.Asks {
		if !ask.Found && !ask.Missed {
			continue
		}
		c := entry(routes[turn%n], ask.Subject)
		if c.found+c.missed == 0 {
			c.first = turn
		}
		if ask.Found {
			c.found++
		} else {
			c.missed++
		}
		if c.found > 0 && c.missed > 0 || len(routes[turn%n]) > policy.Near {
			return nil, false
		}
	}
	return routes, true
}

func (s Series) cross(routes []map[trace.TraceID]*cell) (Crossover, bool) {
	c := Crossover{Routes: len(routes), Chance: 1}
	// A replica learns of writes in their order. One that has A and later lacks B
	// shows that B is the newer, so no replica can also have B and later lack A.
	type pair struct{ found, missed trace.TraceID }
	shown := map[pair][2]int{}
	crosses := false
	for turn, ask := range s.Asks {
		route := routes[turn%len(routes)]
		for subject, known := range route {
			if ask.Missed && known.found > 0 && known.first < turn {
				shown[pair{subject, ask.Subject}] = [2]int{known.first, turn}
			}
		}
	}
	for p, one := range shown {
		other, both := shown[pair{p.missed, p.found}]
		// The earliest pair is taken, so that the order of the map does not matter.
		found := [2]int32{s.Asks[one[0]].Request, s.Asks[other[0]].Request}
		if both && (!crosses || slices.Compare(found[:], c.Found[:]) < 0) {
			crosses, c.Found, c.Missed = true, found, [2]int32{s.Asks[one[1]].Request, s.Asks[other[1]].Request}
		}
	}
	for _, route := range routes {
		var found, missed int
		for _, cell := range route {
			found, missed = found+cell.found, missed+cell.missed
		}
		if found > 0 && missed > 0 {
			splits := math.Exp2(float64(len(route))) - 2 // of the subjects into known and unknown ones
			c.Chance *= min(1, splits*stats.Excess(stats.Tally{Count: missed, Total: missed}, stats.Tally{Total: found}))
		}
	}
	return c, crosses
}

// CatchUp is a series in which subjects were missed at first, and then no more.
type CatchUp struct {
	// Young counts the misses of each subject from its first ask to its last miss.
	// Old counts, for the same times, the asks for the subjects that were never missed.
	// Late counts the asks for the former, after the last miss of all.
	Young, Old, Late stats.Tally
	// Missed is the last miss, and Found the last request that found its subject.
	Missed, Found int32
	// Relapses says that a subject was found and then missed.
	Relapses bool
}

// CatchUp reports whether each subject of a series was found many times over after the last miss.
func (s Series) CatchUp() (CatchUp, bool) {
	lastMiss, final := map[trace.TraceID]int{}, -1
	for turn, ask := range s.Asks {
		if ask.Missed {
			lastMiss[ask.Subject], final = turn, turn
		}
	}
	if final < 0 {
		return CatchUp{}, false
	}
	c := CatchUp{Missed: s.Asks[final].Request}
	late, young := map[trace.TraceID]int{}, map[trace.TraceID]bool{}
	for turn, ask := range s.Asks {
		until, misses := lastMiss[ask.Subject]
		if ask.Subject == s.Asks[final].Subject {
			c.Found = ask.Request
		}
		switch {
		case !ask.Found && !ask.Missed:
		case turn > final:
			late[ask.Subject]++
			if misses {
				c.Late.Add(false)
			}
		case misses && turn <= until:
			c.Young.Add(ask.Missed)
			young[ask.Subject] = true
			if turn == until {
				delete(young, ask.Subject)
			}
			c.Relapses = c.Relapses || ask.Found
		case !misses && len(young) > 0:
			c.Old.Add(false)
		}
	}
	return c, !slices.ContainsFunc(s.Asks, func(ask Ask) bool { return late[ask.Subject] < policy.Many })
}
