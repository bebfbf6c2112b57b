package analyzer

import (
	"fmt"
	"math"
	"time"
)

var saturation = check{
	Explanation: Explanation{
		Kind:  Saturation,
		Title: "Requests queue for too few workers",
		Meaning: "In a load run, latency grows with concurrency while throughput stays flat. The number of workers is estimated as " +
			"the peak throughput times the mean latency at the lowest level. A median under 25 ms is never reported.",
		Cure:   "Add workers or instances (for PHP-FPM, pm.max_children), or find what serialises requests: a lock, a small connection pool, a blocked event loop.",
		Limits: "More workers let more requests of a session overlap, which exposes races.",
	},
	run: findSaturation,
}

// minQueueing keeps the probe's own limits from being blamed on a fast server.
const minQueueing = 25 * time.Millisecond

func findSaturation(p *pass) {
	levels := p.levels()
	if len(levels) < 2 {
		return
	}
	top, peak := levels[len(levels)-1], 0.0
	for _, l := range levels {
		peak = max(peak, l.Throughput)
	}
	for _, knee := range levels {
		more := float64(top.Concurrency) / float64(knee.Concurrency)
		flat, slower := peak <= 1.3*knee.Throughput, float64(top.Overall.P50) >= max(2, more/2)*float64(knee.Overall.P50)
		if more < 2.5 || !flat || !slower || top.Overall.P50 < minQueueing {
			continue
		}
		workers := max(1, math.Round(peak*float64(levels[0].Concurrency)/levels[0].Throughput))
		p.add(hit{kind: Saturation, actor: none, count: top.Overall.Failed.Total, tell: func() story {
			return story{
				message: fmt.Sprintf("throughput stays near %.0f requests/s from concurrency %d up: about %.0f workers", peak, knee.Concurrency, workers),
				proof: fmt.Sprintf("From concurrency %d to %d the median latency grew from %s to %s.", knee.Concurrency, top.Concurrency,
					knee.Overall.P50.Round(100*time.Microsecond), top.Overall.P50.Round(100*time.Microsecond)),
			}
		}})
		return
	}
}
