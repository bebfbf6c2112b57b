package storewrap

import (
	"bytes"
	"sync"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

const (
	maxBufferedKeys  = 256
	maxBufferedBytes = 32 << 20
)

// buffer holds one request's latest writes. Its methods work on nil, which is
// the buffer of a call outside any request.
type buffer struct {
	mu    sync.Mutex
	slots map[string]*slot
	bytes int
}

type slot struct {
	held
	until    time.Time
	inFlight int  // writes that have begun and not returned
	crossed  bool // two of them overlapped, so the store alone knows which won
}

// held is a value as the store acknowledged it. Its bytes never change.
type held struct {
	owner       *wrapped
	value       []byte
	found       bool
	size        diag.Size
	fingerprint diag.ID
}

func (h held) copy() []byte { return bytes.Clone(h.value) }

func bufferOf(r *diag.Recorder, create bool) *buffer {
	var newBuffer func() any
	if create {
		newBuffer = func() any { return &buffer{slots: map[string]*slot{}} }
	}
	b, _ := r.Attachment(newBuffer).(*buffer)
	return b
}

func (b *buffer) get(owner *wrapped, key string, now time.Time) (held, bool) {
	if b == nil {
		return held{}, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.slots[key]; s != nil && s.owner == owner && now.Before(s.until) {
		return s.held, true
	}
	return held{}, false
}

func (b *buffer) forget(key string) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.slots[key]; s != nil {
		b.empty(s)
	}
}

func (b *buffer) empty(s *slot) {
	b.bytes -= len(s.value)
	s.held = held{}
}

// claim is a write on its way to the store.
type claim struct {
	buffer *buffer
	slot   *slot
	held   held
}

// claim empties the key's slot and copies the value, which the store or the
// caller may reuse.
func (b *buffer) claim(owner *wrapped, call *Call, value []byte) claim {
	if b == nil {
		return claim{}
	}
	c := claim{buffer: b}
	if len(value) <= maxBufferedBytes {
		c.held = held{owner, bytes.Clone(value), call.entry.Kind == diag.Write, call.entry.Size, call.entry.Value}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.slot = b.slots[call.key]; c.slot == nil {
		if len(b.slots) == maxBufferedKeys {
			return claim{}
		}
		c.slot = new(slot)
		b.slots[call.key] = c.slot
	}
	b.empty(c.slot)
	c.slot.crossed = c.slot.inFlight > 0
	c.slot.inFlight++
	return c
}

// settle keeps the value if it is certain to be what the store now holds.
func (c claim) settle(acknowledged bool, until time.Time) {
	b, s := c.buffer, c.slot
	b.mu.Lock()
	defer b.mu.Unlock()
	s.inFlight--
	if acknowledged && !s.crossed && b.bytes+len(c.held.value) <= maxBufferedBytes {
		s.held, s.until = c.held, until
		b.bytes += len(s.value)
	}
}
