package facts

import (
	"maps"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// Level is one concurrency of a load run.
type Level struct {
	Concurrency int
	Requests    []int32
	// Throughput counts only the requests that succeeded, per second.
	Throughput float64
	// Median is the latency of the calls. A notification or a DELETE may skip the queue.
	Median time.Duration
	// Overloaded holds the requests that the server or its gateway gave up on.
	Overloaded []int32
}

func (f *Facts) measureLoad() {
	levels := map[uint16][]int32{}
	for i, r := range f.Scripted() {
		if r.Concurrency > 0 {
			levels[r.Concurrency] = append(levels[r.Concurrency], i)
		}
	}
	for _, concurrency := range slices.Sorted(maps.Keys(levels)) {
		level := Level{Concurrency: int(concurrency), Requests: levels[concurrency]}
		start, end := f.Request(level.Requests[0]).Start, diag.Time(0)
		var latencies []time.Duration
		succeeded := 0
		for i, r := range f.Each(level.Requests) {
			end = max(end, r.End)
			if r.ID != "" {
				latencies = append(latencies, r.End.Sub(r.Start))
			}
			switch {
			case !Failed(r):
				succeeded++
			case f.IsError(i) && BlameOf(r) == OnServer:
				level.Overloaded = append(level.Overloaded, i)
			}
		}
		level.Median = stats.Percentile(latencies, 50)
		level.Throughput = float64(succeeded) / max(end.Sub(start), time.Microsecond).Seconds()
		f.Levels = append(f.Levels, level)
	}
}
