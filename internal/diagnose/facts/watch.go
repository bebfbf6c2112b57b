package facts

import (
	"cmp"
	"maps"
	"slices"
	"sort"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// Watch is what a probe saw of a store over its whole run. It is the zero value if none watched.
type Watch struct {
	On bool
	// Logged says that some node gave a log of its commands, and AllLogged that every node and replica did so to the end.
	Logged, AllLogged bool
	// UnwatchedReplica says that some primary has a replica which gave no log.
	UnwatchedReplica bool
	// RefusedNothing says that a primary was watched, and that every node counts refused writes and counted none.
	RefusedNothing bool

	missedState map[trace.TraceID][]int32 // the requests that did not get what earlier ones of their trace had left
}

// Consequences returns the failed requests that a watched read may account for: its own,
// and the later ones of the same run of a scenario that missed their state.
func (f *Facts) Consequences(read index.Call) []int32 {
	failed := slices.DeleteFunc(f.Sufferers(read), func(i int32) bool { return !f.Suffered(i) })
	if !read.Is(diag.Watched) || len(f.Watch.missedState) == 0 {
		return failed
	}
	readers := []int32{read.Actor}
	if f.Request(read.Actor) == nil {
		readers = f.During(read.Op)
	}
	for _, reader := range f.Each(readers) {
		for i, later := range f.Each(f.Watch.missedState[reader.Trace]) {
			if later.Start > reader.Start {
				failed = append(failed, i)
			}
		}
	}
	return failed
}

// WatchedFailure is what a store showed about a request that failed while a probe watched it.
type WatchedFailure struct {
	Request int32
	// Alone says that no other request of the session was open.
	Alone bool
	// Calls are the request's own if it was alone, and else all that its session made meanwhile.
	Calls []index.Call
	// Logged says that the store holds the session, and that its log went on until the request ended.
	Logged bool
	// Untouched says that the session's keys were not used on any node meanwhile.
	Untouched bool
	// Reloaded says that the log shows the reads with which the request took its reply.
	Reloaded bool
	// Replicas says that some node is a replica or has one.
	Replicas bool
	// Evicting says that some node evicted keys between the start of the session and the request.
	Evicting bool
	Writes   RefusedWrites
	// Outdated, Vanished and Overwritten are nil unless the log shows them.
	Outdated    *Outdated
	Vanished    *Vanished
	Overwritten *Overwritten
}

// Seen reports whether the log shows what the request did in the store.
func (w *WatchedFailure) Seen() bool { return w.Logged && len(w.Calls) > 0 }

// RefusedWrites is the signs that the store refused a write of the request. A
// store's log leaves such a write out, and its count of them is shared by all clients.
type RefusedWrites struct {
	// Counted says that every node's count is known for the time of the request.
	Counted bool
	// Rise is how far the counts went up, and Follows says that they do so with the failures, beyond chance.
	Rise    int64
	Follows bool
	// Missing says that the log shows fewer saves than a request makes when it is answered.
	Missing bool
}

// Watched returns what the store showed about a failed request, or nil if no probe watched it.
func (f *Facts) Watched(request int32) *WatchedFailure {
	n, found := slices.BinarySearchFunc(f.WatchedFailures, request, func(w *WatchedFailure, i int32) int { return cmp.Compare(w.Request, i) })
	if !found {
		return nil
	}
	return f.WatchedFailures[n]
}

// watch is the evidence of a watched store, sorted for look-up. Its lists of calls are in order of their end.
type watch struct {
	*Facts
	nodes     map[diag.Instance]readings
	byKey     map[diag.ID][]index.Call
	byRequest map[int32][]index.Call // of the requests that were alone
	keys      map[diag.ID][]diag.ID  // by session
	habits    habits
}

// readWatch establishes what a probe saw in the store. It needs the excuses, the refusals and the lacks.
func (f *Facts) readWatch() {
	if f.History.Readings.Len() == 0 {
		return
	}
	w := newWatch(f)
	w.summarize()
	w.learnHabits()
	for i, r := range f.Notable() {
		if f.Suffered(i) && index.Has(r, index.Scripted) && len(w.nodesAt(r)) > 0 {
			f.WatchedFailures = append(f.WatchedFailures, w.examine(i))
			if r.Unsatisfied() && index.Has(r, index.ReadsBack|index.Repeated) {
				f.Watch.missedState[r.Trace] = append(f.Watch.missedState[r.Trace], i)
			}
		}
	}
	slices.SortFunc(f.WatchedFailures, func(a, b *WatchedFailure) int { return cmp.Compare(a.Request, b.Request) })
	w.countRefusals()
	w.amendLacks()
}

func (w *watch) summarize() {
	all := Watch{On: true, AllLogged: true, RefusedNothing: true, missedState: map[trace.TraceID][]int32{}}
	hasPrimary := false
	for _, list := range w.nodes {
		first, last := list[0], list[len(list)-1]
		hasPrimary = hasPrimary || !first.IsReplica
		all.Logged = all.Logged || first.Logged
		all.AllLogged = all.AllLogged && last.Logged && last.UnwatchedReplicas == 0
		all.UnwatchedReplica = all.UnwatchedReplica || last.UnwatchedReplicas > 0
		all.RefusedNothing = all.RefusedNothing && first.CountsRefusals && last.Refused == first.Refused
	}
	all.AllLogged, all.RefusedNothing = all.AllLogged && hasPrimary, all.RefusedNothing && hasPrimary
	w.Watch = all
}

func newWatch(f *Facts) *watch {
	w := &watch{
		Facts: f, nodes: readingsByNode(f.History),
		byKey: map[diag.ID][]index.Call{}, byRequest: map[int32][]index.Call{}, keys: map[diag.ID][]diag.ID{},
	}
	var calls []index.Call
	for c := range f.Calls() {
		if c.Is(diag.Watched) {
			calls = append(calls, c)
		}
	}
	slices.SortFunc(calls, compareEnds)
	for _, c := range slices.CompactFunc(calls, func(a, b index.Call) bool { return *a.Op == *b.Op }) {
		w.byKey[c.Key] = append(w.byKey[c.Key], c)
		if !c.Is(diag.Pooled|diag.Inspection) && f.Request(c.Actor) != nil {
			w.byRequest[c.Actor] = append(w.byRequest[c.Actor], c)
		}
	}
	for _, owner := range f.History.WatchedKeys.All() {
		if w.byKey[owner.Key] != nil && !slices.Contains(w.keys[owner.Session], owner.Key) {
			w.keys[owner.Session] = append(w.keys[owner.Session], owner.Key)
		}
	}
	for _, keys := range w.keys {
		slices.Sort(keys)
	}
	return w
}

func compareEnds(a, b index.Call) int {
	return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Kind, b.Kind), slices.Compare(a.Span[:], b.Span[:]))
}

