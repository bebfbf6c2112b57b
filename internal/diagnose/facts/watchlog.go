package facts

import (
	"maps"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// habits is what the server does in the store when it answers a request that is alone.
type habits struct {
	// saves is the fewest writes of an answered call, by method and tool.
	saves map[[2]string]int
	// readBack counts the calls that read back a value which they had saved, and reads is the fewest reads among those.
	readBack, reads int
	// savesUnread says that it replaces values which nobody has read.
	savesUnread bool
}

func (w *watch) learnHabits() {
	h := habits{saves: map[[2]string]int{}}
	for i, calls := range w.byRequest {
		r := w.Request(i)
		if Failed(r) || !w.stateAfter(calls[0].Instance, r.End).Logged {
			continue
		}
		h.savesUnread = h.savesUnread || findOverwritten(calls) != nil
		if r.ID == "" {
			continue
		}
		name, saves := [2]string{r.Method, r.Tool}, count(calls, diag.Write)
		fewest, known := h.saves[name]
		if !known || saves < fewest {
			h.saves[name] = saves
		}
		if readsBack(calls) {
			reads := count(calls, diag.Read)
			if h.readBack == 0 || reads < h.reads {
				h.reads = reads
			}
			h.readBack++
		}
	}
	w.habits = h
}

// savesOf returns how many writes a request should make. If no request like it
// was ever answered, it goes by the other methods, and expects one at least.
func (h *habits) savesOf(r *diag.Request) int {
	saves, known := h.saves[[2]string{r.Method, r.Tool}]
	if known {
		return saves
	}
	for _, other := range h.saves {
		saves = max(saves, other)
	}
	return max(saves, 1)
}

// readsBack reports whether a request's first write changed a value, and one of its reads returned that.
func readsBack(calls []index.Call) bool {
	first := slices.IndexFunc(calls, func(c index.Call) bool { return c.Kind == diag.Write && c.Value != 0 })
	if first < 0 {
		return false
	}
	returnsIt := func(c index.Call) bool {
		return c.Kind == diag.Read && keyFieldOf(c.Op) == keyFieldOf(calls[first].Op) && c.Value == calls[first].Value
	}
	return !slices.ContainsFunc(calls[:first], returnsIt) && slices.ContainsFunc(calls[first:], returnsIt)
}

// Outdated is a read on a replica that had yet to apply a write of the primary.
type Outdated struct {
	Read, Missed index.Call
	// Ordered says that the write came first, however far the nodes' clocks may be off.
	Ordered bool
	// IsReload says that the request made as many reads as those that read their own save back.
	IsReload bool
}

// findOutdated returns the clearest of a failure's outdated reads, or nil.
func (w *watch) findOutdated(failure *WatchedFailure) *Outdated {
	var found *Outdated
	for _, read := range failure.Calls {
		calls := w.byKey[read.Key]
		missed := lastOf(calls[:endedBy(calls, read.End)], func(c index.Call) bool {
			return c.Mutates() && (c.Field == read.Field || c.Field == 0 || read.Field == 0)
		})
		if lacks(read, missed) && (found == nil || !found.Ordered) {
			found = &Outdated{Read: read, Missed: missed, Ordered: missed.End < read.Start}
		}
	}
	if failure.Alone && (found == nil || !found.Ordered) {
		reload := w.findMissedSave(failure.Calls)
		if reload != nil {
			return reload
		}
	}
	return found
}

// findMissedSave needs no clock. It looks for a save that none of the request's reads can have returned.
func (w *watch) findMissedSave(calls []index.Call) *Outdated {
	first := slices.IndexFunc(calls, func(c index.Call) bool { return c.Kind == diag.Write })
	if first < 0 || w.habits.readBack < policy.Several || count(calls, diag.Read) < w.habits.reads {
		return nil
	}
	var found *Outdated
	for _, read := range calls {
		if read.Kind != diag.Read || keyFieldOf(read.Op) != keyFieldOf(calls[first].Op) {
			continue
		}
		if !lacks(read, calls[first]) {
			return nil
		}
		found = &Outdated{Read: read, Missed: calls[first], IsReload: true}
	}
	return found
}

// lacks reports whether a call on a replica found the key without a write.
func lacks(read, write index.Call) bool {
	if write.Op == nil || write.Kind != diag.Write || !read.Is(diag.FromReplica) {
		return false
	}
	return read.Is(diag.Unreplicated) || read.Field == write.Field && read.Value != 0 && write.Value != 0 && read.Value != write.Value
}

// lastOf returns the last of the calls that is wanted, or no call.
func lastOf(calls []index.Call, wanted func(index.Call) bool) index.Call {
	for _, c := range slices.Backward(calls[max(0, len(calls)-policy.Scan):]) {
		if wanted(c) {
			return c
		}
	}
	return index.Call{Actor: index.None}
}

// Overwritten is a save that another replaced before anyone had read it.
type Overwritten struct{ Save, By index.Call }

func findOverwritten(calls []index.Call) *Overwritten {
	unread := map[keyField]index.Call{}
	for _, c := range calls {
		at := keyFieldOf(c.Op)
		save, found := unread[at]
		switch {
		case c.Kind == diag.Exists:
		case c.Field == 0 && c.Value == 0:
			maps.DeleteFunc(unread, func(other keyField, _ index.Call) bool { return other.key == c.Key })
		case c.Kind != diag.Write || c.Value == 0:
			delete(unread, at)
		case found && save.Value != c.Value:
			return &Overwritten{save, c}
		default:
			unread[at] = c
		}
	}
	return nil
}

// Vanished is a key of a refused session that the probe did not find on the
// primary, although the log shows no delete and no lifetime that had run out.
type Vanished struct {
	Write, Inspection index.Call
	// Lookup is the refused request's own call on the key, if the log shows one.
	Lookup index.Call
	// Logged says that the log went on until the inspection.
	Logged bool
	// Evicted and Restarts count what the primary did from the write to the inspection.
	Evicted, Restarts int64
}

// vanishedKey returns a key that a refused session lost, or nil. It prefers one that the request looked up.
func (w *watch) vanishedKey(failure *WatchedFailure) (found *Vanished) {
	if !w.Refused(failure.Request) {
		return nil
	}
	r := w.Request(failure.Request)
	for _, key := range w.keys[r.Session] {
		v := w.findVanished(w.byKey[key], r)
		if v == nil {
			continue
		}
		lookup := slices.IndexFunc(failure.Calls, func(c index.Call) bool { return c.Key == key && !c.Mutates() })
		if lookup >= 0 {
			v.Lookup = failure.Calls[lookup]
		}
		if found == nil || lookup >= 0 {
			found = v
		}
	}
	return found
}

// findVanished looks at the first inspection of a key after a request, or else at the last one before.
func (w *watch) findVanished(calls []index.Call, r *diag.Request) *Vanished {
	ended := endedBy(calls, r.End)
	tells := func(c index.Call) bool { return c.Is(diag.Inspection) || c.Mutates() }
	inspection := lastOf(calls[:ended], tells)
	next := slices.IndexFunc(calls[ended:], tells)
	if next >= 0 && calls[ended+next].Is(diag.Inspection) {
		inspection = calls[ended+next]
	}
	write := lastOf(calls[:ended], index.Call.Mutates)
	if write.Op == nil || write.Kind != diag.Write {
		return nil
	}
	node := w.nodes[write.Instance]
	b, found := node.around(period{write.Start, inspection.End})
	if !found || !inspection.Is(diag.Inspection) || !inspection.Is(diag.Miss) || mayHaveExpired(calls[:ended], inspection.End) {
		return nil
	}
	before, after := node[b.before], node[b.after]
	return &Vanished{
		Write: write, Inspection: inspection, Lookup: index.Call{Actor: index.None},
		Logged: after.Logged, Evicted: after.Evicted - before.Evicted, Restarts: after.Restarts - before.Restarts,
	}
}

// mayHaveExpired reports whether the last lifetime that the calls gave their key may have run out at a time.
func mayHaveExpired(calls []index.Call, at diag.Time) bool {
	for _, c := range slices.Backward(calls) {
		if c.TTL > 0 {
			return at.Sub(c.Start) >= time.Duration(policy.TTLShare*float64(c.TTL.Duration()))
		}
	}
	return false
}
