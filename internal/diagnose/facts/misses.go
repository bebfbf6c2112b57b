package facts

import (
	"cmp"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Miss is a read that did not find a key which had been written or found, and not deleted.
type Miss struct {
	Read index.Call
	// Write is the latest acknowledged write, and Found the latest read that found the key. Either may be absent.
	Write, Found index.Call
	// Returned is a later read that found the key, although nobody had written it again.
	Returned index.Call
	// Delete is a recorded delete that may have come first, if another instance's clock is wrong.
	Delete index.Call
	// Renewal is the call that last gave the key a TTL, if that is known, and Expired says that it had run out.
	Renewal index.Call
	Expired bool
	// Idle is how long the key had gone unused when it was first missed.
	Idle time.Duration
	// Hits counts the reads that found the key before, and Run the misses in a row.
	Hits, Run int
	// Refilled says that the reader went on to write the key.
	Refilled bool
	Path     Path
	Key      *Key
}

// Last returns the call that last showed that the key existed.
func (m *Miss) Last() index.Call {
	if m.Write.Op == nil || m.Found.Op != nil && m.Found.Start > m.Write.Start {
		return m.Found
	}
	return m.Write
}

// life is whether and until when a key exists, as far as the scan has come.
type life struct {
	found, used, renewal *index.Access
	hits                 int
	whole                wholeLife
	// missing is the number of misses at the end of Misses that nothing has followed yet.
	missing int
	idle    time.Duration // when the first of those began
	// compared says that some read could be compared with a write, and looked that any read followed one.
	compared, looked bool
	writtenBack      bool // some save left the value as it was
	deleted          bool
}

func (l *life) write(w *index.Access) {
	l.used, l.renewal = w, nil
	l.whole.use(w)
	switch {
	case w.Kind == diag.Delete:
		l.found, l.hits, l.deleted = nil, 0, true
	case w.HasTTL:
		l.renewal = w
	}
}

// deadline returns the call whose TTL runs out first, or nil. A field has its own TTL and that of its key.
func (l *life) deadline() *index.Access {
	own, whole := l.renewal, l.whole.renewal
	if own == nil || whole != nil && expiryOf(whole) < expiryOf(own) {
		return whole
	}
	return own
}

func expiryOf(renewal *index.Access) diag.Time { return renewal.Start.Add(renewal.TTL.Duration()) }

func (l *life) expired(read *index.Access) bool {
	renewal := l.deadline()
	return renewal != nil && read.End.Sub(renewal.Start) >= time.Duration(policy.TTLShare*float64(renewal.TTL.Duration()))
}

// wholeLife is the lifetime that a field has from its key.
type wholeLife struct {
	// latest is the call that last gave the key a TTL. So is renewal, unless the
	// key may have expired before that call and been made anew without the field.
	renewal, latest *index.Access
}

func (w *wholeLife) renew(a *index.Access) {
	if a.TTL == 0 {
		return
	}
	if w.renewal == nil || a.End < expiryOf(w.renewal) {
		w.renewal = a
	}
	w.latest = a
}

// use takes note of a write, a delete or a read that found the field.
func (w *wholeLife) use(a *index.Access) {
	gone := a.Kind == diag.Delete && a.Field == 0
	if gone || w.latest != nil && a.Start.Sub(w.latest.End) > w.latest.TTL.Duration() {
		w.latest = nil
	}
	w.renewal = w.latest
}

// visitHit takes note of a read that found the key.
func (s *scan) visitHit(read *index.Access) {
	l := &s.life
	l.looked = l.looked || s.written != index.None
	if read.Is(diag.Deduced) && read.Is(diag.Opaque) {
		return
	}
	if l.missing > 0 && s.Misses[len(s.Misses)-1].Read.End < read.Op.Start {
		// A write that begins during the read may have served it.
		coming := s.begun < len(s.reg.Writes) && !read.Before(&s.reg.Calls[s.reg.Writes[s.begun]])
		for i := len(s.Misses) - l.missing; i < len(s.Misses) && !coming; i++ {
			s.Misses[i].Returned = read.Call
		}
		s.endMisses()
	}
	switch {
	case read.HasTTL:
		l.renewal = read
	case l.renewal != nil && read.Start.Sub(l.renewal.End) > l.renewal.TTL.Duration():
		l.renewal = nil // something renews it unseen
	}
	l.found, l.used, l.hits = read, read, l.hits+1
	l.whole.use(read)
	if s.written != index.None {
		s.tally.hits++
	}
}

// endMisses closes a run of misses.
func (s *scan) endMisses() {
	for i := len(s.Misses) - s.life.missing; i < len(s.Misses); i++ {
		s.Misses[i].Run = s.life.missing
	}
	s.life.missing = 0
}

func (s *scan) visitMiss(i int32) {
	read, l := &s.reg.Calls[i], &s.life
	l.looked = l.looked || s.written != index.None
	// An opaque read may have missed only a part of the value, such as a field of a hash.
	if read.Is(diag.Opaque) && (read.Kind != diag.Exists || read.Is(diag.Deduced)) {
		return
	}
	barrier := s.barrierOf(read)
	if s.absence.doubtful || s.sourceOf(&s.absence, read, barrier) != nil {
		s.excuseRefusals(read.Call, Deleted)
		return
	}
	if barrier == nil && (l.found == nil || !l.found.Before(read)) {
		return
	}
	last := cmp.Or(barrier, l.found)
	if s.readAgain(read, last) {
		return
	}
	if l.missing == 0 {
		l.idle = read.Start.Sub(l.used.End)
	}
	expired := l.expired(read)
	var refill *index.Access
	for next := range s.following(read) {
		if next.Kind == diag.Write {
			refill = next
			break
		}
	}
	// Some commands leave no key behind. A cache that is filled with what it held has lost nothing.
	harmless := expired || !s.reg.Comparable || refill != nil && refill.Version == last.Version
	if harmless && len(s.Sufferers(read.Call)) == 0 {
		return
	}
	miss := Miss{
		Read: read.Call, Write: callOf(barrier), Found: callOf(l.found), Renewal: callOf(l.deadline()), Expired: expired,
		Idle: l.idle, Hits: l.hits, Refilled: refill != nil, Path: pathOf(last, read), Key: s.sharedKey(),
	}
	for _, d := range []*index.Access{s.reg.At(s.absence.latest), s.reg.At(s.absence.coming)} {
		neighbour := read
		if d != nil && d.Start < read.Start {
			neighbour = barrier
		}
		if d != nil && neighbour != nil && d.Instance != neighbour.Instance {
			miss.Delete = d.Call
		}
	}
	s.notes[i].stale = !expired
	s.Misses, l.missing = appendMany(s.Misses, miss), l.missing+1
}
