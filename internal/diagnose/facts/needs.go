package facts

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// Need is something that the evidence must be able to show for a check to mean anything.
type Need uint8

// The needs.
const (
	Outcomes      Need = iota + 1 // how requests ended
	Bodies                        // which responses an exchange carried
	Refusals                      // requests that were turned away before a handler ran
	StoreCalls                    // any store call with its time
	StoreResults                  // whether store calls failed
	Values                        // reads that can be compared with writes
	AllSpans                      // nearly every span
	Overlaps                      // what happens when requests of one session overlap
	Callers                       // which request made each store call
	SharedKeys                    // one name for a key on all instances
	ClientTraffic                 // every request of a real client
	Probe                         // a probe's experiments
	LoadRun                       // requests at several concurrencies
	GetStream                     // a GET stream that was opened, closed and opened again
	Progress                      // when a slow call's progress arrived
	SharedID                      // two clients that used one id at the same time
	LongStream                    // a stream that was kept open
	LongSession                   // a session that was kept in use
)

// Lack says why the evidence does not meet a need.
type Lack struct {
	Reason string
	// Misleading says that the evidence looks fit for the purpose and is not.
	// Finding nothing in it does not make the system healthy.
	Misleading bool
}

// Lacks returns why a need is not met, if it is not.
func (f *Facts) Lacks(need Need) (Lack, bool) {
	lack, lacking := f.lacks[need]
	return lack, lacking
}

func (f *Facts) findLacks() {
	f.lacks = map[Need]Lack{}
	f.findRequestLacks()
	f.findStoreLacks()
	lost := 0.0
	for _, pool := range f.Coverage.pools {
		lost = max(lost, pool.lostShare())
	}
	if lost > policy.SampledShare {
		f.lacks[AllSpans] = Lack{fmt.Sprintf("%.0f%% of the spans were sampled out or lost", 100*lost), f.StoreCalls > 0}
	}
	if len(f.Levels) < 2 {
		f.lacks[LoadRun] = Lack{Reason: "only mcpdiag probe --concurrency shows it"}
	}
}

func (f *Facts) findRequestLacks() {
	var unseen stats.Tally // among the calls that are due an answer
	var judged, bodies, refusals, scripted bool
	for _, class := range f.Classes() {
		r := class.Sample
		if r.Verb <= diag.POST && r.Method != "subscriptions/listen" && !r.Is(diag.Transcript) {
			unseen.Total += class.Count
			if r.Outcome == 0 {
				unseen.Count += class.Count
			}
		}
		judged = judged || r.Outcome != 0
		bodies = bodies || r.Outcome != 0 && !r.Is(diag.Foreign)
		refusals = refusals || !r.Is(diag.HandlerOnly)
		scripted = scripted || index.Has(r, index.Scripted)
	}
	for _, c := range f.History.Census.Cohorts {
		judged, bodies, refusals = judged || c.Like.Outcome != 0, bodies || c.Like.Outcome != 0, true
	}
	unseen.Total += f.censusCalls()
	switch {
	case len(f.Totals) == 0:
		f.lacks[Outcomes] = Lack{Reason: "no request was recorded"}
	case !judged:
		f.lacks[Outcomes] = Lack{"the evidence does not show how any request ended", f.StoreCalls+f.HeaderCalls == 0}
	case policy.Widespread(unseen.Rate()):
		f.lacks[Outcomes] = Lack{fmt.Sprintf("the evidence does not show how %d of %d requests ended", unseen.Count, unseen.Total), true}
	case !refusals:
		f.lacks[Refusals] = Lack{"the spans begin only after a session is accepted, so they cannot show refusals", true}
	}
	if !bodies {
		f.lacks[Bodies] = Lack{Reason: "the evidence does not show which response each request got"}
	}
	if !scripted {
		f.lacks[Probe] = Lack{Reason: "only mcpdiag probe shows it"}
	}
}

