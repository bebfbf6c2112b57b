package storewrap

import (
	"slices"
	"sync"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/capture"
)

const (
	maxBufferedKeys  = 256
	maxBufferedBytes = 32 << 20
	// maxSeen bounds the contents that are remembered for one key.
	maxSeen = 16
)

// buffer is what one request knows of the keys that it has used.
type buffer struct {
	mu      sync.Mutex
	slots   map[slotKey]*slot
	written int // slots that have been written
	bytes   int
}

type slotKey struct {
	owner *wrapped
	key   string
}

type slot struct {
	seen     []content // what the request has read or written, oldest first
	writes   int       // how many have begun
	inFlight int
	latest   *ownWrite // nil when the store alone knows the value
	lagging  bool      // the store has yet to catch up with the request's writes
}

// ownWrite is an acknowledged write or delete. It never changes.
type ownWrite struct {
	answer             // its value is kept only if the store lagged
	replaced []content // what the request knew the key to hold before
	proof    content   // the old value that came back in place of this write, if one did
	lagged   bool      // the store was behind this write, or the one before it
	tick     uint32    // of writeClock, as the write began
	until    time.Time // the end of the window, or of the TTL
}

// answer is the result of a read.
type answer struct {
	value   []byte
	found   bool
	content content
}

// replaces reports whether the key held c before the write, and has not been
// given it again by this process.
func (w *ownWrite) replaces(key *capture.Key, c content) bool {
	before, after := c.writtenAt(w.tick)
	_, changedUnseen := unknownContent(key).writtenAt(w.tick)
	return c != w.content && !after && !changedUnseen && (before || slices.Contains(w.replaced, c))
}

// disproved reports whether the old value that came back turned out to be a
// newer write of this process, which had not yet returned at the time.
func (w *ownWrite) disproved(key *capture.Key) bool { return w.proof != 0 && !w.replaces(key, w.proof) }

// latest returns the request's last write of the key, if it is still within its window.
func (b *buffer) latest(key slotKey, now time.Time) (own *ownWrite, lagging bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.slots[key]
	if s == nil || s.latest == nil || !now.Before(s.latest.until) {
		return nil, false
	}
	return s.latest, s.lagging
}

// saw takes note of what the store answered, and the request was given.
func (b *buffer) saw(key slotKey, c content) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.slots[key]
	if s == nil {
		if len(b.slots)-b.written == maxBufferedKeys {
			return
		}
		s = new(slot)
		b.slots[key] = s
	}
	s.remember(c)
	switch {
	case s.latest == nil:
	case c != s.latest.content:
		b.hold(s, nil, false)
	default:
		s.lagging = false
	}
}

// awaits reports whether own is still the key's last write, and the store has yet to show it.
func (b *buffer) awaits(key slotKey, own *ownWrite) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.slots[key]
	return s.latest == own && s.lagging
}

// trust leaves the key's reads to the store from now on, unless it has been written since own.
func (b *buffer) trust(key slotKey, own *ownWrite) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.slots[key]
	if s.latest == own {
		s.lagging = false
	}
}

// remember makes c the last content to be forgotten.
func (s *slot) remember(c content) {
	s.seen = slices.DeleteFunc(s.seen, func(known content) bool { return known == c })
	s.seen = append(s.seen[max(0, len(s.seen)+1-maxSeen):], c)
}

func (b *buffer) hold(s *slot, own *ownWrite, lagging bool) {
	b.bytes += own.size() - s.latest.size()
	s.latest, s.lagging = own, lagging
}

func (w *ownWrite) size() int {
	if w == nil {
		return 0
	}
	return len(w.value)
}

// turn is one write's place among the request's writes of a key.
type turn struct {
	number  int
	alone   bool // no other write was under way
	lagging bool
	seen    []content
}

// begin empties the key's slot for a write. It fails if the buffer is full.
func (b *buffer) begin(key slotKey) (turn, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.slots[key]
	if s == nil {
		s = new(slot)
	}
	if s.writes == 0 {
		if b.written == maxBufferedKeys {
			return turn{}, false
		}
		b.written++
		b.slots[key] = s
	}
	s.writes++
	s.inFlight++
	t := turn{number: s.writes, alone: s.inFlight == 1, lagging: s.lagging, seen: slices.Clone(s.seen)}
	b.hold(s, nil, false)
	return t, true
}

// finish ends a write. It keeps one that is usable, fits, and crossed no other.
func (b *buffer) finish(key slotKey, t turn, own *ownWrite, usable bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.slots[key]
	s.inFlight--
	for _, c := range t.seen {
		s.remember(c)
	}
	if own.proof != 0 {
		s.remember(own.proof) // a stalled store goes on showing it
	}
	s.remember(own.content)
	if usable && t.alone && t.number == s.writes && b.bytes+own.size() <= maxBufferedBytes {
		b.hold(s, own, t.lagging)
	}
}
