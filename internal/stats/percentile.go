package stats

import (
	"math"
	"slices"
	"time"
)

// Percentile returns the nearest-rank percentile of durations that are not
// negative, or zero if there are none. It does not change the list.
//
// It counts the durations by their magnitude, and sorts only those of the
// magnitude in which the percentile lies.
func Percentile(list []time.Duration, percent int) time.Duration {
	if len(list) == 0 {
		return 0
	}
	// The exponent of a float and its first four binary digits.
	magnitude := func(d time.Duration) uint32 { return math.Float32bits(float32(max(d, 0))) >> 19 }
	var counts [1 << 12]int32
	for _, d := range list {
		counts[magnitude(d)]++
	}
	rank, wanted := (len(list)*percent+99)/100-1, uint32(0)
	for ; rank >= int(counts[wanted]); wanted++ {
		rank -= int(counts[wanted])
	}
	near := make([]time.Duration, 0, counts[wanted])
	for _, d := range list {
		if magnitude(d) == wanted {
			near = append(near, d)
		}
	}
	slices.Sort(near)
	return near[rank]
}
