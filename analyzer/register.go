package analyzer

import (
	"cmp"
	"iter"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

// maxScan bounds the writes examined for one call. Past it nothing is claimed.
const maxScan = 1 << 12

// call is an operation with its actor.
type call struct {
	*diag.Op
	actor int32
}

// access is a call within its key's history.
type access struct {
	call
	// Copies of the operation's, close at hand for sorting and scanning.
	Start, End diag.Time
	Value      diag.ID
	Instance   diag.Instance
	Flags      diag.OpFlags
	Kind       diag.OpKind

	stale bool
	// The same actor's latest write and latest read from the store before this call.
	wrote, loaded int32
}

// Is is the operation's method on the copy.
func (a *access) Is(flags diag.OpFlags) bool { return a.Flags&flags != 0 }

// Mutates is the operation's method on the copy.
func (a *access) Mutates() bool { return a.Kind.Mutates() }

// Absent is the operation's method on the copy.
func (a *access) Absent() bool { return a.Kind == diag.Delete || a.Is(diag.Miss) }

// register is the history of one key. It is reused for the next key.
type register struct {
	ops    []access    // by start
	writes []int32     // writes and deletes, refused ones too, by start
	reach  []diag.Time // the latest end among writes[:i+1]
	// skew is zero when one clock timed every call.
	skew diag.Time
	// plain says that every write replaced the value with a known one.
	plain      bool
	values     map[diag.ID]valueUse // filled on first use
	handedOver *bool                // found on first use
	exported   *diag.Time           // likewise
}

// valueUse is where a value occurs in a register.
type valueUse struct {
	first  int32
	writes int32
}

// registers iterates over the keys.
func (p *pass) registers() iter.Seq[*register] {
	return func(yield func(*register) bool) {
		order, ends := p.groupByKey()
		// latest holds each actor's last call as a position in order, plus one.
		latest := make([]int32, p.actors)
		reg := register{values: map[diag.ID]valueUse{}}
		from := int32(0)
		for _, to := range ends {
			p.gather(&reg, order[from:to])
			p.arrange(&reg, latest, from)
			if from = to; !yield(&reg) {
				return
			}
		}
	}
}

// gather fetches a key's calls. They lie far apart, so the loop that touches
// them is kept short enough for its cache misses to overlap.
func (p *pass) gather(reg *register, positions []int32) {
	ops := slices.Grow(reg.ops[:0], len(positions))[:len(positions)]
	for n, i := range positions {
		ops[n].Op, ops[n].actor = p.history.Ops.At(int(i)), p.actorOf[i]
	}
	for n := range ops {
		a, op := &ops[n], ops[n].Op
		a.Start, a.End, a.Value, a.stale = op.Start, op.End, op.Value, false
		a.Instance, a.Flags, a.Kind = op.Instance, op.Flags, op.Kind
	}
	reg.ops = ops
}

// groupByKey returns the positions of the timed calls, key by key, and where each key ends.
func (p *pass) groupByKey() (order, ends []int32) {
	ends = p.keyCalls
	var sum int32
	for g, n := range ends {
		ends[g], sum = sum, sum+n
	}
	order = make([]int32, sum)
	for i, op := range p.history.Ops.All() {
		if !op.Is(diag.Untimed) {
			g := p.keyOf(op)
			order[ends[g]] = int32(i)
			ends[g]++
		}
	}
	p.keys, p.keyCalls = nil, nil
	return order, ends
}

// sortByStart counts on spans being exported as they end, which is nearly in
// order. Insertion is then linear, and it gives way where it is not.
func sortByStart(ops []access) {
	compare := func(a, b access) int {
		if a.Start != b.Start {
			return cmp.Compare(a.Start, b.Start)
		}
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.End, b.End), slices.Compare(a.Span[:], b.Span[:]))
	}
	moves := 0
	for i := 1; i < len(ops); i++ {
		j := i
		for start := ops[i].Start; j > 0 && (ops[j-1].Start > start || ops[j-1].Start == start && compare(ops[j-1], ops[i]) > 0); {
			j--
		}
		if j == i {
			continue
		}
		if moves += i - j; moves > 64*(i+1024) {
			slices.SortFunc(ops, compare)
			return
		}
		a := ops[i]
		copy(ops[j+1:], ops[j:i])
		ops[j] = a
	}
}

