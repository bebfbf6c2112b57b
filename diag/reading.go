package diag

import (
	"slices"
	"strings"
	"time"
)

// Reading is what one node of a store said about itself, at some moment from
// Start to End. The times are on the clock of the probe that asked.
type Reading struct {
	Start, End Time
	// Node is the same as the Instance of the calls that a primary's log shows.
	Node Instance
	// ClockError is how far the times of the calls in the node's log may be off.
	ClockError time.Duration
	NodeState
}

// NodeState is the state of a node. Its counts run from the start of the probe,
// and include what every other client of the node caused.
type NodeState struct {
	// Refused counts the writes that the node turned away, if CountsRefusals is set.
	Refused int64
	// RefusedWith holds the errors with which it did so.
	RefusedWith Refusals
	// Evicted and Expired count keys.
	Evicted, Expired int64
	Restarts         int64
	// Replicas is how many replicas follow the node, and UnwatchedReplicas is how many of them have no log.
	Replicas, UnwatchedReplicas int64

	IsReplica      bool
	CountsRefusals bool
	// Logged says that the history holds every call that the node had served on the probe's keys so far.
	Logged bool
}

// Refusals is a set of the errors with which Redis turns a write away.
type Refusals uint8

// The refusals.
const (
	OutOfMemory    Refusals = 1 << iota // OOM
	ReadOnly                            // READONLY
	CannotPersist                       // MISCONF
	TooFewReplicas                      // NOREPLICAS

	AllRefusals = OutOfMemory | ReadOnly | CannotPersist | TooFewReplicas
)

// refusalCodes is in the order of the bits.
var refusalCodes = [...]string{"OOM", "READONLY", "MISCONF", "NOREPLICAS"}

// Codes returns the errors as Redis names them.
func (r Refusals) Codes() []string {
	var codes []string
	for bit, code := range refusalCodes {
		if r&(1<<bit) != 0 {
			codes = append(codes, code)
		}
	}
	return codes
}

// String joins the codes with commas, as in "OOM,READONLY".
func (r Refusals) String() string { return strings.Join(r.Codes(), ",") }

// ParseRefusals reads what [Refusals.String] writes. It skips codes that it does not know.
func ParseRefusals(text string) Refusals {
	var r Refusals
	for _, code := range strings.Split(text, ",") {
		bit := slices.Index(refusalCodes[:], code)
		if bit >= 0 {
			r |= 1 << bit
		}
	}
	return r
}
