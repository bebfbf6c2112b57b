package store

import (
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
)

// refusalReason words why a store refused writes. Each part may be empty.
type refusalReason struct {
	because string // ends a message
	detail  string // follows a sentence
	cure    string
}

var refusalReasons = map[diag.Refusals]refusalReason{
	diag.OutOfMemory: {
		because: ", because it is out of memory",
		cure:    "Redis has reached maxmemory. Raise that limit, or free memory by giving the keys a shorter TTL.",
	},
	diag.ReadOnly: {
		because: ", because it is read-only",
		cure:    "The server writes to a Redis replica, as often happens after a failover. Point it at the current primary.",
	},
	diag.CannotPersist: {
		because: ", because it cannot save to its disk",
		cure:    "Redis stops taking writes when it cannot save its data. Look in its log, and check its disk's free space and permissions.",
	},
	diag.TooFewReplicas: {
		because: ", because it has too few replicas",
		cure:    "Redis has fewer healthy replicas than min-replicas-to-write asks for. Bring the replicas back, or lower that setting.",
	},
}

// reasonForRefusals names the errors that the watched store counted. It gives a reason only if there was one sort.
func reasonForRefusals(f *facts.Facts) refusalReason {
	var counted diag.Refusals
	for _, r := range f.History.Readings.All() {
		counted |= r.RefusedWith
	}
	reason := refusalReasons[counted]
	if counted != 0 {
		reason.detail = " Redis answered the refused writes of this run with the error " + strings.Join(counted.Codes(), " or ") + "."
	}
	if reason.cure != "" {
		reason.cure = "The error was " + counted.String() + ". " + reason.cure + " " + checkEveryWrite
	}
	return reason
}
