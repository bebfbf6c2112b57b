package monitor

import (
	"cmp"
	"slices"
	"sort"

	"github.com/mcpdiag/mcpdiag/diag"
)

// JoinWatched gives each call that a probe saw in a store's log to the request
// that made it, where only one can have. The key gives the session, and the
// time gives the request.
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
	owners := map[diag.ID]diag.ID{}
	for _, owner := range h.Owners.All() {
		owners[owner.Key] = owner.Session
	}
	lone := loneRequests(h)
	for _, op := range h.Ops.All() {
		if !op.Is(diag.Watched) || op.Is(diag.Inspection) || op.Parent.IsValid() {
			continue
		}
		list := lone[owners[op.Key]]
		i := sort.Search(len(list), func(i int) bool { return list[i].End >= op.End })
		if i < len(list) && list[i].Start <= op.End {
			op.Trace, op.Parent = list[i].Trace, list[i].Span
			continue
		}
		op.Flags |= diag.Pooled
		missedOnPrimary := op.Is(diag.Miss) && !op.Is(diag.FromReplica) // one log orders it, whoever asked
		if !op.Mutates() && !missedOnPrimary {
			op.Flags |= diag.Opaque
		}
	}
}

// loneRequests returns, in order, each session's requests that overlap no other
// of that session. Under zero are those that overlap no request at all.
func loneRequests(h *diag.History) map[diag.ID][]*diag.Request {
	lists := map[diag.ID][]*diag.Request{}
	for _, r := range h.Requests.All() {
		if !r.Is(diag.ClientView) || r.Step == 0 || r.Verb == diag.GET {
			continue
		}
		lists[0] = append(lists[0], r)
		if r.Session != 0 {
			lists[r.Session] = append(lists[r.Session], r)
		}
	}
	for session, list := range lists {
		slices.SortFunc(list, func(a, b *diag.Request) int { return cmp.Compare(a.Start, b.Start) })
		list = slices.CompactFunc(list, func(a, b *diag.Request) bool { return a.Span == b.Span }) // a file that was given twice
		var lone []*diag.Request
		var busyUntil diag.Time
		for i, r := range list {
			if r.Start >= busyUntil && (i+1 == len(list) || list[i+1].Start >= r.End) {
				lone = append(lone, r)
			}
			busyUntil = max(busyUntil, r.End)
		}
		lists[session] = lone
	}
	return lists
}
