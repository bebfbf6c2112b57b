// Package load holds the checks on a load run.
package load

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// Saturation is the check for a server with too few workers.
var Saturation = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.Saturation, IsCause: true,
		Title: "Requests queue for too few workers",
		Meaning: "A load run sent more and more requests at once. Each request took longer, but no more of them succeeded per second. " +
			"So the requests are waiting in a queue. This is a warning while they only wait, and an error once they fail. " +
			"To estimate the number of workers, mcpdiag multiplies the peak throughput by the mean latency at the lowest concurrency. " +
			"If half of the requests still take less than " + policy.MinQueueing.String() + ", there is no finding. The probe itself may be the limit then.",
		Cure: "Add workers or instances. For PHP-FPM, raise pm.max_children. " +
			"If that does not help, find what makes requests wait for each other. It may be a lock, a small connection pool or a blocked event loop.",
		Limits: "With more workers, more requests of one session overlap. That can expose races.",
	},
	Needs: []facts.Need{facts.LoadRun},
	Patterns: []verdict.AnyPattern{verdict.Pattern[plateau]{
		Observe: observePlateau,
		Rivals: []verdict.Rival[plateau]{
			{Cause: kind.Saturation, Claim: "Requests wait for a free worker."},
			{Claim: "The requests fail for another reason.", Weigh: func(_ *facts.Facts, p plateau) verdict.Weight {
				switch {
				case p.above.Count == 0:
					return verdict.Irrelevant
				case stats.Excess(p.above, p.below) < policy.Chance:
					return verdict.RuledOut("Requests fail far more often at the higher concurrencies.")
				}
				return verdict.Open(settle.ServerLog)
			}},
		},
		Tell: tellPlateau,
	}},
}

// plateau is a load run whose throughput stops growing at the knee.
type plateau struct {
	first, knee, top facts.Level
	peak             float64
	// below and above count the requests that were given up on, up to the knee and past it.
	below, above stats.Tally
}

func observePlateau(f *facts.Facts, report func(plateau, verdict.Observation)) {
	if len(f.Levels) < 2 {
		return
	}
	p := plateau{first: f.Levels[0], top: f.Levels[len(f.Levels)-1]}
	for _, l := range f.Levels {
		p.peak = max(p.peak, l.Throughput)
	}
	for n, knee := range f.Levels {
		more := float64(p.top.Concurrency) / float64(knee.Concurrency)
		flat := knee.Throughput > 0 && p.peak <= policy.FlatThroughput*knee.Throughput
		// A timeout caps the latency of a server that has collapsed.
		growth := max(policy.Slower, more/2)
		if len(p.top.Overloaded) > 0 {
			growth = policy.Slower
		}
		if more < policy.MoreClients || !flat || float64(p.top.Median) < growth*float64(knee.Median) || p.top.Median < policy.MinQueueing {
			continue
		}
		p.knee = knee
		o := verdict.Observation{Actor: index.None}
		for m, l := range f.Levels {
			side := &p.below
			if m > n {
				side, o.Victims = &p.above, append(o.Victims, l.Overloaded...)
			}
			side.Count, side.Total = side.Count+len(l.Overloaded), side.Total+len(l.Requests)
		}
		o.Mild, o.Count = len(o.Victims) == 0, cmp.Or(len(o.Victims), len(p.top.Requests))
		report(p, o)
		return
	}
}

func tellPlateau(_ *facts.Facts, p plateau) verdict.Story {
	const precision = time.Millisecond
	workers := "1 worker"
	estimate := math.Round(p.peak * float64(p.first.Concurrency) / max(p.first.Throughput, 1e-9))
	if estimate > 1 {
		workers = fmt.Sprintf("%.0f workers", estimate)
	}
	story := verdict.Story{
		Message: fmt.Sprintf("from concurrency %d up, throughput stays near %.0f requests/s, so the server has about %s", p.knee.Concurrency, p.peak, workers),
		Detail: fmt.Sprintf("From concurrency %d to %d, the median latency grew from %s to %s.",
			p.knee.Concurrency, p.top.Concurrency, p.knee.Median.Round(precision), p.top.Median.Round(precision)),
	}
	if p.above.Count > 0 {
		story.Message = fmt.Sprintf("%d of %d requests fail above concurrency %d, and the server has only about %s",
			p.above.Count, p.above.Total, p.knee.Concurrency, workers)
		story.Detail += fmt.Sprintf(" Throughput peaked at %.0f requests/s.", p.peak)
	}
	for _, i := range p.top.Overloaded[:min(1, len(p.top.Overloaded))] {
		story.Exhibits = append(story.Exhibits, verdict.ShowRequest(i, "waited until the server or its gateway gave up"))
	}
	return story
}