// arrange sorts the calls, drops repeats and ties each to its actor's earlier ones.
func (p *pass) arrange(reg *register, latest []int32, base int32) {
	sortByStart(reg.ops)
	reg.writes, reg.reach, reg.skew, reg.plain = reg.writes[:0], reg.reach[:0], 0, true
	reg.handedOver, reg.exported = nil, nil
	if len(reg.values) > maxScan {
		reg.values = map[diag.ID]valueUse{} // clearing a large map for each small key would be slow
	}
	clear(reg.values)
	kept := reg.ops[:0]
	var reach diag.Time
	for i := range reg.ops {
		a := &reg.ops[i]
		if repeats(kept, a) {
			p.duplicates++
			continue
		}
		at := int32(len(kept))
		if a.wrote, a.loaded = none, none; a.actor != none {
			if i := latest[a.actor] - 1 - base; i >= 0 {
				switch prev := &kept[i]; {
				case prev.Mutates():
					a.wrote, a.loaded = i, prev.loaded
				case prev.Kind == diag.Read && !prev.Is(diag.Buffered|diag.Shadow|diag.Failed|diag.Opaque):
					a.wrote, a.loaded = prev.wrote, i
				default:
					a.wrote, a.loaded = prev.wrote, prev.loaded
				}
			}
			latest[a.actor] = base + at + 1
		}
		if a.Mutates() {
			reach = max(reach, a.End)
			reg.writes, reg.reach = append(reg.writes, at), append(reg.reach, reach)
			reg.plain = reg.plain && !a.Is(diag.Opaque|diag.Append) && (a.Kind == diag.Delete || a.Value != 0 || a.Is(diag.Failed))
		}
		if kept = kept[:at+1]; int(at) != i {
			kept[at] = *a
		}
		if a.Instance == 0 || a.Instance != kept[0].Instance {
			reg.skew = p.skew
		}
	}
	reg.ops = kept
	p.opCount += len(kept)
}

// repeats reports whether a is a span that was sent twice, perhaps once with
// its times rounded to microseconds.
func repeats(kept []access, a *access) bool {
	for i := len(kept) - 1; i >= max(0, len(kept)-64) && a.Start-kept[i].Start <= 1000; i-- {
		if k := &kept[i]; k.Kind == a.Kind && k.Value == a.Value && k.Span == a.Span && k.Trace == a.Trace && k.Seq == a.Seq && k.Parent == a.Parent {
			return true
		}
	}
	return false
}

// slack is how far the clocks of two calls may differ.
func (reg *register) slack(a, b *access) diag.Time {
	if reg.skew == 0 || a.Instance == b.Instance && (a.Instance != 0 || a.actor == b.actor && a.actor != none) {
		return 0
	}
	return reg.skew
}

// before reports whether a certainly took effect before b. Equal times prove
// nothing, except between the calls of one actor.
func (reg *register) before(a, b *access) bool {
	if a.End == b.Start && a.actor == b.actor && a.actor != none && a.Op != b.Op {
		return a.Start < b.Start || a.Seq < b.Seq
	}
	return a.End+reg.slack(a, b) < b.Start
}

// at returns call i, or nil for none.
func (reg *register) at(i int32) *access {
	if i == none {
		return nil
	}
	return &reg.ops[i]
}

// around iterates over the writes that may have ended after from and begun
// before to: first those that began before position mid, latest first. It
// yields nil if it gives up.
func (reg *register) around(mid int, from, to diag.Time) iter.Seq[*access] {
	return func(yield func(*access) bool) {
		for i, step, budget := mid-1, -1, maxScan; ; i, budget = i+step, budget-1 {
			if step < 0 && (i < 0 || reg.reach[i]+reg.skew < from) {
				i, step = mid, 1
			}
			if step > 0 && (i == len(reg.writes) || reg.ops[reg.writes[i]].Start > to+reg.skew) {
				return
			}
			var write *access
			if budget > 0 {
				write = &reg.ops[reg.writes[i]]
			}
			if !yield(write) || write == nil {
				return
			}
		}
	}
}

// use tells where a value occurs. The value zero is the key's absence.
func (reg *register) use(value diag.ID) (valueUse, bool) {
	if len(reg.values) == 0 {
		for i := range reg.ops {
			a := &reg.ops[i]
			if a.Is(diag.Failed|diag.Buffered) || a.Value == 0 && !a.Absent() {
				continue
			}
			use, seen := reg.values[a.Value]
			if !seen {
				use.first = int32(i)
			}
			if a.Mutates() {
				use.writes++
			}
			reg.values[a.Value] = use
		}
	}
	use, ok := reg.values[value]
	return use, ok
}
