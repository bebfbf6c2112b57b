package storewrap

import (
	"bytes"
	"sync"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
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
	latest   content   // of the last write to begin
	inFlight int       // writes that have begun and not returned
	doubtful bool      // one failed or crossed another, so the store alone knows the value
	expiry   time.Time // the earliest at which the store may drop the value; zero for never
	until    time.Time // the end of the window
}

// content is what a write or delete leaves in the store.
type content struct {
	found       bool
	fingerprint diag.ID
}

func contentOf(call *Call) content {
	return content{call.entry.Kind == diag.Write, call.entry.Value}
}

// held is a value as the store acknowledged it. Its bytes never change.
type held struct {
	content
	owner *wrapped
	value []byte
}

func bufferOf(r *capture.Recorder, create bool) *buffer {
	var newBuffer func() any
	if create {
		newBuffer = func() any { return &buffer{slots: map[string]*slot{}} }
	}
	b, _ := r.Attachment(newBuffer).(*buffer)
	return b
}

// with calls f on the key's slot, if it has one.
func (b *buffer) with(key string, f func(*slot)) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.slots[key]; s != nil {
		f(s)
	}
}

func (b *buffer) get(owner *wrapped, key string, now time.Time) (h held, ok bool) {
	b.with(key, func(s *slot) {
		if ok = s.owner == owner && now.Before(s.until) && (s.expiry.IsZero() || now.Before(s.expiry)); ok {
			h = s.held
		}
	})
	return h, ok
}

func (b *buffer) forget(key string) { b.with(key, b.doubt) }

// witness takes note of a finished write or delete. One that left the same
// content does no harm: that is how nested wrappers each see one call.
func (b *buffer) witness(call *Call) {
	b.with(call.key, func(s *slot) {
		if call.entry.Is(diag.Failed|diag.Opaque|diag.Append) || contentOf(call) != s.latest {
			b.doubt(s)
		} else if ttl := call.entry.TTL; ttl > 0 {
			s.expireBy(call.start.Add((ttl - 1).Duration())) // it was rounded up
		}
	})
}

func (b *buffer) doubt(s *slot) {
	b.hold(s, held{})
	s.doubtful = true
}

func (b *buffer) hold(s *slot, h held) {
	b.bytes += len(h.value) - len(s.value)
	s.held = h
}

func (s *slot) expireBy(t time.Time) {
	if s.expiry.IsZero() || t.Before(s.expiry) {
		s.expiry = t
	}
}

// claim is a write on its way to the store.
type claim struct {
	buffer *buffer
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
		c.held = held{contentOf(call), owner, bytes.Clone(value)}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.slots[call.key]
	if s == nil {
		if len(b.slots) == maxBufferedKeys {
			return claim{}
		}
		s = new(slot)
		b.slots[call.key] = s
	}
	b.hold(s, held{})
	if s.inFlight == 0 {
		s.doubtful, s.expiry = false, time.Time{}
	} else if contentOf(call) != s.latest {
		s.doubtful = true
	}
	s.latest = contentOf(call)
	s.inFlight++
	return c
}

// settle follows the call's End, and keeps the value if it is certain to be
// what the store now holds.
func (c claim) settle(call *Call) {
	b := c.buffer
	b.with(call.key, func(s *slot) {
		s.inFlight--
		if !s.doubtful && b.bytes-len(s.value)+len(c.held.value) <= maxBufferedBytes {
			b.hold(s, c.held)
			s.until = call.recorder.Now().Add(call.observer.window)
		}
	})
}
