package analyzer

import (
	"cmp"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

// horizon follows a register's reads in order, and knows for each the latest
// writes that were certainly acknowledged before it began.
type horizon struct {
	reg        *register
	byEnd      []int32
	near, far  int // how much of byEnd lies before the read, on its clock and on any
	latest     *access
	begun      int        // how many writes byValue has seen
	byValue    [256]int32 // a write's position plus one, by some bits of its value
	byInstance map[diag.Instance]*access
}

// barriers are writes that a read must see or see past. Any may be nil.
type barriers [3]*access

func newHorizon(reg *register) horizon {
	h := horizon{reg: reg, byEnd: reg.writes}
	byEnd := func(a, b int32) int { return cmp.Compare(reg.ops[a].end, reg.ops[b].end) }
	if !slices.IsSortedFunc(h.byEnd, byEnd) {
		h.byEnd = slices.Clone(reg.writes)
		slices.SortFunc(h.byEnd, byEnd)
	}
	if reg.skew > 0 {
		h.byInstance = map[diag.Instance]*access{}
	}
	return h
}

func later(a, b *access) *access {
	if a == nil || b != nil && b.start > a.start {
		return b
	}
	return a
}

func (h *horizon) advance(read *access) barriers {
	reg := h.reg
	for ; h.far < len(h.byEnd) && reg.ops[h.byEnd[h.far]].end+reg.skew < read.start; h.far++ {
		if w := &reg.ops[h.byEnd[h.far]]; !w.Is(diag.Failed) {
			h.latest = later(h.latest, w)
		}
	}
	b := barriers{2: h.latest}
	if reg.skew > 0 {
		for ; h.near < len(h.byEnd) && reg.ops[h.byEnd[h.near]].end < read.start; h.near++ {
			if w := &reg.ops[h.byEnd[h.near]]; !w.Is(diag.Failed) && w.Instance != 0 {
				h.byInstance[w.Instance] = later(h.byInstance[w.Instance], w)
			}
		}
		b[1] = h.byInstance[read.Instance]
	}
	if own := reg.at(read.wrote); own != nil && !own.Is(diag.Failed) && reg.before(own, read) {
		b[0] = own
	}
	return b
}

// after returns a barrier that certainly followed a, or nil.
func (b *barriers) after(reg *register, a *access) *access {
	for _, w := range b {
		if w != nil && reg.before(a, w) {
			return w
		}
	}
	return nil
}

// likelySource guesses at the write whose value a read returned. It may be wrong, or nil.
func (h *horizon) likelySource(read *access) *access {
	if read.value == 0 {
		return h.latest
	}
	for ; h.begun < len(h.reg.writes) && h.reg.ops[h.reg.writes[h.begun]].start <= read.end; h.begun++ {
		at := h.reg.writes[h.begun]
		h.byValue[uint8(h.reg.ops[at].value>>1)] = at + 1
	}
	return h.reg.at(h.byValue[uint8(read.value>>1)] - 1)
}
