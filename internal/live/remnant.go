package live

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"unsafe"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// What a remnant holds at most, of each sort.
const (
	maxWrites   = 2 * policy.GrowingSaves
	maxWrappers = 8 // the instances, or the stores of each, whose latest record is kept
	maxAwaiting = policy.Near
	maxFields   = 64
)

// The memory that remnants take, with their share of maps and slices.
const (
	trailBytes   = int(unsafe.Sizeof(trail{})) + 40
	callBytes    = int(unsafe.Sizeof(call{})) + 24
	pastBytes    = int(unsafe.Sizeof(past{}))
	requestBytes = int(unsafe.Sizeof(request{})) + 40
)

// thin cuts each trail's old records down to a remnant, and then keeps all remnants within a budget.
func (m *memory) thin(clocks clocks, old, newest place, budget int) {
	// Records arrive out of order, so an old one may have happened after one that is not.
	// It gets a reprieve, which a wrong clock cannot prolong.
	cut := cut{old: old, expired: old - min(old, (newest-old)/3), orders: clocks.all(), best: clocks.best()}
	m.active = slices.DeleteFunc(m.active, func(t *trail) bool {
		t.active = m.cutDown(t, &cut) || t.pins > 0
		return !t.active
	})
	if m.remnantBytes <= budget {
		return
	}
	// The longest unused remnants are first cut to the least, and then forgotten.
	budget -= budget / 8
	trails := slices.SortedFunc(maps.Values(m.trails), func(a, b *trail) int { return cmp.Or(cmp.Compare(a.newest, b.newest), cmp.Compare(a.id, b.id)) })
	for _, t := range trails {
		if m.remnantBytes > budget && !t.spare {
			t.spare = true
			m.cutDown(t, &cut)
		}
	}
	for _, t := range trails {
		if m.remnantBytes > budget && !t.active {
			m.remnantBytes -= int(t.bytes)
			delete(m.trails, t.id)
			for _, c := range t.calls {
				c.awaiting = false
			}
		}
	}
}

// cut chooses remnants. It reuses its memory.
type cut struct {
	old, expired place
	orders       []offsets
	best         offsets
	keep         []bool
}

func (c *cut) reset(n int) []bool {
	c.keep = slices.Grow(c.keep[:0], n)[:n]
	clear(c.keep)
	return c.keep
}

// cutDown reports whether the trail has records that are not old.
func (m *memory) cutDown(t *trail, c *cut) (recent bool) {
	c.cutCalls(t)
	c.cutRequests(t)
	bytes := trailBytes + cap(t.pasts)*pastBytes
	for _, call := range t.calls {
		switch {
		case call.lastNeeded() > c.old:
			recent = true
		case call.request != nil:
			bytes += callBytes + requestBytes
		default:
			bytes += callBytes
		}
	}
	for _, r := range t.requests {
		if r.place > c.old {
			recent = true
		} else {
			bytes += requestBytes + len(r.header)*callBytes
		}
	}
	m.remnantBytes, t.bytes = m.remnantBytes+bytes-int(t.bytes), int32(bytes)
	return recent
}

// cutCalls keeps the old calls that later ones may be compared with. Each read
// that stays keeps the write that it read from. Such a part of a key's history
// shows no stale read, miss or unknown value that the whole does not show.
func (c *cut) cutCalls(t *trail) {
	if !slices.ContainsFunc(t.calls, func(call *call) bool { return call.lastNeeded() <= c.old }) {
		return
	}
	calls := t.calls
	for _, clock := range c.orders {
		keep := c.reset(len(calls))
		slices.SortStableFunc(calls, func(a, b *call) int { return cmp.Compare(clock.start(a), clock.start(b)) })
		c.chooseCalls(t, clock, keep)
		for i, call := range calls {
			call.chosen = call.chosen || keep[i]
		}
	}
	keep := c.keep
	for i, call := range calls {
		keep[i], call.chosen = call.chosen, false
	}
	if t.id != 0 {
		keepSources(calls, keep)
		keepSites(calls, keep)
	}
	for i, call := range calls {
		switch {
		case !keep[i]:
			t.horizon, call.awaiting = max(t.horizon, c.best.end(call)), false
			if call.Mutates() {
				t.pastOf(call.slot())
			}
		case t.spare && call.Store != 0 && call.pins == 0 && call.lastNeeded() <= c.old:
			call.request = nil
		}
	}
	t.countSaves(calls, 1)
	t.calls = kept(calls, keep)
	t.countSaves(t.calls, -1)
}

// chooseCalls marks what to keep if the trail's calls came in their present order.
func (c *cut) chooseCalls(t *trail, clock offsets, keep []bool) {
	edge := diag.Time(math.MaxInt64)
	for _, call := range t.calls {
		if call.lastNeeded() > c.old {
			edge = min(edge, clock.start(call))
		}
	}
	for i, call := range t.calls {
		keep[i] = call.lastNeeded() > c.old || call.pins > 0 || clock.end(call) >= edge && call.place > c.expired
	}
	if t.id == 0 {
		return
	}
	for _, field := range latestFields(t.calls) {
		keepLatest(t.calls, keep, field, t.spare)
	}
	if len(c.orders) > 1 {
		keepSources(t.calls, keep)
	}
}

// latestFields returns the fields that were used last, and zero for the whole key.
func latestFields(calls []*call) []diag.ID {
	fields := []diag.ID{0}
	for _, call := range slices.Backward(calls) {
		if len(fields) <= maxFields && !slices.Contains(fields, call.Field) {
			fields = append(fields, call.Field)
		}
	}
	return fields
}

