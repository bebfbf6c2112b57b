package monitor

import (
	"cmp"
	"slices"
	"sort"

	"github.com/mcpdiag/mcpdiag/diag"
)

// JoinWatched gives each call that a probe saw in a store's log to the request
// that made it, where only one can have. The key gives the session, and the
// time gives the request. A request gets all of its calls or none.
//
// Where requests overlap, the log does not show whose call is whose, nor when a
// write was acknowledged. Such reads become opaque, since comparing them would
// find faults in a correct server:
//
//	A write v1  on the primary, and then A waits for the replica
//	B read  v0  on the replica; it looks stale, but A had not been answered yet
func JoinWatched(h *diag.History) {
	if h.Readings.Len() == 0 {
		return
	}
	timelines := timelinesOf(h)
	owners := map[diag.ID]diag.ID{}
	for _, owner := range h.WatchedKeys.All() {
		owners[owner.Key] = owner.Session
	}
	stores := map[diag.Instance][]*watchedCall{}
	var calls []*watchedCall
	for _, op := range h.Ops.All() {
		if op.Is(diag.Watched) && !op.Is(diag.Inspection) {
			c := &watchedCall{Op: op, requests: timelines[owners[op.Key]]}
			stores[op.Instance], calls = append(stores[op.Instance], c), append(calls, c)
		}
	}
	for primary, calls := range stores {
		alignStore(h, primary, calls)
	}
	for _, r := range h.Readings.All() {
		r.ClockError = 0 // the times are now as good as they get, and must not be moved again
	}
	join(slices.DeleteFunc(calls, func(c *watchedCall) bool { return c.Parent.IsValid() || c.Is(diag.Pooled) }))
}

// watchedCall is a call with the requests that may have made it.
type watchedCall struct {
	*diag.Op
	requests timeline
}

func join(calls []*watchedCall) {
	unclear := map[*diag.Request]bool{}
	for _, c := range calls {
		for _, stretch := range c.requests {
			if len(c.requests) > 1 && stretch.only != nil {
				unclear[stretch.only] = true
			}
		}
	}
	for _, c := range calls {
		if len(c.requests) == 1 && c.requests[0].only != nil && !unclear[c.requests[0].only] {
			c.Trace, c.Parent = c.requests[0].only.Trace, c.requests[0].only.Span
			continue
		}
		c.Flags |= diag.Pooled
		if !c.Mutates() {
			c.Flags |= diag.Opaque
		}
	}
}

// stretch is a time during which requests were open without a break.
type stretch struct {
	start, end diag.Time
	only       *diag.Request // nil if there were several
}

// timeline is stretches in order.
type timeline []stretch

// during returns the stretches that touch a time from one moment to another.
func (t timeline) during(from, to diag.Time) timeline {
	t = t[sort.Search(len(t), func(i int) bool { return t[i].end >= from }):]
	return t[:sort.Search(len(t), func(i int) bool { return t[i].start > to })]
}

// timelinesOf returns the timeline of each session of a probe. Under zero is that of all its requests.
func timelinesOf(h *diag.History) map[diag.ID]timeline {
	var requests []*diag.Request
	for _, r := range h.Requests.All() {
		if r.Is(diag.ClientView) && r.Step != 0 && r.Verb != diag.GET {
			requests = append(requests, r)
		}
	}
	slices.SortFunc(requests, func(a, b *diag.Request) int { return cmp.Compare(a.Start, b.Start) })
	requests = slices.CompactFunc(requests, func(a, b *diag.Request) bool { return a.Span == b.Span }) // a file that was given twice
	timelines := map[diag.ID]timeline{}
	for _, r := range requests {
		for _, session := range slices.Compact([]diag.ID{0, r.Session}) {
			t := timelines[session]
			last := len(t) - 1
			if last >= 0 && r.Start < t[last].end {
				t[last].end, t[last].only = max(t[last].end, r.End), nil
			} else {
				timelines[session] = append(t, stretch{r.Start, r.End, r})
			}
		}
	}
	return timelines
}
