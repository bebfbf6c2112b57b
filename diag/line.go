package diag

import (
	"math/bits"
	"slices"
	"strconv"
	"time"
)

// The response headers.
const (
	HeaderName         = "X-Mcp-Diag"
	InstanceHeaderName = "X-Mcp-Diag-Instance"
)

// maxHeader keeps the header, with its name, under 1 KiB.
const maxHeader = 1000

// maxEntries is more entries than fit in a header.
const maxEntries = 128

// Entry is one operation of a [Line].
type Entry struct {
	Op
	Omitted int           // calls left out just before this one
	Wait    time.Duration // spent waiting for a lock before this call
}

// Suspicious reports whether the entry is a sign of trouble in itself.
func (e *Entry) Suspicious() bool { return e.Is(Stale|Changed|Failed) && !e.Is(Canceled) }

// SameKey reports whether both calls are on one key of one store.
func (e *Entry) SameKey(other *Entry) bool { return e.Key == other.Key && e.Store == other.Store }

// Covers reports whether the call is on all that the other is on: the same field, or the whole of its key.
func (e *Entry) Covers(other *Entry) bool {
	return e.SameKey(other) && (e.Field == 0 || e.Field == other.Field)
}

// Line is the store calls of one request, in order.
type Line []Entry

// Suspicious reports whether any entry is.
func (l Line) Suspicious() bool {
	return slices.ContainsFunc(l, func(e Entry) bool { return e.Suspicious() })
}

// String encodes the line as the value of X-Mcp-Diag. A line too long for
// that keeps its suspicious calls and its two ends, and has "+N-more" where
// calls are left out.
func (l Line) String() string {
	if len(l) > maxEntries {
		l = l.cut(maxEntries)
	}
	var buf [256]byte
	text := l.encode(buf[:0], nil)
	for keep := min(len(l)-1, 48); len(text) > maxHeader; keep -= max(1, keep/8) {
		text = l.cut(keep).encode(text[:0], nil)
	}
	return string(text)
}

// Compact encodes the whole line with keys, fingerprints, times and sequence
// numbers, the last two counted from the request's.
func (l Line) Compact(r *Request) string {
	var buf [512]byte
	return string(l.encode(buf[:0], r))
}

// Evidence calls mark for suspicious entry i and for the entries that a
// reader needs beside it: the write before it and the read before that.
func (l Line) Evidence(i int, mark func(int)) {
	mark(i)
	write := l[i].Mutates()
	for j := i - 1; j >= 0; j-- {
		if !l[j].Covers(&l[i]) || l[j].Kind == Exists || l[j].Mutates() == write {
			continue
		}
		mark(j)
		if write {
			return
		}
		write = true
	}
}

// cut returns at most n entries. In order of precedence: the last, the first
// suspicious one with its evidence, the others, their evidence, the two ends.
func (l Line) cut(n int) Line {
	keep := make([]bool, len(l))
	mark := func(i int) {
		if n > 0 && !keep[i] {
			keep[i] = true
			n--
		}
	}
	mark(len(l) - 1)
	first := slices.IndexFunc(l, func(e Entry) bool { return e.Suspicious() })
	if first >= 0 {
		l.Evidence(first, mark)
	}
	for i := range l {
		if l[i].Suspicious() {
			mark(i)
		}
	}
	for i := range l {
		if n > 0 && l[i].Suspicious() {
			l.Evidence(i, mark)
		}
	}
	for i := range l {
		mark(i)
		mark(len(l) - 1 - i)
	}
	var short Line
	omitted := 0
	for i, e := range l {
		omitted += e.Omitted
		if !keep[i] {
			omitted++
			continue
		}
		e.Omitted, omitted = omitted, 0
		short = append(short, e)
	}
	return short
}

// encode writes the compact form when r is not nil.
func (l Line) encode(b []byte, r *Request) []byte {
	others := make([]int, 0, 8) // the index of the first call on each alias
	ownNamed := false
	for i := range l {
		e := &l[i]
		if i > 0 {
			b = append(b, ' ')
		}
		if e.Omitted > 0 {
			b = append(strconv.AppendInt(append(b, '+'), int64(e.Omitted), 10), "-more "...)
		}
		b = append(append(b, e.Kind.String()...), '(')
		var first bool
		if e.Is(Own) {
			b = append(b, "id"...)
			first, ownNamed = !ownNamed, true
		} else {
			n := slices.IndexFunc(others, func(j int) bool { return l[j].SameKey(e) })
			first = n < 0
			if first {
				n, others = len(others), append(others, i)
			}
			b = strconv.AppendInt(append(b, 'k'), int64(n+1), 10)
		}
		b = append(b, ')')
		if e.Size >= 0 {
			b = append(strconv.AppendInt(append(b, '='), int64(e.Size), 10), 'B')
		}
		b = e.appendFlags(b, r, first, l.fieldAlias(i))
	}
	return b
}

// fieldAlias numbers the fields in the order of their first calls. It is zero for a call on a whole key.
func (l Line) fieldAlias(i int) int {
	if l[i].Field == 0 {
		return 0
	}
	earlier := make([]ID, 0, 16)
	for j := 0; l[j].Field != l[i].Field; j++ {
		if l[j].Field != 0 && !slices.Contains(earlier, l[j].Field) {
			earlier = append(earlier, l[j].Field)
		}
	}
	return len(earlier) + 1
}

func (e *Entry) appendFlags(b []byte, r *Request, nameKey bool, fieldAlias int) []byte {
	open := len(b)
	switch {
	case e.Field == 0:
	case r != nil:
		b = e.Field.appendHex(append(b, ",field:"...))
	default:
		b = strconv.AppendInt(append(b, ",field:"...), int64(fieldAlias), 10)
	}
	for shown := e.Flags & (1<<len(flagNames) - 1); shown != 0; shown &= shown - 1 {
		b = append(append(b, ','), flagNames[bits.TrailingZeros32(uint32(shown))]...)
	}
	if e.Is(TimedOut) {
		b = append(b, ",timeout"...)
	}
	if e.Wait > 0 {
		b = append(strconv.AppendInt(append(b, ",wait:"...), int64(MillisOf(e.Wait)), 10), "ms"...)
	}
	if r != nil {
		if nameKey {
			b = e.Key.appendHex(append(b, ",k:"...))
		}
		if e.Is(LocalKey) {
			b = append(b, ",local"...)
		}
		if e.Store != 0 {
			b = strconv.AppendUint(append(b, ",s:"...), uint64(e.Store), 10)
		}
		if e.Value != 0 {
			b = e.Value.appendHex(append(b, ",f:"...))
		}
		if e.TTL > 0 {
			b = strconv.AppendInt(append(b, ",ttl:"...), int64(e.TTL), 10)
		}
		b = strconv.AppendInt(append(b, ",t:"...), int64(e.Start-r.Start), 10)
		b = strconv.AppendInt(append(b, ",d:"...), int64(e.End-e.Start), 10)
		b = strconv.AppendUint(append(b, ",n:"...), e.Seq-r.Seq, 10)
	}
	if len(b) == open {
		return b
	}
	b[open] = '['
	return append(b, ']')
}
