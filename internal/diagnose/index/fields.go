package index

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/mcpdiag/mcpdiag/diag"
)

// A key such as a Redis hash has a register for each field. A call on the whole
// key is lent to each of them, as what it means for that field:
//
//	HSET    a 1   write a
//	HSET    b 2                    write b
//	EXPIRE  60    renew            renew
//	HGETALL a 1   read a           miss
//	DEL           delete           delete
const (
	// lentAround is how many calls of each sort a field borrows from before its first call, and from after its last.
	lentAround = 16
	// lentPerCall bounds the work. A key that would need more lends only its writes, and no miss on it is judged.
	lentPerCall = 64
)

// visitFields yields the parts of the register in hand.
func (w *walk) visitFields(yield func(*Register) bool) bool {
	reg := &w.reg
	for field, calls := range splitFields(reg.Calls) {
		if w.passed > math.MaxInt32/2 {
			clear(w.latest)
			w.passed = 0
		}
		w.reset(len(calls))
		reg.Field, reg.Calls = field, calls
		var read, unseen bool
		for i := range calls {
			a := &calls[i]
			w.admit(calls[:i], a)
			if reg.Borrows(a) {
				reg.Borrowed++
				unseen = unseen || a.Kind == diag.Read && a.Is(diag.Opaque)
			} else {
				read = read || a.Kind == diag.Read
			}
		}
		reg.Versions, reg.Comparable = len(w.values.hashes), reg.Comparable && field != 0 && (read || !unseen)
		w.passed += int32(len(calls))
		if !yield(reg) {
			return false
		}
		reg.Repeats, reg.Steps = 0, nil // they count once for the key
	}
	return true
}

func compareStart(a, b Access) int {
	return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.End, b.End), slices.Compare(a.Span[:], b.Span[:]))
}

// splitFields yields the calls on the whole key under zero, and then those of each field with what it borrows.
func splitFields(calls []Access) iter.Seq2[diag.ID, []Access] {
	return func(yield func(diag.ID, []Access) bool) {
		slices.SortFunc(calls, func(a, b Access) int { return cmp.Or(cmp.Compare(a.Field, b.Field), compareStart(a, b)) })
		var fields [][]Access
		for rest := calls; len(rest) > 0; {
			n := sort.Search(len(rest), func(i int) bool { return rest[i].Field != rest[0].Field })
			fields, rest = append(fields, rest[:n]), rest[n:]
		}
		var whole []Access
		if calls[0].Field == 0 {
			whole, fields = fields[0], fields[1:]
		}
		l := newLender(whole, fields)
		if len(whole) > 0 && !yield(0, whole) {
			return
		}
		var room []Access
		for _, own := range fields {
			room = l.lend(append(room[:0], own...), own)
			if !yield(own[0].Field, room) {
				return
			}
		}
	}
}

// lender holds the calls on a whole key, each sort by start.
type lender struct {
	writes, deletes, renewals, reads []Access
	// listed adds up the sizes of the fields that were recorded with each read of the whole key.
	listed     map[command]diag.Size
	overBudget bool
}

// command is what a read of a whole key has in common with the reads of the fields that it returned.
type command struct {
	start    diag.Time
	instance diag.Instance
	actor    int32
}

func commandOf(a *Access) command { return command{a.Op.Start, a.Instance, a.Actor} }

func newLender(whole []Access, fields [][]Access) *lender {
	l := &lender{listed: map[command]diag.Size{}}
	for _, a := range whole {
		switch {
		case a.Kind == diag.Write:
			a.Flags |= diag.Opaque
			l.writes = append(l.writes, a)
		case a.Kind == diag.Delete:
			a.Actor = None // a request that deletes the key and saves it anew still builds on what it loaded
			l.deletes = append(l.deletes, a)
		case a.Is(diag.Failed | diag.Inspection):
		case a.Kind == diag.Read || a.Absent():
			l.reads = append(l.reads, a)
		case a.TTL > 0:
			l.renewals = append(l.renewals, a)
		}
	}
	lent, calls := 0, len(whole)
	for _, own := range fields {
		calls += len(own)
		lent += len(around(l.deletes, own)) + len(around(l.renewals, own)) + len(around(l.reads, own))
		for i := range own {
			a := &own[i]
			if a.Kind == diag.Read && a.Size > 0 && len(l.reads) > 0 {
				l.listed[commandOf(a)] += a.Size
			}
		}
	}
	l.overBudget = lent > lentPerCall*calls
	return l
}

// around returns the calls from shortly before a field's own until shortly after them.
func around(calls, own []Access) []Access {
	from := sort.Search(len(calls), func(i int) bool { return calls[i].Start >= own[0].Start })
	to := sort.Search(len(calls), func(i int) bool { return calls[i].Start > own[len(own)-1].Start })
	return calls[max(0, from-lentAround):min(len(calls), to+lentAround)]
}

// lend adds what a field borrows to dst, which is a copy of its own calls.
func (l *lender) lend(dst, own []Access) []Access {
	writes := around(l.writes, own)
	dst = append(dst, writes[:min(len(writes), lentAround)]...) // one is enough to stop the comparing
	if l.overBudget {
		for i := range dst {
			if dst[i].Is(diag.Miss) {
				dst[i].Kind, dst[i].Flags = diag.Read, dst[i].Flags|diag.Opaque
			}
		}
	} else {
		dst = append(append(dst, around(l.deletes, own)...), around(l.renewals, own)...)
		for _, read := range around(l.reads, own) {
			if !returnedBy(&read, own) {
				dst = append(dst, l.withoutField(read))
			}
		}
	}
	slices.SortFunc(dst, compareStart)
	return dst
}

// returnedBy reports whether one of a field's calls is a part of a read of the whole key.
func returnedBy(read *Access, own []Access) bool {
	first := sort.Search(len(own), func(i int) bool { return own[i].Start >= read.Start })
	for i := first; i < len(own) && own[i].Start == read.Start; i++ {
		if own[i].Kind == diag.Read && commandOf(&own[i]) == commandOf(read) {
			return true
		}
	}
	return false
}

// withoutField says what a read of the whole key shows of a field that was not recorded
// with it. That is a miss only if the sizes prove that all of its fields were recorded.
func (l *lender) withoutField(read Access) Access {
	switch {
	case read.Is(diag.Miss | diag.Opaque):
	case read.Size == l.listed[commandOf(&read)]:
		miss := *read.Op
		miss.Value, miss.Size, miss.Flags = 0, diag.NoSize, miss.Flags|diag.Miss
		read.Op, read.Flags = &miss, miss.Flags
	default:
		read.Flags |= diag.Opaque
	}
	return read
}

// Borrows reports whether a call of the register is on the whole key, and only lent to this field.
func (reg *Register) Borrows(a *Access) bool { return reg.Field != 0 && a.Field == 0 }
