package diag

import (
	"math"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// Op is one call to a store. It took effect at some moment from Start to End.
type Op struct {
	Start, End   Time
	Value        ID // fingerprint; zero when there is no value or it is unknown
	Kind         OpKind
	Share        Share // that its instance kept, if the call has a span of its own
	Store        Store
	Flags        OpFlags
	Instance     Instance
	Size         Size
	TTL          Millis // the lifetime that the call gave the key; zero when unknown, unlimited or unchanged
	Lag          Micros // of a write in a store's log: how long it took to reach the slowest replica; zero when unknown
	Key          ID
	Field        ID // the part of the key's value, such as a field of a Redis hash; zero for all of it
	Seq          uint64
	Trace        trace.TraceID
	Span, Parent trace.SpanID
}

// Is reports whether any of the flags is set.
func (o *Op) Is(flags OpFlags) bool { return o.Flags&flags != 0 }

// Mutates reports whether the operation is a write or a delete.
func (o *Op) Mutates() bool { return o.Kind.Mutates() }

// Absent reports whether the operation found the key absent or left it so.
func (o *Op) Absent() bool { return o.Kind == Delete || o.Is(Miss) }

// Store tells apart the wrapped stores of one instance. Zero means that the
// source does not say.
type Store uint16

// Size is a count of bytes, or NoSize.
type Size int32

// NoSize marks an absent or unseen value.
const NoSize Size = -1

// SizeOf converts n, saturating at 2 GiB.
func SizeOf(n int64) Size { return Size(max(min(n, math.MaxInt32), -1)) }

// Millis is a duration in milliseconds.
type Millis uint32

// MillisOf rounds d up, saturating at about 49 days.
func MillisOf(d time.Duration) Millis {
	if d <= 0 {
		return 0
	}
	return Millis(min((d-1)/time.Millisecond+1, math.MaxUint32))
}

// Duration converts m.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// Micros is a duration in microseconds.
type Micros uint32

// MicrosOf rounds d up, saturating at about 71 minutes.
func MicrosOf(d time.Duration) Micros {
	if d <= 0 {
		return 0
	}
	return Micros(min((d-1)/time.Microsecond+1, math.MaxUint32))
}

// Duration converts m.
func (m Micros) Duration() time.Duration { return time.Duration(m) * time.Microsecond }

// OpKind names a store call.
type OpKind uint8

// The store calls.
const (
	Read OpKind = iota + 1
	Write
	Delete
	Exists
)

var opKinds = []string{"", "read", "write", "delete", "exists"}

func (k OpKind) String() string { return opKinds[k] }

// Mutates reports whether the kind is Write or Delete.
func (k OpKind) Mutates() bool { return k == Write || k == Delete }

// ParseOpKind returns zero for an unknown name.
func ParseOpKind(name []byte) OpKind { return parseName[OpKind](opKinds, name) }

// OpFlags state what a request saw, never a cause.
type OpFlags uint32

// Flags that the header shows.
const (
	Buffered OpFlags = 1 << iota // the request-local buffer served the read
	Miss                         // no such key
	Failed                       // the store returned an error
	Stale                        // the read returned a value that this request had replaced
	Changed                      // the read followed this request's write and returned a value new to it
	Canceled                     // the error was the caller's own cancellation
	Shadow                       // a read behind the buffer, which the handler never saw
	Append                       // the key is a log, so a write replaces nothing
	Opaque                       // the call's value cannot be compared with others
	Overlap                      // the read ran alongside a write of the same request
)

// Flags that say where the evidence came from.
const (
	Own            OpFlags = Overlap << (iota + 1) // the key is that of the request's own session
	Untimed                                        // from a header: no time or fingerprint, and Key holds only within the request
	AfterGap                                       // from a header that left out calls just before this one
	TimedOut                                       // with Failed: the caller stopped waiting, so the call may still have taken effect
	LocalKey                                       // Key and Value rest on a secret of this process, so other instances name the key differently
	SizeOnly                                       // the source has no fingerprints, so Value stands for the size alone
	Deduced                                        // the source shows no replies, so a read's result is what its node must have held
	Unacknowledged                                 // the source does not show whether the store accepted this write
	Connection                                     // Parent names a connection and not a request
	Pooled                                         // with Connection: requests share connections, so Parent does not group one request's calls
	FromReplica                                    // a replica served the read
	Watched                                        // with Connection: a probe saw the call in the store's log, and its times are on the probe's clock
	Unreplicated                                   // with FromReplica: no write of the key had reached that replica yet
	Inspection                                     // with Watched: the probe itself asked whether the key exists, after a request had failed
	Shifted                                        // with FromReplica: that replica was behind throughout, which was taken for a difference between clocks
	Listed                                         // the call is listed in its request's span, and has no span of its own
	CopiedCall                                     // copied as evidence, with aliases for its instance and its key
)

// flagNames is in the order of the bits.
var flagNames = []string{"buf", "miss", "err", "stale", "changed", "canceled", "shadow", "append", "opaque", "overlap"}

// Names returns the flags that the header shows.
func (f OpFlags) Names() []string {
	var names []string
	for bit, name := range flagNames {
		if f&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func parseName[T ~uint8](names []string, name []byte) T {
	for i, n := range names {
		if n == string(name) {
			return T(i)
		}
	}
	return 0
}
