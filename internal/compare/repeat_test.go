package compare_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/compare"
)

// working returns a run with an error for each kind that its work shows.
func working(workload ...analyzer.Work) compare.Run {
	total, counts := 0, map[analyzer.Kind]int{}
	for _, w := range workload {
		total += w.Requests
		for kind, n := range w.Showing {
			counts[kind] += n
		}
	}
	run := failing(0, total)
	run.Report.Workload = workload
	for kind, n := range counts {
		if n > 0 {
			run.Report.Findings = append(run.Report.Findings, analyzer.Finding{Kind: kind, Severity: analyzer.Error, Count: n})
		}
	}
	return run
}

func calls(n int, tool, experiment string, overlap analyzer.Overlap) analyzer.Work {
	return analyzer.Work{Method: "tools/call", Tool: tool, Experiment: experiment, Overlap: overlap, Requests: n}
}

func showing(w analyzer.Work, n int, kind analyzer.Kind) analyzer.Work {
	w.Showing = map[analyzer.Kind]int{kind: n}
	return w
}

func TestAFaultGoesOnlyIfItsWorkIsRepeated(t *testing.T) {
	const lost, within, across = analyzer.LostUpdate, analyzer.WithinSession, analyzer.AcrossSessions
	held := func(lasted time.Duration) analyzer.Work {
		return analyzer.Work{Method: "ping", Experiment: "held", Requests: 200, Lasted: lasted}
	}
	add, readback := calls(100, "add", "", ""), calls(48, "get", "overlapping-readback", across)
	race := working(showing(calls(100, "add", "", within), 40, lost), add)
	scenario := working(calls(100, "add", "scenario", ""), showing(readback, 36, lost), showing(calls(13, "get", "recheck", within), 13, lost))
	timer := working(showing(held(time.Minute), 1, analyzer.SessionExpiredEarly))
	for _, tc := range []struct {
		name          string
		before, after compare.Run
		reason        string // empty if the fault went
	}{
		{"the same traffic", race, working(calls(100, "add", "", within)), ""},
		{"no overlap", race, working(calls(900, "add", "", "")), "no add calls that overlap within a session"},
		{"overlap of other sessions", race, working(calls(900, "add", "", across)), "no add calls that overlap within a session"},
		{"another tool", race, working(calls(900, "get", "", within)), "no add calls"},
		{"a handful", race, working(calls(12, "add", "", within), add), "only 12 requests"},
		{"overlap did not matter", working(showing(calls(100, "add", "", within), 20, lost), showing(add, 20, lost)), working(add), ""},
		{"one of two tools", working(showing(add, 60, lost), showing(calls(100, "get", "", ""), 30, lost)), working(add), "no get calls"},
		{"a rare fault", working(showing(add, 2, lost)), working(add), "too few"},
		{"a rare fault and a long run", working(showing(add, 2, lost)), working(calls(900, "add", "", "")), ""},
		{"the same scenario", scenario, working(calls(100, "add", "scenario", ""), readback), ""},
		{"another scenario", scenario, working(calls(100, "create", "scenario", ""), readback), "another scenario"},
		{"another experiment", scenario, working(calls(900, "get", "clients", across)), "experiment overlapping-readback"},
		{"as long a hold", timer, working(held(time.Minute)), ""},
		{"a shorter hold", timer, working(held(10 * time.Second)), "lasted 10.0 s"},
	} {
		c := compare.New(tc.before, tc.after)
		fate, outcome := compare.Unclear, compare.Unproven
		if tc.reason == "" {
			fate, outcome = compare.Went, compare.Improved
		}
		if row := c.Findings[0]; row.Fate != fate || c.Outcome != outcome || !strings.Contains(row.Reason, tc.reason) {
			t.Errorf("%s: %s with %+v; want %s because of %q", tc.name, c.Outcome, row, fate, tc.reason)
		}
	}
}

func TestReportsWithoutAWorkloadGoByMethodAndExperiment(t *testing.T) {
	race := fault(analyzer.ConcurrentOverwrite)
	race.Rates = []analyzer.MethodRate{{Method: "tools/list", Rate: analyzer.NewRate(45, 400)}}
	probed := func(run compare.Run, experiment analyzer.Stats) compare.Run {
		run.Report.Experiments = []analyzer.Stats{experiment}
		return run
	}
	before := probed(failing(45, 400, race), stats("parallel", 45, 48))
	for name, tc := range map[string]struct {
		after compare.Run
		want  compare.Outcome
	}{
		"the same probe": {probed(failing(0, 400), stats("parallel", 0, 240)), compare.Improved},
		"a gate":         {probed(failing(0, 400), stats("gate", 0, 400)), compare.Unproven},
		"another method": {probed(traced(stats("ping", 0, 400)), stats("parallel", 0, 240)), compare.Unproven},
	} {
		if got := compare.New(before, tc.after).Outcome; got != tc.want {
			t.Errorf("%s: %s, want %s", name, got, tc.want)
		}
	}
}

func TestAnUnchangedServerIsSeldomCalledCured(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	sample := func(rate float64) compare.Run {
		requests, hits := 1+random.IntN(300), 0
		for range requests {
			if random.Float64() < rate {
				hits++
			}
		}
		return working(showing(calls(requests, "add", "", ""), hits, analyzer.LostUpdate))
	}
	const trials = 1000
	for _, rate := range []float64{0.003, 0.01, 0.03, 0.2} {
		cures := 0
		for range trials {
			if compare.New(sample(rate), sample(rate)).Cured() != nil {
				cures++
			}
		}
		if cures > trials/40 {
			t.Errorf("at the rate %g, %d of %d comparisons found a cure", rate, cures, trials)
		}
	}
}
