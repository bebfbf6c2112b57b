package policy

import "time"

// Streams, and the timers that end streams and sessions.
const (
	// ShortestTimer is below any timeout that somebody would configure. What ends sooner has another cause.
	ShortestTimer = 500 * time.Millisecond
	// Two firings of one timer differ by TimerJitter at most, or by TimerShare of its length if that is more.
	TimerJitter = 200 * time.Millisecond
	TimerShare  = 0.05
	// SlowCallTime is the least time for which a call must run to show that its progress is held back.
	SlowCallTime = time.Second
	// ProgressEvents is the least number of notifications that make a lump. A tool
	// may well send one or two as it finishes.
	ProgressEvents = 3
	// LateShare is the part of a call after which its first progress is of no more use.
	LateShare = 0.8
	// ShortStream is the time within which a stream counts as ended at once.
	ShortStream = 250 * time.Millisecond
)

// TimerSlack returns how far two firings of a timer of that length may differ.
func TimerSlack(length time.Duration) time.Duration {
	return max(TimerJitter, time.Duration(TimerShare*float64(length)))
}
