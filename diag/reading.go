package diag

import "time"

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
