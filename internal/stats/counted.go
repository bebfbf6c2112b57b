package stats

import (
	"maps"
	"slices"
	"time"
)

// CountedPercentiles is [Percentiles] for durations that come with how often each occurred.
func CountedPercentiles(counts map[time.Duration]int, percents ...int) []time.Duration {
	total := 0
	for _, n := range counts {
		total += n
	}
	durations, results := slices.Sorted(maps.Keys(counts)), make([]time.Duration, len(percents))
	for i, percent := range percents {
		rank := (total*percent + 99) / 100
		for _, d := range durations {
			results[i], rank = d, rank-counts[d]
			if rank <= 0 {
				break
			}
		}
	}
	return results
}