// endedBy returns how many of the calls had ended at a time.
func endedBy(calls []index.Call, t diag.Time) int {
	return sort.Search(len(calls), func(i int) bool { return calls[i].End > t })
}

func periodOf(r *diag.Request) period { return period{r.Start, r.End} }

// nodesAt returns the nodes whose watch had begun before a request, and had not ended, in a fixed order.
func (w *watch) nodesAt(r *diag.Request) []readings {
	var nodes []readings
	for _, node := range slices.Sorted(maps.Keys(w.nodes)) {
		if _, found := w.nodes[node].around(periodOf(r)); found {
			nodes = append(nodes, w.nodes[node])
		}
	}
	return nodes
}

// stateAfter returns the first reading of a node after a time, or else an empty one.
func (w *watch) stateAfter(node diag.Instance, t diag.Time) diag.NodeState {
	b, found := w.nodes[node].around(period{t, t})
	if !found {
		return diag.NodeState{}
	}
	return w.nodes[node][b.after].NodeState
}

func (w *watch) examine(i int32) *WatchedFailure {
	r := w.Request(i)
	failure := &WatchedFailure{Request: i, Calls: w.byRequest[i], Alone: true}
	if failure.Calls == nil {
		failure.Calls = w.sessionCalls(r)
		failure.Alone = failure.Calls == nil && !index.Has(r, index.Together) && r.Concurrency <= 1
	}
	life := periodOf(r)
	requests := w.Sessions()[r.Session]
	if len(requests) > 0 {
		life.from = w.Request(requests[0]).Start
	}
	for _, node := range w.nodesAt(r) {
		b, found := node.around(life)
		failure.Evicting = failure.Evicting || found && node[b.after].Evicted > node[b.before].Evicted
		first := node[0]
		failure.Replicas = failure.Replicas || first.IsReplica || first.Replicas > 0
	}
	failure.Vanished = w.vanishedKey(failure)
	var primary diag.NodeState
	switch keys := w.keys[r.Session]; {
	case len(failure.Calls) > 0:
		primary = w.stateAfter(failure.Calls[0].Instance, r.End)
	case len(keys) > 0:
		primary = w.stateAfter(w.byKey[keys[0]][0].Instance, r.End)
	}
	failure.Logged = primary.Logged
	failure.Untouched = failure.Logged && len(failure.Calls) == 0 && primary.UnwatchedReplicas == 0
	failure.Reloaded = failure.Logged && readsAfterWrite(failure.Calls) && (failure.Alone || primary.UnwatchedReplicas == 0)
	failure.Writes.Missing = failure.Logged && failure.Alone && !failure.Untouched && w.lacksSave(failure)
	failure.Outdated = w.findOutdated(failure)
	if !failure.Alone && !w.habits.savesUnread {
		failure.Overwritten = findOverwritten(failure.Calls)
	}
	return failure
}

