package index

import (
	"math"
	"math/bits"
	"slices"
	"sort"

	"github.com/mcpdiag/mcpdiag/diag"
)

// IsNumbered reports whether a request's sequence number belongs to a whole series.
func IsNumbered(r *diag.Request) bool { return r.Seq != 0 && !r.Is(diag.Transcript) }

// Numbers holds the sequence numbers of each instance.
type Numbers struct {
	Of map[diag.Instance]*Series

	recent [64]*Series // spares most spans the map
}

// Series is the set of one instance's sequence numbers.
type Series struct {
	Count       int
	First, Last uint64
	From, Until diag.Time // when the earliest and the latest number were given

	instance diag.Instance
	blocks   map[uint64]*block
	recent   [4]placedBlock // spares most numbers the map
	covered  []interval     // the runs of a census, in order
}

type placedBlock struct {
	*block
	at uint64
}

// block is a bit for each of 512 numbers.
type block [8]uint64

const blockBits = 64 * uint64(len(block{}))

func (all *Numbers) add(instance diag.Instance, seq uint64, at diag.Time) {
	recent := &all.recent[uint64(instance)*golden>>58]
	if *recent == nil || (*recent).instance != instance {
		*recent = all.series(instance)
	}
	s := *recent
	s.From, s.Until = min(s.From, at), max(s.Until, at)
	b := &s.recent[seq/blockBits%uint64(len(s.recent))]
	if b.block == nil || b.at != seq/blockBits {
		*b = s.place(seq / blockBits)
	}
	word, bit := &b.block[seq%blockBits/64], uint64(1)<<(seq%64)
	if *word&bit == 0 {
		*word |= bit
		s.Count, s.First, s.Last = s.Count+1, min(s.First, seq), max(s.Last, seq)
	}
}

// series returns an instance's series, which it makes if there is none.
func (all *Numbers) series(instance diag.Instance) *Series {
	if all.Of == nil {
		all.Of = map[diag.Instance]*Series{}
	}
	if all.Of[instance] == nil {
		all.Of[instance] = &Series{instance: instance, blocks: map[uint64]*block{}, First: math.MaxUint64, From: math.MaxInt64}
	}
	return all.Of[instance]
}

// place returns a block, which it makes if there is none.
func (s *Series) place(at uint64) placedBlock {
	if s.blocks[at] == nil {
		s.blocks[at] = new(block)
	}
	return placedBlock{s.blocks[at], at}
}

// Has reports whether a span carries the number.
func (s *Series) Has(seq uint64) bool {
	b := s.blocks[seq/blockBits]
	if b != nil && b[seq%blockBits/64]&(1<<(seq%64)) != 0 {
		return true
	}
	i := s.reaching(seq)
	return i < len(s.covered) && s.covered[i].first <= seq
}

// Missing counts the numbers between First and Last that no span carries.
func (s *Series) Missing() int { return int(min(s.Last-s.First+1-uint64(s.Count), math.MaxInt32)) }

// AddRun adds the numbers of a census, once all spans have been added. Spans may carry some
// of them too. It takes no longer for a long run, since a monitor's may cover months.
func (all *Numbers) AddRun(run diag.Run) {
	s := all.series(run.Instance)
	s.From, s.Until = min(s.From, run.From), max(s.Until, run.Until)
	s.First, s.Last = min(s.First, run.First.Seq), max(s.Last, run.Last.Seq)
	s.cover(interval{run.First.Seq, run.Last.Seq})
}

// interval is the numbers from first to last.
type interval struct{ first, last uint64 }

// reaching returns the position of the first covered interval that reaches a number or lies above it.
func (s *Series) reaching(seq uint64) int {
	return sort.Search(len(s.covered), func(i int) bool { return s.covered[i].last >= seq })
}

// cover adds an interval, and merges it with those that it overlaps.
func (s *Series) cover(in interval) {
	from := s.reaching(in.first)
	to := from
	for ; to < len(s.covered) && s.covered[to].first <= in.last; to++ {
		old := s.covered[to]
		s.Count -= s.unset(old)
		in = interval{min(in.first, old.first), max(in.last, old.last)}
	}
	s.Count += s.unset(in)
	s.covered = slices.Replace(s.covered, from, to, in)
}

// unset counts the numbers of an interval that have no bit in the blocks.
func (s *Series) unset(in interval) int {
	n := in.last - in.first + 1
	subtract := func(at uint64, b *block) {
		for i, word := range b {
			low := at*blockBits + 64*uint64(i)
			if low > in.last || low+63 < in.first {
				continue
			}
			word &= math.MaxUint64 << (max(in.first, low) - low)
			word &= math.MaxUint64 >> (low + 63 - min(in.last, low+63))
			n -= uint64(bits.OnesCount64(word))
		}
	}
	if n/blockBits > uint64(len(s.blocks)) {
		for at, b := range s.blocks {
			subtract(at, b)
		}
		return int(n)
	}
	for at := in.first / blockBits; at <= in.last/blockBits; at++ {
		if b := s.blocks[at]; b != nil {
			subtract(at, b)
		}
	}
	return int(n)
}
