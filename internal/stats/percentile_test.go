package stats

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestPercentileAgreesWithSorting(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		list := make([]time.Duration, 1+rng.IntN(200))
		for i := range list {
			list[i] = time.Duration(rng.Int64() >> rng.IntN(64))
		}
		sorted := slices.Sorted(slices.Values(list))
		for _, percent := range []int{1, 50, 95, 100} {
			got, want := Percentile(list, percent), sorted[(len(list)*percent+99)/100-1]
			if got != want {
				t.Fatalf("p%d of %v is %v, want %v", percent, sorted, got, want)
			}
		}
	}
}
