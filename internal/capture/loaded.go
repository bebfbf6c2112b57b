package capture

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

// HasRead reports whether the request has read that value from the key.
func (r *Recorder) HasRead(key *Key, value diag.ID) bool {
	if !r.lock() {
		return false
	}
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.line, func(e diag.Entry) bool { return e.Kind == diag.Read && e.Key == key.ID && e.Value == value })
}
