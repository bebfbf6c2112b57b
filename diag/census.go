package diag

import (
	"maps"
	"time"
)

// Census stands in for spans that a source has found to be in order, and has
// left out of a history. It holds what an analysis would have learned from
// them. The zero value stands for no spans.
//
// A history with a census holds each session and each key whole or not at all,
// except for the keys in Excerpts and Pasts.
type Census struct {
	// Calls counts the store calls on the keys that were left out, with excerpts and without repeats.
	Calls int
	// Excerpts holds the keys of which the history has only some calls. Those
	// calls came along with their requests, and are compared with nothing.
	Excerpts map[ID]bool
	// Runs holds sequence numbers that spans carried, whether left out or not.
	Runs []Run

	// Outside counts the requests that were left out and belong in no rate, since
	// sampling by key did not keep their sessions.
	Outside int
	// Each of these describes all the other requests that were left out. None of them failed.
	Cohorts   []Cohort
	Visits    []Visit
	Arrivals  []Arrivals
	Latencies []Latency

	// These describe the keys that were left out.
	Keys      []KeyCounts
	Exchanges []Exchange
	Delays    []Delay

	// Pasts stands for the earlier calls on slots whose later calls the history has.
	Pasts map[Slot]Past
	// Pending holds, on each instance's clock, the time from which the spans of
	// other instances may still be on their way. Those leave no gap in any numbers.
	Pending map[Instance]Time
}

// Slot is where one value is kept: a key of a store, or one field of that key.
type Slot struct {
	Key, Field ID
	Store      Store
}

// Past is what the earlier calls on a slot showed.
type Past struct {
	// Saves counts the requests whose save was left out. Grew is how many
	// more saves would be larger than the one before, were none left out.
	Saves, Grew int
	// Recurs says that the program returned the slot to a value that it had held before.
	Recurs bool
}

// Run is consecutive sequence numbers of one instance.
type Run struct {
	Instance    Instance
	First, Last Numbered
	// From and Until are when the earliest and the latest of them were given.
	From, Until Time
}

// Numbered is a span's sequence number and times. Both times of a request that
// was numbered as it started are its start.
type Numbered struct {
	Seq        uint64
	Start, End Time
}

// Cohort counts requests that are alike.
type Cohort struct {
	// Like has their instance, method, tool, verb and result. Its ID and Session
	// say only whether they had one.
	Like Request
	// Overlapped says that each ran alongside another request of its session.
	Overlapped bool
	Count      int
}

// Visit counts requests whose sessions began in the same place.
type Visit struct {
	// Like has their instance, verb and result, and the method if that is initialize.
	Like Request
	// First served the first request of their sessions. Home was the first to
	// accept one, and is zero if none did.
	First, Home Instance
	Count       int
	// Deletes counts those of them that were the first DELETE to end their session.
	Deletes int
}

// Arrivals counts the requests that one instance began to serve in a stretch of time.
type Arrivals struct {
	Instance Instance
	// From and Until are the starts of the first and the last of them.
	From, Until Time
	Count       int
	// Oldest is when the oldest session began that was accepted again in that time, or zero.
	Oldest Time
}

// Latency counts the requests of one method that took about the same time.
type Latency struct {
	Label string // as from [Request.Label]
	Took  time.Duration
	Count int
}

// Wrapper is one wrapped store of one instance.
type Wrapper struct {
	Instance Instance
	Store    Store
}

// KeyCounts counts the keys whose first call went through one wrapper.
type KeyCounts struct {
	Wrapper Wrapper
	// Written keys had a write. Of those, Opaque ones had one whose value is
	// unknown, and Inherited ones were found before it.
	Written, Opaque, Inherited int
	// Looked keys were read after a write, and Matched ones then returned its value.
	Looked, Matched int
	Deleted         int
	// Hits counts the reads that found one of the keys after a write.
	Hits int
	// ForeignReloads counts the reloads that returned a value which only another request wrote.
	ForeignReloads int
}

// Exchange says that a value which one wrapper wrote was read through another.
type Exchange struct{ Writer, Reader Wrapper }

// Delay is the time from the start of a write to the end of a read of its
// value on another instance, each by its own clock. No other write had that value.
type Delay struct {
	Writer, Reader Instance
	Seq            uint64 // of the read
	Took           time.Duration
}

func (c *Census) take(other *Census) {
	c.Calls, c.Outside = c.Calls+other.Calls, c.Outside+other.Outside
	c.Excerpts = merged(c.Excerpts, other.Excerpts)
	c.Runs, c.Cohorts, c.Visits = append(c.Runs, other.Runs...), append(c.Cohorts, other.Cohorts...), append(c.Visits, other.Visits...)
	c.Arrivals, c.Latencies = append(c.Arrivals, other.Arrivals...), append(c.Latencies, other.Latencies...)
	c.Keys, c.Exchanges, c.Delays = append(c.Keys, other.Keys...), append(c.Exchanges, other.Exchanges...), append(c.Delays, other.Delays...)
	c.Pasts, c.Pending = merged(c.Pasts, other.Pasts), merged(c.Pending, other.Pending)
	*other = Census{}
}

func merged[K comparable, V any](into, from map[K]V) map[K]V {
	if into == nil {
		return from
	}
	maps.Copy(into, from)
	return into
}
