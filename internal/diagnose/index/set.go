package index

import (
	"iter"
	"math/bits"
)

// Set is a set of requests or actors, with a bit for each. The zero value is empty.
type Set struct {
	words []uint64
	count int
}

// Add puts an actor into the set, unless it is None.
func (s *Set) Add(actor int32) {
	if actor == None || s.Has(actor) {
		return
	}
	word := int(actor / 64)
	if word >= len(s.words) {
		s.words = append(s.words, make([]uint64, max(word+1-len(s.words), len(s.words)))...)
	}
	s.words[word] |= 1 << (actor % 64)
	s.count++
}

// Has reports whether an actor is in the set.
func (s *Set) Has(actor int32) bool {
	word := int(uint32(actor) / 64)
	return word < len(s.words) && s.words[word]&(1<<(uint32(actor)%64)) != 0
}

// Len returns the number of actors.
func (s *Set) Len() int { return s.count }

// All iterates over the actors by their position.
func (s *Set) All() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for n, word := range s.words {
			for ; word != 0; word &= word - 1 {
				if !yield(int32(64*n + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}
