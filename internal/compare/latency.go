package compare

import "time"

// A percentile of a few requests is mostly chance, and so is a difference within a scheduler's jitter.
const (
	fewestForP50  = 20
	fewestForP95  = 100
	leastSlowdown = time.Millisecond
)

// LatencyGate is the result of [Comparison.GateLatency].
type LatencyGate struct {
	// MaxSlowdown is the share by which a latency may grow. 0.25 allows a quarter more.
	MaxSlowdown float64 `json:"max_slowdown"`
	// Tested counts the percentiles that both runs have enough requests for.
	Tested int `json:"tested"`
	// Exceeded lists those that grew by more, the broadest row first.
	Exceeded []Slowdown `json:"exceeded"`
}

// Slowdown is a percentile of one row, in the first run and in the last.
type Slowdown struct {
	Row        string        `json:"name"`
	Percentile string        `json:"percentile"`
	Before     time.Duration `json:"before_ns"`
	After      time.Duration `json:"after_ns"`
}

// GateLatency makes it a regression if a latency of the last run exceeds that of the first by more
// than a share. A gate that can test nothing must not pass, so it makes the comparison inconclusive.
func (c *Comparison) GateLatency(maxSlowdown float64) {
	gate := &LatencyGate{MaxSlowdown: maxSlowdown, Exceeded: []Slowdown{}}
	for _, row := range c.Rows() {
		first, last := row.Cells[0], row.Last()
		requests := min(first.Failed.Total+first.Unknown, last.Failed.Total+last.Unknown)
		if requests >= fewestForP50 {
			gate.test(Slowdown{row.Name, "p50", first.P50, last.P50})
		}
		if requests >= fewestForP95 {
			gate.test(Slowdown{row.Name, "p95", first.P95, last.P95})
		}
	}
	c.Latency = gate
	switch {
	case c.Outcome == Inconclusive:
	case len(gate.Exceeded) > 0:
		c.Outcome = Regressed
	case gate.Tested == 0 && c.Outcome != Regressed:
		c.Outcome = Inconclusive
	}
}

func (g *LatencyGate) test(s Slowdown) {
	if s.Before <= 0 || s.After <= 0 {
		return
	}
	g.Tested++
	growth := s.After - s.Before
	if growth >= leastSlowdown && float64(growth) > g.MaxSlowdown*float64(s.Before) {
		g.Exceeded = append(g.Exceeded, s)
	}
}