// keepLatest chooses among the calls on one field that are not kept yet:
//
//   - the first write and the last few saves, which show older values and growth
//   - each wrapper's last write, since a wrong clock may hide which was the last of all
//   - the last few reads that found the key, which may have renewed it
//   - the first and the last few misses since then
//   - the calls of requests that are still in progress, whose saves are yet to come
func keepLatest(calls []*call, keep []bool, field diag.ID, spare bool) {
	saves, writes, hits, misses := policy.GrowingSaves, maxWrites, policy.Several, policy.Many
	if spare {
		saves, writes, hits, misses = 1, 1, 1, 0
	}
	var wrappers []index.Wrapper
	var saver trace.SpanID
	firstWrite, firstMiss, found, awaiting := -1, -1, false, 0
	for i, call := range slices.Backward(calls) {
		if keep[i] || call.Field != field {
			continue
		}
		if call.awaiting && awaiting < maxAwaiting {
			keep[i], awaiting = true, awaiting+1
		}
		switch wrapper := (index.Wrapper{Instance: call.Instance, Store: call.Store}); {
		case call.Mutates():
			if call.Parent != saver || !saver.IsValid() {
				saves, saver = saves-1, call.Parent
			}
			keep[i], writes = keep[i] || saves >= 0 && writes > 0, writes-1
			if call.Is(diag.Failed) {
				continue
			}
			if len(wrappers) < maxWrappers && !slices.Contains(wrappers, wrapper) {
				keep[i], wrappers = true, append(wrappers, wrapper)
			}
			firstWrite, found = i, true
		case call.Is(diag.Failed | diag.Buffered):
		case !call.Absent():
			keep[i], hits, found = keep[i] || hits > 0, hits-1, true
		case !found:
			keep[i], misses, firstMiss = keep[i] || misses > 0, misses-1, i
		}
	}
	if firstMiss >= 0 {
		keep[firstMiss] = true
	}
	if firstWrite >= 0 && !spare {
		keep[firstWrite] = true
	}
}

// keepSources keeps, for each read that is kept, the nearest writes of its value on both sides.
func keepSources(calls []*call, keep []bool) {
	type value struct {
		id, field diag.ID
		store     diag.Store
	}
	latest, wanted := map[value]int{}, map[value]diag.Time{}
	for i, call := range calls {
		v := value{call.Value, call.Field, call.Store}
		source, written := latest[v]
		switch {
		case call.Mutates():
			until, isWanted := wanted[v]
			keep[i], latest[v] = keep[i] || isWanted && call.Start <= until, i
			delete(wanted, v)
		case !keep[i] || call.Is(diag.Failed):
		case written:
			keep[source], wanted[v] = true, call.End
		default:
			wanted[v] = math.MaxInt64 // the writer's clock may be ahead
		}
	}
}

// keepSites serves calls that do not name their store. The analyzer tells those stores apart by
// a call's position in its request, so the calls before a kept one stay. Reads stay as mere
// placeholders, flagged as Buffered so that they are compared with nothing.
func keepSites(calls []*call, keep []bool) {
	room := map[trace.SpanID]int{} // by request: how many more of its calls may stay
	for i, call := range slices.Backward(calls) {
		switch left, known := room[call.Parent]; {
		case call.Store != 0 || !call.Parent.IsValid():
		case keep[i] && !known:
			room[call.Parent] = maxAwaiting
		case !keep[i] && left > 0:
			keep[i], room[call.Parent] = true, left-1
			if !call.Mutates() {
				call.Flags |= diag.Buffered
			}
		}
	}
}

// cutRequests keeps the old requests that tell how a session began, where it worked and how it ended.
func (c *cut) cutRequests(t *trail) {
	if !slices.ContainsFunc(t.requests, func(r *request) bool { return r.place <= c.old }) {
		return
	}
	requests, keep := t.requests, c.reset(len(t.requests))
	slices.SortStableFunc(requests, func(a, b *request) int { return cmp.Compare(a.Start-c.best[a.Instance], b.Start-c.best[b.Instance]) })
	var instances []diag.Instance
	first, refusal, deletion, cancellation := -1, -1, -1, -1
	for i, r := range slices.Backward(requests) {
		switch {
		case r.place > c.old || r.pins > 0:
			keep[i] = true
		case t.id == 0 || r.tooLate:
		case r.Outcome == diag.SessionNotFound && instances == nil:
			refusal = i
		case facts.Failed(&r.Request):
		case r.Verb == diag.DELETE:
			deletion = i
		case r.Method == index.Cancellation && cancellation < 0:
			cancellation = i
		case facts.Accepted(&r.Request):
			first = i
			if instances == nil || !t.spare && len(instances) < maxWrappers && !slices.Contains(instances, r.Instance) {
				keep[i], instances = true, append(instances, r.Instance)
			}
		}
	}
	for _, i := range [...]int{first, refusal, deletion, cancellation} {
		if i >= 0 {
			keep[i] = true
		}
	}
	for i, r := range requests {
		if !keep[i] {
			t.horizon = max(t.horizon, r.End-c.best[r.Instance])
		}
	}
	t.requests = kept(requests, keep)
}

// kept filters a list, and gives back the room that a busy time left in it.
func kept[T any](list []*T, keep []bool) []*T {
	n := 0
	for i, item := range list {
		if keep[i] {
			list[n], n = item, n+1
		}
	}
	clear(list[n:])
	if cap(list) > 2*n+2 {
		return append([]*T(nil), list[:n]...)
	}
	return list[:n]
}
