package index

import (
	"math/rand/v2"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
)

func TestRunsAndSpansMakeOneSet(t *testing.T) {
	for seed := range uint64(200) {
		const limit = 3000
		rng, want := rand.New(rand.NewPCG(seed, 0)), map[uint64]bool{}
		var all Numbers
		for range rng.IntN(1 << (seed % 10)) {
			seq := 1 + rng.Uint64N(limit)
			all.add(1, seq, 0)
			want[seq] = true
		}
		for range 1 + rng.IntN(6) {
			first := 1 + rng.Uint64N(limit)
			last := min(first+rng.Uint64N(1<<rng.IntN(13)), limit)
			all.AddRun(diag.Run{Instance: 1, First: diag.Numbered{Seq: first}, Last: diag.Numbered{Seq: last}})
			for seq := first; seq <= last; seq++ {
				want[seq] = true
			}
		}
		for seq := range uint64(limit + 2) {
			if s := all.Of[1]; s.Has(seq) != want[seq] || s.Count != len(want) {
				t.Fatalf("seed %d: Has(%d) is %v, and the count %d of %d", seed, seq, s.Has(seq), s.Count, len(want))
			}
		}
	}
}

func TestALongRunTakesNoMemory(t *testing.T) {
	var all Numbers
	all.add(1, 77, 0)
	all.AddRun(diag.Run{Instance: 1, First: diag.Numbered{Seq: 1}, Last: diag.Numbered{Seq: 1 << 30}})
	if s := all.Of[1]; s.Count != 1<<30 || s.Missing() != 0 || len(s.blocks) != 1 {
		t.Errorf("count %d, missing %d, in %d blocks", s.Count, s.Missing(), len(s.blocks))
	}
}
