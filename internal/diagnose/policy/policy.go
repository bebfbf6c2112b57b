// Package policy names every threshold that a verdict rests on, with its reason.
package policy

import (
	"time"

	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// How much evidence makes a pattern.
const (
	// Chance is the probability below which a coincidence counts as ruled out.
	Chance = 0.01
	// Several is the least number of keys that make a pattern. One or two may
	// be the work of a single job that nobody recorded.
	Several = 3
	// Many is the least number of requests from which a rate is judged.
	Many = 5
	// WidespreadShare is above what the mistakes of ordinary clients add up to.
	WidespreadShare = 0.2
	// MostShare is the share of failures above which a tool cannot be said to work.
	MostShare = 0.5
)

// Widespread reports whether a rate is surely above [WidespreadShare].
func Widespread(r stats.Rate) bool { return r.Count >= Many && r.Low > WidespreadShare }

// Most reports whether a rate is surely above [MostShare].
func Most(r stats.Rate) bool { return r.Count >= Many && r.Low > MostShare }

// Clocks.
const (
	// UsualSkew is how far synchronised clocks commonly differ. It decides what
	// is worth reporting. It never proves that a read followed a write.
	UsualSkew = 50 * time.Millisecond
	// LikelySkew is how far apart two requests on different clocks must be to
	// count as ordered. Requests pass no values that would bound their clocks.
	LikelySkew = time.Second
	// LargeSkew is how far a badly kept clock may be off. Within it, a recorded
	// DELETE or cancellation on another instance may still explain a failure.
	LargeSkew = 5 * time.Second
	// ClockGrain is the precision with which clock offsets are bounded. Finer
	// bounds would only cost memory, because a network round trip is longer.
	ClockGrain = 50 * time.Microsecond
	// Rounding is how far an export may move a time. Jaeger and Zipkin keep
	// microseconds, and some tracers keep milliseconds.
	Rounding = time.Millisecond
)

// Missing spans.
const (
	// LongestCall is how long a missing store call is taken to have lasted. A
	// call is numbered when it ends, and may take effect this much earlier.
	LongestCall = 50 * time.Millisecond
	// ExportDelay is how long an instance may hold spans back. It is twice the SDKs' default.
	ExportDelay = 10 * time.Second
	// SampledShare is the share of missing spans above which a recording counts
	// as sampled. An exporter that overflows now and then loses less.
	SampledShare = 0.05
)

// Stores.
const (
	// StraightAfter is how soon after a write an older value points to lag. A
	// worker that picks up a job and resets it takes longer.
	StraightAfter = 250 * time.Millisecond
	// CatchUp is how long a lagging replica is given to show a newer value. A
	// value that stays for longer may have been put back on purpose.
	CatchUp = 2 * time.Second
	// ReloadsWithoutRace is the number of wrong reloads that rule out a race when
	// none returned another request's own value. In a race about half do, so
	// seven in a row come under [Chance].
	ReloadsWithoutRace = 7
	// HitsBeforeLoss is the number of reads that must find their keys before any
	// key goes missing. If a tenth of the reads went to a lagging replica, some
	// of that many would have missed a young key.
	HitsBeforeLoss = 30
	// TTLShare is the share of its TTL after which a key may have expired. Some
	// stores count in whole seconds and round down.
	TTLShare = 0.9
	// Outage is how near in time a store error makes a miss look like a swallowed error.
	Outage = 5 * time.Second
	// SlowCall is how long a call must wait before its timeout says something
	// about the store. Session stores answer in a few milliseconds.
	SlowCall = 100 * time.Millisecond
	// LongRequest is how long one connection can stand for one request.
	LongRequest = 5 * time.Second
	// GrowingSaves is the number of requests over which growth is judged. A session fills up in its first few.
	GrowingSaves = 8
	// GrowingShare is the share of saves that must be larger than the one before, which chance would put at half.
	GrowingShare = 0.8
	// GrowingBytes is the least gain that matters. A counter that gains digits stays under it.
	GrowingBytes = 256
)

// Sessions.
const (
	// Pause is the idle time from which a short timer becomes the likelier end of a session.
	Pause = time.Second
	// JustUsed is the idle time under which no sensible timer ends a session.
	JustUsed = 30 * time.Second
	// LongIdle is the idle time after which a session of unknown TTL is taken to
	// have expired. It is the shortest default among the SDKs that have one.
	LongIdle = 5 * time.Minute
	// Retry is how soon a client repeats a request that failed.
	Retry = 30 * time.Second
)

// Load runs.
const (
	// MinQueueing is the median latency under which the probe's own limits show, and not the server's.
	MinQueueing = 25 * time.Millisecond
	// MoreClients is how far concurrency must rise past a level to show a plateau.
	MoreClients = 2.5
	// FlatThroughput is the gain in throughput that still counts as none, given the noise of short runs.
	FlatThroughput = 1.3
	// Slower is the least factor by which latency grows on a plateau.
	Slower = 2.0
)

// Budgets keep the time linear on any input. A fact whose budget runs out is unknown.
const (
	// Scan is the number of neighbours examined for one call or request.
	Scan = 1 << 12
	// Near is the number of neighbours examined where only the closest can matter.
	Near = 32
	// InFlight is the number of earlier requests that may still be in progress during a call.
	InFlight = 128
)
