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

	latest   *Series // spans come in batches, so the next one is mostly of the same instance
	latestOf diag.Instance
}

// Series is the set of one instance's sequence numbers.
type Series struct {
	Count       int
	First, Last uint64
	From, Until diag.Time // when the earliest and the latest number were given

	blocks   map[uint64]*block
	latest   *block
	latestAt uint64
}

// block is a bit for each of 512 numbers.
type block [8]uint64

const blockBits = 64 * uint64(len(block{}))

func (all *Numbers) add(instance diag.Instance, seq uint64, at diag.Time) {
	if all.latest == nil || instance != all.latestOf {
		if all.Of == nil {
			all.Of = map[diag.Instance]*Series{}
		}
		if all.Of[instance] == nil {
			all.Of[instance] = &Series{blocks: map[uint64]*block{}, First: math.MaxUint64, From: math.MaxInt64}
		}
		all.latest, all.latestOf = all.Of[instance], instance
	}
	s := all.latest
	s.From, s.Until = min(s.From, at), max(s.Until, at)
	word, bit := s.word(seq, true), uint64(1)<<(seq%64)
	if *word&bit == 0 {
		*word |= bit
		s.Count, s.First, s.Last = s.Count+1, min(s.First, seq), max(s.Last, seq)
	}
}

func (s *Series) word(seq uint64, create bool) *uint64 {
	at := seq / blockBits
	if s.latest == nil || at != s.latestAt {
		if s.blocks[at] == nil {
			if !create {
				return nil
			}
			s.blocks[at] = new(block)
		}
		s.latest, s.latestAt = s.blocks[at], at
	}
	return &s.latest[seq%blockBits/64]
}

// Has reports whether a span carries the number.
func (s *Series) Has(seq uint64) bool {
	word := s.word(seq, false)
	return word != nil && *word&(1<<(seq%64)) != 0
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
