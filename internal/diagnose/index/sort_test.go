package index

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSorterSortsAnyOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var sorter Sorter
	for name, rank := range map[string]func(i int64) int64{
		"sorted":        func(i int64) int64 { return i },
		"reversed":      func(i int64) int64 { return -i },
		"nearly sorted": func(i int64) int64 { return i + rng.Int64N(100) },
		"three runs":    func(i int64) int64 { return i % 1700 },
		"few ranks":     func(int64) int64 { return rng.Int64N(3) },
		"one rank":      func(int64) int64 { return 7 },
		"bursts":        func(int64) int64 { return rng.Int64N(4)<<50 + rng.Int64N(4)<<25 + rng.Int64N(1000) },
		"whole range":   func(int64) int64 { return []int64{math.MinInt64, math.MaxInt64, int64(rng.Uint64())}[rng.IntN(3)] },
	} {
		for _, n := range []int{0, 1, 2, 33, 100, 5000} {
			list := make([]Ranked, n)
			for i := range list {
				list[i] = Ranked{rank(int64(i)), int32(i)}
			}
			backward := func(a, b int32) int { return cmp.Compare(b, a) }
			want := slices.SortedFunc(slices.Values(list), func(a, b Ranked) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), backward(a.At, b.At)) })
			sorter.Sort(list, backward)
			if !slices.Equal(list, want) {
				t.Errorf("%s: %d items are out of order", name, n)
			}
		}
	}
}
