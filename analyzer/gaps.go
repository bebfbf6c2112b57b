package analyzer

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// gaps is the stretches of time in which some instance did things that the
// history lacks.
type gaps struct {
	missing int
	end     diag.Time // of the latest numbered span
	spans   []stretch // by start, and each end is the latest so far
}

type stretch struct{ from, to diag.Time }

func isNumbered(r *diag.Request) bool { return r.Seq != 0 && !r.Is(diag.Transcript) }

// numbers holds the sequence numbers of each instance.
type numbers struct {
	instances map[diag.Instance]*numbering
	last      *numbering
	lastOf    diag.Instance
}

func (all *numbers) of(instance diag.Instance) *numbering {
	if all.last != nil && instance == all.lastOf {
		return all.last
	}
	if all.last, all.lastOf = all.instances[instance], instance; all.last == nil {
		if all.instances == nil {
			all.instances = map[diag.Instance]*numbering{}
		}
		all.last = &numbering{blocks: map[uint64]*[blockWords]uint64{}, lo: math.MaxUint64}
		all.instances[instance] = all.last
	}
	return all.last
}

// numbering is the set of one instance's sequence numbers, in blocks of bits.
type numbering struct {
	blocks map[uint64]*[blockWords]uint64
	last   *[blockWords]uint64
	lastAt uint64
	count  int
	lo, hi uint64
	until  diag.Time // the end of the latest span
	edges  []edge
}

const blockWords = 8

// edge is a span next to a missing number.
type edge struct {
	seq  uint64
	when stretch
}

func (n *numbering) word(seq uint64, create bool) *uint64 {
	if at := seq / (64 * blockWords); n.last == nil || at != n.lastAt {
		block := n.blocks[at]
		if block == nil {
			if !create {
				return nil
			}
			block = new([blockWords]uint64)
			n.blocks[at] = block
		}
		n.last, n.lastAt = block, at
	}
	return &n.last[seq/64%blockWords]
}

func (n *numbering) has(seq uint64) bool {
	w := n.word(seq, false)
	return w != nil && *w&(1<<(seq%64)) != 0
}

func (n *numbering) add(seq uint64, end diag.Time) {
	n.until = max(n.until, end)
	if w := n.word(seq, true); *w&(1<<(seq%64)) == 0 {
		*w |= 1 << (seq % 64)
		n.count, n.lo, n.hi = n.count+1, min(n.lo, seq), max(n.hi, seq)
	}
}

func (n *numbering) missing() uint64 { return n.hi - n.lo + 1 - uint64(n.count) }

func findGaps(x *index) gaps {
	var g gaps
	for _, n := range x.numbers.instances {
		g.missing += int(min(n.missing(), math.MaxInt32))
		g.end = max(g.end, n.until)
	}
	if g.missing == 0 {
		return g
	}
	visit := func(instance diag.Instance, seq uint64, when stretch) {
		if n := x.numbers.of(instance); n.missing() > 0 && (!n.has(seq-1) || !n.has(seq+1)) {
			n.edges = append(n.edges, edge{seq, when})
		}
	}
	for _, r := range x.history.Requests.All() {
		if isNumbered(r) {
			visit(r.Instance, r.Seq, stretch{r.Start, r.Start})
		}
	}
	for _, op := range x.history.Ops.All() {
		if op.Seq != 0 && !op.Is(diag.Untimed) {
			visit(op.Instance, op.Seq, stretch{op.Start, op.End})
		}
	}
	for _, n := range x.numbers.instances {
		g.spans = n.appendGaps(g.spans)
	}
	slices.SortFunc(g.spans, func(a, b stretch) int { return cmp.Compare(a.from, b.from) })
	for i := 1; i < len(g.spans); i++ {
		g.spans[i].to = max(g.spans[i].to, g.spans[i-1].to)
	}
	return g
}

func (n *numbering) appendGaps(spans []stretch) []stretch {
	slices.SortFunc(n.edges, func(a, b edge) int { return cmp.Compare(a.seq, b.seq) })
	// An instance that loses more than the odd span may have lost its first and last ones too.
	sampled := n.missing()*100 > uint64(n.count)
	for i, e := range n.edges {
		switch {
		case i == 0 && sampled && e.seq > 1:
			spans = append(spans, stretch{math.MinInt64, e.when.to})
		case i > 0 && !n.has(e.seq-1):
			before := n.edges[i-1].when
			spans = append(spans, stretch{min(before.from, e.when.from), max(before.to, e.when.to)})
		}
		if i == len(n.edges)-1 && sampled {
			spans = append(spans, stretch{e.when.from, math.MaxInt64})
		}
	}
	return spans
}

// exportDelay is how long an instance may hold spans back. The SDKs' default is half of it.
const exportDelay = diag.Time(10 * time.Second)

// late reports whether a span that was never exported may have put back the recurring value of a read.
func (p *pass) late(reg *register, read *access) bool {
	if use, _ := reg.use(read.Value); use.writes <= 1 {
		return false
	}
	if reg.exported == nil {
		until := p.exportedUntil(reg)
		reg.exported = &until
	}
	return read.End > *reg.exported
}

// exportedUntil returns the time after which a writer of the key may have spans
// that it had yet to export when the recording stopped. They leave no gap.
func (p *pass) exportedUntil(reg *register) diag.Time {
	until := diag.Time(math.MaxInt64)
	for _, i := range reg.writes {
		if n := p.numbers.instances[reg.ops[i].Instance]; n != nil && n.until > p.gaps.end-exportDelay {
			until = min(until, n.until)
		}
	}
	return until
}

// complete reports whether every instance's evidence is whole from one time to
// another. The margin covers clock skew, and a missing call that was numbered
// earlier or later than it took effect.
func (p *pass) complete(from, to diag.Time) bool {
	margin := p.skew + diag.Time(DefaultSkew)
	n := sort.Search(len(p.gaps.spans), func(i int) bool { return p.gaps.spans[i].from > to+margin })
	return n == 0 || p.gaps.spans[n-1].to < from-margin
}