// sessionCalls returns the calls on a session's keys during a request.
func (w *watch) sessionCalls(r *diag.Request) []index.Call {
	var found []index.Call
	for _, key := range w.keys[r.Session] {
		calls := w.byKey[key]
		for _, c := range calls[endedBy(calls, r.Start):endedBy(calls, max(r.Start, r.End))] {
			if !c.Is(diag.Inspection) {
				found = append(found, c)
			}
		}
	}
	slices.SortFunc(found, compareEnds)
	return found
}

func count(calls []index.Call, kind diag.OpKind) int {
	n := 0
	for _, c := range calls {
		if c.Kind == kind {
			n++
		}
	}
	return n
}

func readsAfterWrite(calls []index.Call) bool {
	first := slices.IndexFunc(calls, func(c index.Call) bool { return c.Kind == diag.Write })
	return first >= 0 && count(calls[first:], diag.Read) > 0
}

// savingPeriod is when the write that a failed request lacked would have been
// made. For a session that was refused and never saved, that is its initialize.
func (w *watch) savingPeriod(failure *WatchedFailure) period {
	r := w.Request(failure.Request)
	if w.Refused(failure.Request) && failure.Writes.Missing {
		r = w.Request(w.Sessions()[r.Session][0])
	}
	return periodOf(r)
}

// lacksSave reports whether a request made too few writes. One that was refused
// has nothing to save itself, and lacks a save if its session never had one.
func (w *watch) lacksSave(failure *WatchedFailure) bool {
	r := w.Request(failure.Request)
	if !w.Refused(failure.Request) {
		return count(failure.Calls, diag.Write) < w.habits.savesOf(r)
	}
	keys := w.keys[r.Session]
	return len(keys) > 0 && !slices.ContainsFunc(keys, func(key diag.ID) bool { return count(w.byKey[key], diag.Write) > 0 })
}

// countRefusals sets the nodes' counts of refused writes against the failures.
func (w *watch) countRefusals() {
	var all, tested []period
	for _, failure := range w.WatchedFailures {
		p := w.savingPeriod(failure)
		all = append(all, p)
		if failure.Writes.Missing || failure.Alone && !failure.Seen() {
			tested = append(tested, p)
		}
	}
	follows := map[diag.Instance]bool{}
	for node, list := range w.nodes {
		follows[node] = list.refusalsFollow(tested, all)
	}
	for n, failure := range w.WatchedFailures {
		writes := &failure.Writes
		writes.Counted = true
		for _, node := range w.nodesAt(w.Request(failure.Request)) {
			b, found := node.around(all[n])
			writes.Counted = writes.Counted && found && node[0].CountsRefusals
			if found && node.refused(b) > 0 {
				writes.Rise, writes.Follows = writes.Rise+node.refused(b), writes.Follows || follows[node[0].Node]
			}
		}
	}
}

// amendLacks says what a watch adds to a store's log. A probe's own view stays
// as good as it was, so gaps in what the watch saw do not put its verdict in doubt.
func (w *watch) amendLacks() {
	if len(w.Numbers.Of) > 0 {
		return
	}
	for _, need := range []Need{Values, Callers} {
		if lack, lacking := w.lacks[need]; lacking {
			w.lacks[need] = Lack{Reason: lack.Reason}
		}
	}
	counted, unwatched := true, false
	for _, list := range w.nodes {
		counted, unwatched = counted && list[0].CountsRefusals, unwatched || list[0].UnwatchedReplicas > 0
	}
	if counted {
		delete(w.lacks, StoreResults)
	}
	if unwatched && w.StoreCalls > 0 {
		w.lacks[Values] = Lack{Reason: "the store has a replica that was not watched"}
	}
}
