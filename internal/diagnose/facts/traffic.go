package facts

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Clients is what real clients sent, in a recording that was made beside them. Each list is in order of time.
type Clients struct {
	// BySession leaves out the requests that have no session.
	BySession map[diag.ID][]index.Sent
	// Initializes holds each client's initialize requests, and Served its other calls that were [Served].
	Initializes, Served map[diag.Client][]index.Sent
	// End is when the last request of the recording ended.
	End diag.Time
	// SkipsIDs says that the clients' counters of request ids have gaps, as they have after sampling.
	SkipsIDs bool
}

// Served reports whether a call shows that its client is connected. A ping does not, as it needs no handshake.
func Served(r *diag.Request) bool {
	return r.Outcome == diag.OK && r.Reason != diag.Unsupported && r.ID != "" && r.Method != "ping"
}

// Around returns the last request of a list that began before r, and the first that began after it. Either may be zero.
func Around(list []index.Sent, r index.Sent) (before, after index.Sent) {
	n, _ := slices.BinarySearchFunc(list, r.Start, func(s index.Sent, t diag.Time) int { return cmp.Compare(s.Start, t) })
	if n > 0 {
		before = list[n-1]
	}
	if n < len(list) && list[n] == r {
		n++
	}
	if n < len(list) {
		after = list[n]
	}
	return before, after
}

// followClients fills in Clients. It runs after findLacks.
func (f *Facts) followClients() {
	if len(f.Traffic) == 0 {
		f.lacks[ClientTraffic] = Lack{Reason: "only mcpdiag proxy or a HAR file shows every request of a client"}
		return
	}
	c := &f.Clients
	c.BySession, c.Initializes, c.Served = map[diag.ID][]index.Sent{}, map[diag.Client][]index.Sent{}, map[diag.Client][]index.Sent{}
	for _, r := range f.Traffic {
		c.End = max(c.End, r.End)
		if r.Session != 0 {
			c.BySession[r.Session] = append(c.BySession[r.Session], r)
		}
		switch {
		case r.Method == "initialize":
			c.Initializes[r.Client] = append(c.Initializes[r.Client], r)
		case Served(r.Request):
			c.Served[r.Client] = append(c.Served[r.Client], r)
		}
	}
	c.SkipsIDs = skipsIDs(c.BySession)
}

// skipsIDs reports whether many numbers are missing among the request ids. Each
// session has a counter of its own, unless no number occurs in two of them.
func skipsIDs(sessions map[diag.ID][]index.Sent) bool {
	var counters [][]int
	for _, list := range sessions {
		var ids []int
		for _, r := range list {
			id, err := strconv.Atoi(r.ID)
			if err == nil && id >= 0 && r.Method != "" {
				ids = append(ids, id)
			}
		}
		slices.Sort(ids)
		counters = append(counters, slices.Compact(ids))
	}
	all := slices.Concat(counters...)
	slices.Sort(all)
	seen := len(all)
	if len(slices.Compact(all)) == seen {
		counters = [][]int{all}
	}
	missing := 0
	for _, ids := range counters {
		for i := 1; i < len(ids); i++ {
			gap := ids[i] - ids[i-1] - 1
			if gap < policy.Near { // ids that lie further apart are no counter
				missing += gap
			}
		}
	}
	return missing >= policy.Several && float64(missing) > policy.SampledShare*float64(seen+missing)
}
