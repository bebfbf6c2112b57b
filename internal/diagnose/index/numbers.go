package index

import (
	"math"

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
	return b != nil && b[seq%blockBits/64]&(1<<(seq%64)) != 0
}

// Missing counts the numbers between First and Last that no span carries.
func (s *Series) Missing() int { return int(min(s.Last-s.First+1-uint64(s.Count), math.MaxInt32)) }

// fullBlock serves for every block that a run covers.
var fullBlock = block{math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64, math.MaxUint64}

// AddRun adds the numbers of a census. Spans may carry some of them too.
func (all *Numbers) AddRun(run diag.Run) {
	all.add(run.Instance, run.First.Seq, run.From)
	all.add(run.Instance, run.Last.Seq, run.Until)
	s := all.Of[run.Instance]
	for seq := run.First.Seq + 1; seq < run.Last.Seq; {
		if seq%blockBits == 0 && run.Last.Seq-seq >= blockBits && s.blocks[seq/blockBits] == nil {
			s.blocks[seq/blockBits] = &fullBlock
			s.Count, seq = s.Count+int(blockBits), seq+blockBits
			continue
		}
		all.add(run.Instance, seq, run.From)
		seq++
	}
}
