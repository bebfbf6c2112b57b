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
	byEnd := func(a, b int32) int { return cmp.Compare(reg.ops[a].End, reg.ops[b].End) }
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
	if a == nil || b != nil && b.Start > a.Start {
		return b
	}
	return a
}

// advance moves on to the next read, and sets its barriers.
func (h *horizon) advance(read *access, b *barriers) {
	reg := h.reg
	for ; h.far < len(h.byEnd) && reg.ops[h.byEnd[h.far]].End+reg.skew < read.Start; h.far++ {
		if w := &reg.ops[h.byEnd[h.far]]; !w.Is(diag.Failed) {
			h.latest = later(h.latest, w)
		}
	}
	b[0], b[1], b[2] = nil, nil, h.latest
	if reg.skew > 0 {
		for ; h.near < len(h.byEnd) && reg.ops[h.byEnd[h.near]].End < read.Start; h.near++ {
			if w := &reg.ops[h.byEnd[h.near]]; !w.Is(diag.Failed) && w.Instance != 0 {
				h.byInstance[w.Instance] = later(h.byInstance[w.Instance], w)
			}
		}
		b[1] = h.byInstance[read.Instance]
	}
	if own := reg.at(read.wrote); own != nil && !own.Is(diag.Failed) && reg.before(own, read) {
		b[0] = own
	}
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
	if read.Value == 0 {
		return h.latest
	}
	for ; h.begun < len(h.reg.writes) && h.reg.ops[h.reg.writes[h.begun]].Start <= read.End; h.begun++ {
		at := h.reg.writes[h.begun]
		h.byValue[uint8(h.reg.ops[at].Value>>1)] = at + 1
	}
	return h.reg.at(h.byValue[uint8(read.Value>>1)] - 1)
}
