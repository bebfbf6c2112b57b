package index

import (
	"cmp"
	"iter"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Access is a call within its key's history.
type Access struct {
	Call
	// Start and End are the call's times, corrected for clocks that are known to be wrong.
	Start, End diag.Time
	// These are copies of the call's, close at hand for scanning.
	Instance diag.Instance
	Flags    diag.OpFlags
	Kind     diag.OpKind
	// HasValue and HasTTL say that the call's Value and TTL are not zero.
	HasValue, HasTTL bool
	Store            diag.Store
	// Site tells apart the places in a program that make calls: it combines the
	// request's method and tool with how many calls the request had made on the key.
	Site uint16
	// Version numbers the distinct values of the register.
	Version int32
	// Wrote and Loaded are the same actor's latest write and latest read from the
	// store before this call, and Next is its next call.
	Wrote, Loaded, Next int32
}

// Is reports whether any of the flags is set.
func (a *Access) Is(flags diag.OpFlags) bool { return a.Flags&flags != 0 }

// Mutates reports whether the call is a write or a delete.
func (a *Access) Mutates() bool { return a.Kind.Mutates() }

// Absent reports whether the call found the key absent or left it so.
func (a *Access) Absent() bool { return a.Kind == diag.Delete || a.Is(diag.Miss) }

// SameActor reports whether one actor made both calls.
func (a *Access) SameActor(b *Access) bool { return a.Actor == b.Actor && a.Actor != None }

// Before reports whether a ended before b began, by their clocks. Intervals are
// closed, so equal times order only the calls of one actor.
func (a *Access) Before(b *Access) bool {
	if !a.SameActor(b) {
		return a.End < b.Start
	}
	plainly := a.End < b.Start && a.Instance == b.Instance // spares a look at the calls themselves
	return plainly || a.Op.End <= b.Op.Start && (a.Op.Start < b.Op.Start || a.Seq < b.Seq)
}

// Register is the history of one key in one store, or of one field of that key.
type Register struct {
	// Field is zero for the calls on a whole key. Split says that the key has
	// fields, whose registers then judge what those calls did.
	Field diag.ID
	Split bool
	// Borrowed counts the calls on the whole key among a field's.
	Borrowed int

	Calls  []Access // by start
	Writes []int32  // writes and deletes, refused ones too, by start
	// Versions is the number of distinct values. The key's absence counts as one.
	Versions int
	// Repeats counts the spans that were sent more than once.
	Repeats int
	// OneInstance says that a single known instance made every call.
	OneInstance bool
	// OneStore says that every call names the same store.
	OneStore bool
	// Comparable says that every write replaced the value with a known one.
	Comparable bool
	// Steps holds where the sequence numbers of the calls refute their clock.
	Steps []Step

	touched diag.Time // only keeps the compiler from dropping reads that fill the cache
}

// At returns call i, or nil for None and past the last.
func (reg *Register) At(i int32) *Access {
	if uint(i) >= uint(len(reg.Calls)) {
		return nil
	}
	return &reg.Calls[i]
}

// Stretches divides the positions of the calls into ranges, in order. For
// each, it brings the calls that follow into the processor's cache.
func (reg *Register) Stretches() iter.Seq2[int32, int32] {
	return func(yield func(from, to int32) bool) {
		n := int32(len(reg.Calls))
		for from := int32(0); from < n; from += stride {
			for i := from + stride; i < min(from+2*stride, n); i++ {
				reg.touched = reg.Calls[i].Start
			}
			if !yield(from, min(from+stride, n)) {
				return
			}
		}
	}
}

// View is what an earlier look at the calls has shown. The zero value takes them as recorded.
type View struct {
	// Ahead says how far each instance's clock is ahead.
	Ahead map[diag.Instance]diag.Time
	// Separate numbers the wrappers that are stores of their own. Calls under
	// different numbers go into different registers.
	Separate map[Wrapper]diag.Store
}

// Wrapper is one wrapped store of one instance.
type Wrapper struct {
	Instance diag.Instance
	Store    diag.Store
	filler   uint16 // without padding, a map hashes it as one word
}

// WrapperOf returns the wrapper of an instance's store.
func WrapperOf(instance diag.Instance, store diag.Store) Wrapper { return Wrapper{instance, store, 0} }

// Wrapper returns the wrapper through which the call went.
func (a *Access) Wrapper() Wrapper { return WrapperOf(a.Instance, a.Store) }

// walk is one iteration over the registers. It reuses its memory from key to key.
type walk struct {
	*Index
	view View
	reg  Register
	// latest holds each actor's last call, counted from one over all registers so far. Passed is how many calls those had.
	latest []int32
	passed int32
	// loaded is how far the history has been read ahead. Touched only keeps the compiler from dropping those reads.
	loaded  int32
	touched uint64

	sorter       Sorter
	order, bySeq []Ranked
	values       table
	instances    instanceProgress
}

// Registers iterates over the keys. Each register is valid until the next.
func (x *Index) Registers(view View) iter.Seq[*Register] {
	return func(yield func(*Register) bool) {
		w := walk{Index: x, view: view, latest: make([]int32, x.actors)}
		for _, key := range x.keyCalls {
			rest := w.orderCalls(key)
			if view.Separate != nil {
				slices.SortStableFunc(rest, func(a, b Ranked) int { return cmp.Compare(w.storeOf(a), w.storeOf(b)) })
			}
			for len(rest) > 0 {
				n := w.inFirstStore(rest)
				if !w.visit(rest[:n], yield) {
					return
				}
				rest = rest[n:]
			}
		}
	}
}

// visit yields the register of one key in one store, or those of its fields.
func (w *walk) visit(order []Ranked, yield func(*Register) bool) bool {
	w.arrange(order)
	if w.reg.Split {
		return w.visitFields(yield)
	}
	return yield(&w.reg)
}

func (w *walk) storeOf(call Ranked) diag.Store {
	op := w.History.Ops.At(int(call.At))
	return w.view.Separate[WrapperOf(op.Instance, op.Store)]
}

// inFirstStore counts the calls that went to the same store as the first.
func (w *walk) inFirstStore(calls []Ranked) int {
	if w.view.Separate == nil {
		return len(calls)
	}
	n := 1
	for n < len(calls) && w.storeOf(calls[n]) == w.storeOf(calls[0]) {
		n++
	}
	return n
}

// arrange fills the register with calls that are in order. It drops repeats, and ties each call to its actor's earlier ones.
func (w *walk) arrange(order []Ranked) {
	reg := &w.reg
	var fields diag.ID
	var repeatedSpans int
	calls, kept := Resize(reg.Calls, len(order)), int32(0)
	w.reset(len(order))
	bySeq := Resize(w.bySeq, len(order))
	for n, call := range order {
		if len(order) > cachedCalls && n%stride == 0 {
			w.loadAll(order[n:min(n+stride, len(order))])
		}
		op, a := w.History.Ops.At(int(call.At)), &calls[kept]
		a.Op, a.Actor, a.Start, a.End = op, w.actorOf[call.At], diag.Time(call.Rank), diag.Time(call.Rank)+op.End-op.Start
		a.Instance, a.Flags, a.Store, a.Kind = op.Instance, op.Flags, op.Store, op.Kind
		a.HasValue, a.HasTTL = op.Value != 0, op.TTL != 0
		if repeats(calls[:kept], a) {
			if !op.Is(diag.Listed) {
				repeatedSpans++
			}
			continue
		}
		fields |= op.Field
		w.admit(calls[:kept], a)
		bySeq[kept] = Ranked{int64(op.Seq), kept}
		kept++
	}
	reg.Calls, reg.Repeats, reg.Versions, reg.Split = calls[:kept], repeatedSpans, len(w.values.hashes), fields != 0
	reg.Steps, w.bySeq = w.widenSteps(reg.Calls, bySeq[:kept]), bySeq
	w.passed += kept
}

// reset empties the register, for that many calls.
func (w *walk) reset(calls int) {
	reg := &w.reg
	reg.Writes, reg.Field, reg.Borrowed = Resize(reg.Writes, calls)[:0], 0, 0
	reg.OneInstance, reg.OneStore, reg.Comparable = true, true, true
	w.values.reset(calls / 2) // most values are both written and read
}

// admit enters a call that follows kept in the register.
func (w *walk) admit(kept []Access, a *Access) {
	reg, n := &w.reg, len(kept)
	if n > 0 && kept[n-1].Value == a.Value {
		a.Version = kept[n-1].Version
	} else {
		a.Version = w.values.add(uint64(a.Value))
	}
	w.follow(kept, a)
	if a.Mutates() {
		reg.Writes = append(reg.Writes, int32(n))
		known := !a.Is(diag.Opaque|diag.Append) && (a.Kind == diag.Delete || a.HasValue || a.Is(diag.Failed))
		reg.Comparable = reg.Comparable && known
	}
	reg.OneInstance = reg.OneInstance && a.Instance != 0 && (n == 0 || a.Instance == kept[0].Instance)
	reg.OneStore = reg.OneStore && (n == 0 || a.Store == kept[0].Store)
}

// follow ties a call, which will be appended to kept, to its actor's previous call, if that is on this key.
func (w *walk) follow(kept []Access, a *Access) {
	previous := None
	if a.Actor != None {
		previous, w.latest[a.Actor] = w.latest[a.Actor]-1-w.passed, w.passed+int32(len(kept))+1
	}
	a.Next = None
	if previous < 0 {
		a.Site, a.Wrote, a.Loaded = w.site(a.Actor, a.Key), None, None
		return
	}
	p := &kept[previous]
	p.Next, a.Site, a.Wrote, a.Loaded = int32(len(kept)), p.Site+1, p.Wrote, p.Loaded
	switch {
	case p.Mutates():
		a.Wrote = previous
	case p.Kind != diag.Read || p.Is(diag.Buffered|diag.Shadow|diag.Failed):
	case p.Is(diag.Opaque):
		a.Loaded = None // it may have shown the actor a newer value
	default:
		a.Loaded = previous
	}
}

// repeats reports whether a is a span that was sent twice, perhaps once with
// its times rounded to microseconds.
func repeats(kept []Access, a *Access) bool {
	const microsecond = 1000
	for i := len(kept) - 1; i >= max(0, len(kept)-policy.InFlight) && a.Start-kept[i].Start <= microsecond; i-- {
		k := &kept[i]
		if k.Kind == a.Kind && k.Value == a.Value && k.Span == a.Span && k.Trace == a.Trace && k.Seq == a.Seq && k.Parent == a.Parent {
			return true
		}
	}
	return false
}
