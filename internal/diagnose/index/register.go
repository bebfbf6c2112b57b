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
	// These are copies of the call's, close at hand for scanning. Value is zero for an absent key.
	Value    diag.ID
	Instance diag.Instance
	Flags    diag.OpFlags
	Store    diag.Store
	Kind     diag.OpKind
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
	return a.Op.End <= b.Op.Start && (a.Op.Start < b.Op.Start || a.Seq < b.Seq)
}

// Register is the history of one key in one store.
type Register struct {
	Calls  []Access // by start
	Writes []int32  // writes and deletes, refused ones too, by start
	// Versions is the number of distinct values. The key's absence counts as one.
	Versions int
	// Repeats counts the spans that were sent more than once.
	Repeats int
	// OneInstance says that a single known instance made every call.
	OneInstance bool
	// Comparable says that every write replaced the value with a known one.
	Comparable bool
	// Steps holds where the sequence numbers of the calls refute their clock.
	Steps []Step

	values table
}

// At returns call i, or nil for None.
func (reg *Register) At(i int32) *Access {
	if i == None {
		return nil
	}
	return &reg.Calls[i]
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
}

// Wrapper returns the wrapper through which the call went.
func (a *Access) Wrapper() Wrapper { return Wrapper{a.Instance, a.Store} }

// Registers iterates over the keys. Each register is valid until the next.
func (x *Index) Registers(view View) iter.Seq[*Register] {
	return func(yield func(*Register) bool) {
		// latest holds each actor's last call as a position in byKey, plus one.
		latest := make([]int32, x.actors)
		var reg Register
		var calls []Access
		from := int32(0)
		for _, to := range x.keyEnds {
			calls = x.gather(calls, x.byKey[from:to], view)
			for rest := calls; len(rest) > 0; {
				reg.Calls, rest = cutStore(rest, view)
				size := len(reg.Calls)
				x.arrange(&reg, latest, from)
				from += int32(size)
				if !yield(&reg) {
					return
				}
			}
		}
	}
}

// gather fetches a key's calls. They lie far apart, so the loop that touches
// them is kept short enough for its cache misses to overlap.
func (x *Index) gather(calls []Access, positions []int32, view View) []Access {
	calls = slices.Grow(calls[:0], len(positions))[:len(positions)]
	for n, i := range positions {
		calls[n].Op, calls[n].Actor = x.History.Ops.At(int(i)), x.actorOf[i]
	}
	for n := range calls {
		a, op := &calls[n], calls[n].Op
		a.Start, a.End, a.Value, a.Site = op.Start, op.End, op.Value, x.brief(a.Actor).site(op.Key)
		a.Instance, a.Flags, a.Store, a.Kind = op.Instance, op.Flags, op.Store, op.Kind
	}
	if view.Ahead != nil {
		for n := range calls {
			ahead := view.Ahead[calls[n].Instance]
			calls[n].Start, calls[n].End = calls[n].Start-ahead, calls[n].End-ahead
		}
	}
	if view.Separate != nil {
		slices.SortStableFunc(calls, func(a, b Access) int { return cmp.Compare(view.Separate[a.Wrapper()], view.Separate[b.Wrapper()]) })
	}
	return calls
}

// cutStore splits off the calls of the first store.
func cutStore(calls []Access, view View) (first, rest []Access) {
	if view.Separate == nil {
		return calls, nil
	}
	n := 1
	for n < len(calls) && view.Separate[calls[n].Wrapper()] == view.Separate[calls[0].Wrapper()] {
		n++
	}
	return calls[:n], calls[n:]
}

// arrange sorts the calls, drops repeats and ties each to its actor's earlier ones.
func (x *Index) arrange(reg *Register, latest []int32, base int32) {
	sortByStart(reg.Calls)
	reg.Writes, reg.OneInstance, reg.Comparable = reg.Writes[:0], true, true
	reg.values.reset(len(reg.Calls))
	kept := reg.Calls[:0]
	for i := range reg.Calls {
		a := &reg.Calls[i]
		if repeats(kept, a) {
			continue
		}
		at := int32(len(kept))
		a.Version, a.Wrote, a.Loaded, a.Next = reg.values.add(uint64(a.Value)), None, None, None
		if a.Actor != None {
			follow(kept, latest[a.Actor]-1-base, a)
			latest[a.Actor] = base + at + 1
		}
		if a.Mutates() {
			reg.Writes = append(reg.Writes, at)
			known := !a.Is(diag.Opaque|diag.Append) && (a.Kind == diag.Delete || a.Value != 0 || a.Is(diag.Failed))
			reg.Comparable = reg.Comparable && known
		}
		kept = kept[:at+1]
		if int(at) != i {
			kept[at] = *a
		}
		reg.OneInstance = reg.OneInstance && a.Instance != 0 && a.Instance == kept[0].Instance
	}
	reg.Calls, reg.Repeats, reg.Versions = kept, len(reg.Calls)-len(kept), len(reg.values.hashes)
	reg.Steps = widenSteps(reg.Calls)
}

// follow ties a call, which will be appended to kept, to its actor's previous call, if that is on this key.
func follow(kept []Access, previous int32, a *Access) {
	if previous < 0 {
		return
	}
	p := &kept[previous]
	p.Next, a.Site, a.Wrote, a.Loaded = int32(len(kept)), p.Site+1, p.Wrote, p.Loaded
	switch {
	case p.Mutates():
		a.Wrote = previous
	case p.Kind == diag.Read && !p.Is(diag.Buffered|diag.Shadow|diag.Failed|diag.Opaque):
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
