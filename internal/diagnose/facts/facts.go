// Package facts establishes what a history shows, before any check runs: which
// calls contradict each other, how far clocks differ, which spans are missing,
// which instances share a store, and how each session lived and ended.
//
// Facts name no cause. Each is scoped to the key, the store or the pool of
// instances that it concerns, so that unrelated traffic cannot change it.
package facts

import (
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Facts is all that checks may ask about. Nothing changes it once it is established.
type Facts struct {
	*index.Index
	Anomalies

	Clocks   *Clocks
	Coverage *Coverage
	Stores   *Stores
	Clients  Clients
	Sample   Sample
	// Refusals holds the requests whose session was refused, unless something innocent explains that.
	Refusals []Refusal
	// Signs holds what headers show about requests that have no timed calls.
	Signs []Sign
	// Levels holds the concurrencies of a load run, lowest first.
	Levels []Level
	// WatchedFailures holds the requests that failed while a probe watched the store, by their position.
	WatchedFailures []*WatchedFailure
	// Watch holds what that probe saw of the store as a whole.
	Watch Watch
	// Streams holds what a probe saw of the streams and sessions that it kept open.
	Streams Streams

	pools    groups[diag.Instance]
	troubled map[int32]bool // requests on which the store's calls show an anomaly
	excuses  map[int32]Excuse
	doubts   map[int32]Doubt
	sessions sessionFacts
	failures map[diag.Instance]*Failures
	overlap  overlapFacts
	lacks    map[Need]Lack
}

// Establish works out the facts. A skew that is not nil is the user's word on
// how far clocks may differ.
func Establish(x *index.Index, skew *time.Duration) *Facts {
	f := &Facts{Index: x, troubled: map[int32]bool{}, excuses: map[int32]Excuse{}, doubts: map[int32]Doubt{}}
	f.Clocks, f.Stores = newClocks(skew), newStores()
	f.countCensus()
	f.scanKeys(index.View{})
	f.findPools()
	f.findSample()
	f.Coverage = newCoverage(f)
	f.Clocks.settle(f.Coverage)

	// Calls that were compared on wrong clocks, or across stores, are compared anew.
	view := index.View{Ahead: f.Clocks.Ahead, Separate: f.Stores.separate()}
	if view.Ahead != nil || view.Separate != nil {
		f.scanKeys(view)
	}
	f.Stores.linkSites()
	f.findCircles()
	f.Stores.summarize(f)

	f.findTrouble()
	f.excuseFailures()
	f.followSessions()
	f.readHeaders()
	f.countFailures()
	f.contrastOverlap()
	f.measureLoad()
	f.findLacks()
	f.findSampleLacks()
	f.followStreams()
	f.followClients()
	f.readWatch()
	return f
}

// Pool names the group of instances that share sessions or a store with the given one.
func (f *Facts) Pool(instance diag.Instance) diag.Instance { return f.pools.find(instance) }

func (f *Facts) findPools() {
	for wrapper := range f.Stores.wrappers.parent {
		f.pools.join(wrapper.Instance, f.Stores.wrappers.find(wrapper).Instance)
	}
	for _, miss := range f.Misses {
		if miss.Write.Op != nil && len(f.Sufferers(miss.Read)) > 0 {
			f.pools.join(miss.Write.Instance, miss.Read.Instance)
		}
	}
	f.joinCensusPools()
	pools := map[diag.Instance]bool{}
	for instance := range f.Numbers.Of {
		pools[f.Pool(instance)] = true
	}
	if len(pools) == 1 && f.RequestFlags&^diag.NotMCP == 0 {
		return // sessions have nothing left to join
	}
	served := map[diag.ID]diag.Instance{}
	for _, r := range f.All() {
		if r.Session == 0 || r.Instance == 0 {
			continue
		}
		first, seen := served[r.Session]
		if !seen {
			served[r.Session] = r.Instance
		} else if first != r.Instance {
			f.pools.join(first, r.Instance)
		}
	}
}

// Troubled reports whether the store's calls show an anomaly or an error on a request.
func (f *Facts) Troubled(request int32) bool { return f.troubled[request] }

func (f *Facts) findTrouble() {
	mark := func(calls ...index.Call) {
		for _, c := range calls {
			for _, i := range f.Sufferers(c) {
				f.troubled[i] = true
			}
		}
	}
	for _, s := range f.StaleReads {
		mark(s.Read)
	}
	for _, m := range f.Misses {
		mark(m.Read)
	}
	for _, r := range f.ForeignReads {
		mark(r.Read, r.Source)
	}
	for _, fork := range f.Forks {
		mark(fork.Save, fork.Other)
	}
	for _, e := range f.StoreErrors {
		if !e.Call.Is(diag.Canceled) {
			mark(e.Call)
		}
	}
}

// Sufferers returns the failed requests that may have made a call: its own
// request, or for a call that names none, those that were in progress.
func (f *Facts) Sufferers(c index.Call) []int32 {
	if c.Op == nil {
		return nil
	}
	r := f.Like(c.Actor)
	switch {
	case r == nil:
		return slices.DeleteFunc(f.During(c.Op), func(i int32) bool { return !Failed(f.Like(i)) })
	case Failed(r):
		return []int32{c.Actor}
	}
	return nil
}

// Failed reports whether a client got an error, a tool's error or no answer.
func Failed(r *diag.Request) bool { return r.Failed() || r.Reason == diag.ToolError }

// slack is how far the clocks of two requests are taken to differ.
func (f *Facts) slack(a, b *diag.Request) diag.Time {
	if sameClock(a, b) {
		return 0
	}
	return f.Clocks.Usual
}

func sameClock(a, b *diag.Request) bool {
	const outside = diag.ClientView | diag.Transcript
	if a.Is(outside) || b.Is(outside) {
		return a.Is(outside) && b.Is(outside)
	}
	return a.Instance == b.Instance && a.Instance != 0
}

// gap returns the time from the end of a to the start of b, as well as the clocks are known.
func (f *Facts) gap(a, b *diag.Request) time.Duration {
	gap := b.Start.Sub(a.End)
	if sameClock(a, b) {
		return gap
	}
	return gap - f.Clocks.Ahead[b.Instance].Sub(f.Clocks.Ahead[a.Instance])
}

// surelyBefore reports whether a ended before b began. B may be nil.
func (f *Facts) surelyBefore(a, b *diag.Request) bool {
	switch {
	case b == nil:
		return false
	case sameClock(a, b):
		return a.End <= b.Start && (a.Instance != b.Instance || a.Seq <= b.Seq)
	}
	return f.gap(a, b) > time.Duration(f.Clocks.Most) && !f.sessions.farApart[direction{a.Instance, b.Instance}]
}

// within returns the up to [policy.Near] positions on each side of n in a list.
func within(list []int32, n int) []int32 {
	return list[max(0, n-policy.Near):min(len(list), n+policy.Near+1)]
}