func (f *Facts) findStoreLacks() {
	if f.StoreCalls == 0 {
		f.lacks[StoreCalls] = Lack{Reason: "no store call was recorded"}
		if f.HeaderCalls > 0 {
			f.lacks[StoreCalls] = Lack{Reason: "an X-Mcp-Diag header shows the store calls of only one request"}
		}
		f.lacks[Overlaps] = f.lacks[StoreCalls]
		for _, r := range f.Scripted() {
			if index.Has(r, index.Together) {
				delete(f.lacks, Overlaps)
			}
		}
		return
	}
	var garbled, unread, opaque bool
	for wrapper, store := range f.Stores.summaries {
		pattern := min(policy.Several, max(store.compared, 1))
		garbled = garbled || store.unmatched >= pattern && !f.Coverage.Sampled(wrapper.Instance)
		// However few the keys are, nothing is known if each was read back and none could be compared.
		opaque = opaque || store.written > 0 && store.hits > 0 && store.looked == 0 && store.opaque == store.written
		if store.written >= policy.Several && 2*store.looked < store.written {
			opaque = opaque || 2*store.opaque >= store.written
			unread = unread || store.looked == 0
		}
	}
	switch {
	case garbled:
		f.lacks[Values] = Lack{"reads return values that no recorded call wrote, so either the store reformats values or a writer is not recorded", true}
	case opaque:
		f.lacks[Values] = Lack{"most writes were recorded without their value, so reads cannot be compared with them", true}
	case unread && !f.anyStoreRead():
		f.lacks[Values] = Lack{"writes were recorded, but no reads of the same keys", true}
	case f.CallFlags&diag.Shifted != 0:
		f.lacks[Values] = Lack{"a replica's log is behind throughout, which is either lag or a difference between clocks; if the nodes share a clock, pass --skew 0", true}
	case f.isOneSideOfStore():
		f.lacks[Values] = Lack{"no client in the store's log both reads and writes a key, so the logs of a primary and its replicas may not all be there", true}
	}
	switch alone := f.Contextless - f.Rejoined; {
	case f.CallFlags&diag.Pooled != 0:
		f.lacks[Callers] = Lack{"the store's log does not show which request sent each command", true}
	case policy.Widespread(stats.NewRate(alone, f.StoreCalls)):
		f.lacks[Callers] = Lack{fmt.Sprintf("%d store calls were made without their request's context", alone), true}
	}
	if len(f.Numbers.Of) == 0 && f.CallFlags&index.FromStoreLog != 0 {
		f.lacks[StoreResults] = Lack{Reason: "the store's log does not show errors, evictions or replies"}
	}
	if f.CallFlags&diag.LocalKey != 0 && f.instancesWithLocalKeys() > 1 {
		f.lacks[SharedKeys] = Lack{"keys other than sessions cannot be compared across instances, because MCPDIAG_SECRET is not set", true}
	}
}

// isOneSideOfStore reports whether the evidence is only a log such as that of a
// primary whose reads go to a replica, or that of such a replica. Neither can show a fault.
func (f *Facts) isOneSideOfStore() bool {
	if len(f.Totals) > 0 || f.CallFlags&index.FromStoreLog == 0 || f.CallFlags&diag.FromReplica != 0 {
		return false
	}
	type use struct {
		key        diag.ID
		connection [8]byte
	}
	wrote := map[use]bool{}
	for _, op := range f.History.Ops.All() {
		wroteBefore, seen := wrote[use{op.Key, op.Parent}]
		if seen && wroteBefore != op.Mutates() {
			return false
		}
		wrote[use{op.Key, op.Parent}] = op.Mutates()
	}
	return true
}

func (f *Facts) anyStoreRead() bool {
	for _, store := range f.Stores.summaries {
		if store.looked > 0 {
			return true
		}
	}
	return false
}

func (f *Facts) instancesWithLocalKeys() int {
	instances, written := map[diag.Instance]bool{}, false
	for c := range f.Calls() {
		if c.Is(diag.LocalKey) {
			instances[c.Instance], written = true, written || c.Mutates()
		}
	}
	if !written {
		return 0 // reads alone cannot contradict each other
	}
	return len(instances)
}
