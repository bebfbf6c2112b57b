package storewrap

import (
	"cmp"
	"sync/atomic"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

// The process remembers the order of its recent writes, through any wrapper or
// hook. That tells the buffer whether a value is older or newer than its own.
var (
	writeClock  atomic.Uint32
	lastWritten capture.Recent // from a content to the tick at which it was last written
)

// content identifies what one key holds: a value, or none.
type content diag.ID

// contentOf takes a fingerprint, or zero for a key that is absent.
func contentOf(key *capture.Key, fingerprint diag.ID) content {
	return content(cmp.Or(fingerprint, key.ID))
}

// unknownContent stands for whatever an opaque write has left in the key.
func unknownContent(key *capture.Key) content { return ^content(key.ID) }

// noteWrite takes note of a finished write or delete. One that failed may still have landed.
func noteWrite(call *Call) {
	written := contentOf(&call.key, call.entry.Value)
	if call.entry.Is(diag.Opaque) {
		written = unknownContent(&call.key)
	}
	lastWritten.Put(uint64(written), writeClock.Add(1))
}

// writtenAt reports whether this process last wrote c up to a tick, or after it.
// Both are false if it did not write c, or has forgotten.
func (c content) writtenAt(tick uint32) (before, after bool) {
	last, known := lastWritten.Get(uint64(c))
	after = int32(last-tick) > 0 // the clock wraps around
	return known && !after, known && after
}
