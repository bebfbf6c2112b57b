package stats

import (
	"math"
	"slices"
	"time"
)

// Percentile returns the nearest-rank percentile of durations that are not
// negative, or zero if there are none. It does not change the list.
func Percentile(list []time.Duration, percent int) time.Duration {
	return Percentiles([][]time.Duration{list}, percent)[0]
}

// Percentiles returns several percentiles of the durations of some lists together.
//
// It counts the durations by their magnitude, and sorts only those of the
// magnitudes in which the percentiles lie.
func Percentiles(lists [][]time.Duration, percents ...int) []time.Duration {
	var counts [1 << 12]int32
	total := 0
	for _, list := range lists {
		total += len(list)
		for _, d := range list {
			counts[magnitude(d)]++
		}
	}
	results := make([]time.Duration, len(percents))
	if total == 0 {
		return results
	}
	for n, percent := range percents {
		rank, wanted := (total*percent+99)/100-1, uint32(0)
		for ; rank >= int(counts[wanted]); wanted++ {
			rank -= int(counts[wanted])
		}
		near := make([]time.Duration, 0, counts[wanted])
		for _, list := range lists {
			for _, d := range list {
				if magnitude(d) == wanted {
					near = append(near, d)
				}
			}
		}
		slices.Sort(near)
		results[n] = near[rank]
	}
	return results
}

// magnitude is six bits for the power of two, and the next six binary digits.
func magnitude(d time.Duration) uint32 {
	return (math.Float32bits(float32(max(d, 1))) - math.Float32bits(1)) >> 17
}
