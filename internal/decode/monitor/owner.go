package monitor

import (
	"slices"
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
)

const (
	maxKeyName = 256 // how much of a key is searched for a session id
	shortestID = 8   // a shorter part of a key may match by chance
	maxBorders = 8   // the separators considered at each end of a key
	maxOwners  = 2   // of one key
	separators = ":-_./|=#@{}"
)

// commonIDSizes are those of a UUID, of 32 hex digits and of Go's rand.Text. They find an id whose prefix ends in no separator.
var commonIDSizes = []int{36, 32, 26}

// ownerFinder ties keys to the sessions that their names hold. It lists only
// sessions that some request carries, since the pseudonym of any other part of
// a key would let a reader test guesses at it.
type ownerFinder struct {
	history  *diag.History
	sessions []diag.ID // sorted
}

func newOwnerFinder(h *diag.History) *ownerFinder {
	f := &ownerFinder{history: h}
	for _, r := range h.Requests.All() {
		if r.Session != 0 {
			f.sessions = append(f.sessions, r.Session)
		}
	}
	slices.Sort(f.sessions)
	f.sessions = slices.Compact(f.sessions)
	return f
}

func (f *ownerFinder) add(key diag.ID, name string) {
	if len(f.sessions) == 0 {
		return
	}
	found := 0
	for _, part := range possibleIDs(name) {
		session := diag.Pseudonym(part)
		_, known := slices.BinarySearch(f.sessions, session)
		if known && found < maxOwners {
			f.history.Owners.Append(diag.Owner{Key: key, Session: session})
			found++
		}
	}
}

// possibleIDs returns the whole key, and its parts between a prefix and a suffix.
func possibleIDs(name string) []string {
	starts, ends := []int{0}, []int{len(name)}
	for i := range len(name) {
		if strings.IndexByte(separators, name[i]) >= 0 && len(starts) <= maxBorders {
			starts = append(starts, i+1)
		}
		back := len(name) - 1 - i
		if strings.IndexByte(separators, name[back]) >= 0 && len(ends) <= maxBorders {
			ends = append(ends, back)
		}
	}
	for _, size := range commonIDSizes {
		if size < len(name) && !slices.Contains(starts, len(name)-size) {
			starts = append(starts, len(name)-size)
		}
	}
	var parts []string
	for _, start := range starts {
		for _, end := range ends {
			if end-start >= shortestID || end-start == len(name) {
				parts = append(parts, name[start:end])
			}
		}
	}
	return parts
}
