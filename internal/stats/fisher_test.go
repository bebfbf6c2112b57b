package stats

import (
	"math"
	"math/big"
	"testing"
)

// exactFisher sums both tails in integers.
func exactFisher(a, b Rate) float64 {
	choose := func(n, k int) *big.Int { return new(big.Int).Binomial(int64(n), int64(k)) }
	failures, below, above := a.Count+b.Count, new(big.Int), new(big.Int)
	for k := range failures + 1 {
		ways := new(big.Int).Mul(choose(a.Total, k), choose(b.Total, failures-k))
		if k <= a.Count {
			below.Add(below, ways)
		}
		if k >= a.Count {
			above.Add(above, ways)
		}
	}
	share := func(ways *big.Int) float64 {
		f, _ := new(big.Rat).SetFrac(ways, choose(a.Total+b.Total, failures)).Float64()
		return f
	}
	return min(1, 2*share(below), 2*share(above))
}

func TestFisherAgreesWithExactArithmetic(t *testing.T) {
	for _, totals := range [][2]int{{1, 1}, {4, 4}, {3, 40}, {25, 12}} {
		for i := range totals[0] + 1 {
			for j := range totals[1] + 1 {
				a, b := NewRate(i, totals[0]), NewRate(j, totals[1])
				if got, want := Fisher(a, b), exactFisher(a, b); math.Abs(got-want) > 1e-9*want {
					t.Errorf("%d/%d against %d/%d: p = %g, want %g", i, a.Total, j, b.Total, got, want)
				}
			}
		}
	}
}

func TestFisherApproachesTheNormalTestAtLargeCounts(t *testing.T) {
	// These differ by 1.96 standard errors.
	if p := Fisher(NewRate(5_000_000, 1e7), NewRate(5_004_383, 1e7)); math.Abs(p-0.05) > 0.001 {
		t.Errorf("p = %g, want 0.05", p)
	}
}
