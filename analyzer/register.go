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
	start diag.Time // the operation's, close at hand for sorting
	// The same actor's latest write and latest read from the store before this call.
	wrote, loaded int32
	stale         bool
}

// register is the history of one key. It is reused for the next key.
type register struct {
	ops    []access    // by start
	writes []int32     // writes and deletes, refused ones too, by start
	reach  []diag.Time // the latest end among writes[:i+1]
	// skew is zero when one clock timed every call.
	skew diag.Time
	// plain says that every write replaced the value with a known one.
	plain  bool
	values map[diag.ID]valueUse // made on first use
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
		var reg register
		from := int32(0)
		for _, to := range ends {
			reg.ops = slices.Grow(reg.ops[:0], int(to-from))
			for _, i := range order[from:to] {
				op := p.history.Ops.At(int(i))
				reg.ops = append(reg.ops, access{call: call{op, p.actorOf[i]}, start: op.Start})
			}
			p.arrange(&reg, latest, from)
			if from = to; !yield(&reg) {
				return
			}
		}
	}
}

// groupByKey returns the positions of the timed calls, key by key, and where each key ends.
func (p *pass) groupByKey() (order, ends []int32) {
	groups := map[diag.ID]int32{}
	groupOf := make([]int32, p.history.Ops.Len())
	var lastKey diag.ID
	group, total := none, 0
	for i, op := range p.history.Ops.All() {
		if op.Is(diag.Untimed) {
			groupOf[i] = none
			continue
		}
		// A call with no key can be compared with no other.
		if op.Key != lastKey || op.Key == 0 {
			var known bool
			if group, known = groups[op.Key]; !known || op.Key == 0 {
				group, ends = int32(len(ends)), append(ends, 0)
				groups[op.Key] = group
			}
			lastKey = op.Key
		}
		groupOf[i] = group
		ends[group]++
		total++
	}
	var sum int32
	for g, n := range ends {
		ends[g], sum = sum, sum+n
	}
	order = make([]int32, total)
	for i, g := range groupOf {
		if g != none {
			order[ends[g]] = int32(i)
			ends[g]++
		}
	}
	return order, ends
}

// arrange sorts the calls, drops repeats and ties each to its actor's earlier ones.
func (p *pass) arrange(reg *register, latest []int32, base int32) {
	slices.SortFunc(reg.ops, func(a, b access) int {
		if a.start != b.start {
			return cmp.Compare(a.start, b.start)
		}
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.End, b.End), slices.Compare(a.Span[:], b.Span[:]))
	})
	reg.writes, reg.reach, reg.skew, reg.plain, reg.values = reg.writes[:0], reg.reach[:0], 0, true, nil
	kept := reg.ops[:0]
	var reach diag.Time
	for _, a := range reg.ops {
		if repeats(kept, &a) {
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
		if kept = append(kept, a); a.Instance == 0 || a.Instance != kept[0].Instance {
			reg.skew = p.skew
		}
	}
	reg.ops = kept
	p.opCount += len(kept)
}

// repeats reports whether a is a span that was sent twice, perhaps once with
// its times rounded to microseconds.
func repeats(kept []access, a *access) bool {
	for i := len(kept) - 1; i >= max(0, len(kept)-64) && a.start-kept[i].start <= 1000; i-- {
		if k := &kept[i]; k.Span == a.Span && k.Trace == a.Trace && k.Seq == a.Seq && k.Kind == a.Kind && k.Value == a.Value && k.Parent == a.Parent {
			return true
		}
	}
	return false
}

// slack is how far the clocks of two calls may differ.
func (reg *register) slack(a, b *access) diag.Time {
	if a.Instance == b.Instance && (a.Instance != 0 || a.actor == b.actor && a.actor != none) {
		return 0
	}
	return reg.skew
}

// before reports whether a certainly took effect before b. Equal times prove
// nothing, except between the calls of one actor.
func (reg *register) before(a, b *access) bool {
	if a.End == b.start && a.actor == b.actor && a.actor != none && a.Op != b.Op {
		return a.start < b.start || a.Seq < b.Seq
	}
	return a.End+reg.slack(a, b) < b.start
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
		budget := maxScan
		visit := func(i int) bool {
			if budget--; budget < 0 {
				yield(nil)
				return false
			}
			return yield(&reg.ops[reg.writes[i]])
		}
		for i := mid - 1; i >= 0 && reg.reach[i]+reg.skew >= from; i-- {
			if !visit(i) {
				return
			}
		}
		for i := mid; i < len(reg.writes) && reg.ops[reg.writes[i]].start <= to+reg.skew; i++ {
			if !visit(i) {
				return
			}
		}
	}
}

// use tells where a value occurs. The value zero is the key's absence.
func (reg *register) use(value diag.ID) (valueUse, bool) {
	if reg.values == nil {
		reg.values = map[diag.ID]valueUse{}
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
