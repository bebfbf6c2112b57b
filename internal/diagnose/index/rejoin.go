package index

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// FromStoreLog is the flags that mark a call as seen by the store, and not by its caller.
const FromStoreLog = diag.Connection | diag.Deduced | diag.Unacknowledged

// rejoin finds the requests of calls that name none: calls made without the
// request's context, and calls from a store's own log. A call's key gives its
// session, and its time gives the request.
func (x *Index) rejoin(loose []int32) {
	for _, i := range loose {
		if !x.History.Ops.At(int(i)).Is(FromStoreLog) {
			x.Contextless++
		}
	}
	if len(loose) == 0 || len(x.briefs) == 0 {
		return
	}
	x.findOwners(loose)
	x.findOwnersByTime(loose)
	x.alignStoreClock(loose)
	// A request gets all of its calls or none. With some missing, it would seem to save without loading.
	joined, shared := make([]int32, len(loose)), Set{}
	for n, i := range loose {
		joined[n] = None
		during := x.During(x.History.Ops.At(int(i)))
		for _, request := range during {
			joined[n] = request
			if len(during) > 1 {
				shared.Add(request)
			}
		}
	}
	for n, i := range loose {
		op, request := x.History.Ops.At(int(i)), joined[n]
		if request == None || shared.Has(request) {
			continue
		}
		x.actorOf[i] = request
		x.briefs[request].addCall(op, x.request(request))
		if !op.Is(FromStoreLog) {
			x.Rejoined++
		}
	}
}

// findOwners ties keys to the sessions that their names hold.
func (x *Index) findOwners(loose []int32) {
	x.sessionOfKey = map[diag.ID]diag.ID{}
	own := func(key, session diag.ID) {
		if session != 0 && x.Sessions()[session] != nil {
			x.sessionOfKey[key] = max(x.sessionOfKey[key], session)
		}
	}
	for _, owner := range x.History.Owners.All() {
		own(owner.Key, owner.Session)
	}
	for _, i := range loose {
		key := x.History.Ops.At(int(i)).Key
		own(key, key)
	}
}

// findOwnersByTime ties a key to the one session that had a request in progress
// on the same instance during every call on that key.
func (x *Index) findOwnersByTime(loose []int32) {
	served := map[diag.Instance][]int32{}
	for i, r := range x.All() {
		if r.Instance != 0 && !r.Is(diag.ClientView|diag.Transcript) && r.Verb != diag.GET {
			served[r.Instance] = append(served[r.Instance], i)
		}
	}
	x.sortRequests(slices.Collect(maps.Values(served))...)
	candidates, calls := map[diag.ID][]diag.ID{}, map[diag.ID]int{}
	for _, i := range loose {
		op := x.History.Ops.At(int(i))
		_, owned := x.sessionOfKey[op.Key]
		if owned || calls[op.Key] > 0 && len(candidates[op.Key]) == 0 {
			continue
		}
		var sessions []diag.ID
		for _, r := range x.Each(x.containing(served[op.Instance], op.Start, op.End, op.Instance)) {
			if !slices.Contains(sessions, r.Session) && (calls[op.Key] == 0 || slices.Contains(candidates[op.Key], r.Session)) {
				sessions = append(sessions, r.Session)
			}
		}
		candidates[op.Key] = sessions
		calls[op.Key]++
	}
	for key, sessions := range candidates {
		if len(sessions) == 1 && calls[key] > 1 {
			x.sessionOfKey[key] = sessions[0]
		}
	}
}

// alignStoreClock estimates how far a store's log is ahead of the requests. The
// first write of a session's key happens during the request that issued the id.
func (x *Index) alignStoreClock(loose []int32) {
	created := map[diag.ID]diag.Time{}
	for _, i := range loose {
		op := x.History.Ops.At(int(i))
		session := x.sessionOfKey[op.Key]
		if op.Is(diag.Connection) && op.Kind == diag.Write && session != 0 {
			created[session] = min(cmp.Or(created[session], op.Start), op.Start)
		}
	}
	least, most := diag.Time(math.MinInt64), diag.Time(math.MaxInt64)
	for session, at := range created {
		first := x.request(x.Sessions()[session][0])
		if first.Method == "initialize" {
			least, most = max(least, at-first.End), min(most, at-first.Start)
		}
	}
	if least <= most && (least > 0 || most < 0) {
		x.storeClock = least + (most-least)/2
	}
}

// During returns the requests that may have made a call which names none: those
// of its key's session that were in progress throughout.
func (x *Index) During(op *diag.Op) []int32 {
	session, owned := x.sessionOfKey[op.Key]
	switch {
	case !owned:
		return nil
	case op.Is(FromStoreLog):
		return x.containing(x.Sessions()[session], op.Start-x.storeClock, op.End-x.storeClock, 0)
	}
	return x.containing(x.Sessions()[session], op.Start, op.End, op.Instance)
}

// containing returns the requests of a sorted list that span a stretch of time.
// An instance other than zero limits them to that instance.
func (x *Index) containing(list []int32, from, to diag.Time, instance diag.Instance) []int32 {
	begun := sort.Search(len(list), func(n int) bool { return x.request(list[n]).Start > from })
	var found []int32
	for i, r := range x.Each(list[max(0, begun-policy.InFlight):begun]) {
		if r.End >= to && r.Verb != diag.GET && !r.Is(diag.Transcript) && (instance == 0 || r.Instance == instance) {
			found = append(found, i)
		}
	}
	return found
}
