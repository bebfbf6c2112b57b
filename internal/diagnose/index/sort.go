package index

import (
	"math/bits"
	"slices"
)

// Ranked is a position in some list, with the number by which it is sorted.
type Ranked struct {
	Rank int64
	At   int32
}

// Sorter sorts in linear time, or nearly so. It reuses its memory.
type Sorter struct {
	spare []Ranked
	ends  []int32
}

// Sort sorts by rank. Tie compares two positions of equal rank.
//
// Spans are exported as they end, so most lists are nearly in order, and insertion
// is enough. Any other list is first dealt into buckets, which makes it so.
func (s *Sorter) Sort(list []Ranked, tie func(a, b int32) int) {
	if insertionSort(list, tie) {
		return
	}
	least, most := list[0].Rank, list[0].Rank
	for _, item := range list {
		least, most = min(least, item.Rank), max(most, item.Rank)
	}
	if least == most {
		slices.SortStableFunc(list, func(a, b Ranked) int { return tie(a.At, b.At) })
		return
	}
	b := buckets{least, uint(max(0, bits.Len64(uint64(most-least))-bits.Len(uint(len(list)))))}
	s.deal(list, b, b.of(most)+1)
	if insertionSort(list, tie) {
		return
	}
	for len(list) > 0 {
		n := 1
		for n < len(list) && b.of(list[n].Rank) == b.of(list[0].Rank) {
			n++
		}
		s.Sort(list[:n], tie)
		list = list[n:]
	}
}

// buckets divides a range of ranks into equal parts.
type buckets struct {
	least int64
	shift uint
}

func (b buckets) of(rank int64) int { return int(uint64(rank-b.least) >> b.shift) }

// deal orders a list by bucket.
func (s *Sorter) deal(list []Ranked, b buckets, count int) {
	s.spare, s.ends = append(s.spare[:0], list...), Resize(s.ends, count)
	ends := s.ends
	clear(ends)
	for _, item := range list {
		ends[b.of(item.Rank)]++
	}
	var sum int32
	for i, n := range ends {
		ends[i], sum = sum, sum+n
	}
	for _, item := range s.spare {
		end := &ends[b.of(item.Rank)]
		list[*end] = item
		*end++
	}
}

// insertionSort gives up, and returns false, once a list proves to be far from sorted.
func insertionSort(list []Ranked, tie func(a, b int32) int) bool {
	const movesEach, movesExtra = 4, 512
	moves := 0
	for i := 1; i < len(list); i++ {
		item, j := list[i], i
		if list[i-1].Rank < item.Rank {
			continue
		}
		for ; j > 0 && (list[j-1].Rank > item.Rank || list[j-1].Rank == item.Rank && tie(list[j-1].At, item.At) > 0); j-- {
			list[j] = list[j-1]
		}
		list[j] = item
		moves += i - j
		if moves > movesEach*i+movesExtra {
			return false
		}
	}
	return true
}

// Resize returns n items of no particular value, in the memory of list if that has room.
func Resize[T any](list []T, n int) []T {
	if n > cap(list) {
		return make([]T, n, max(n, 2*cap(list)))
	}
	return list[:n]
}
