package compare_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/compare"
)

func stats(name string, failed, total int) analyzer.Stats {
	return analyzer.Stats{Name: name, Failed: analyzer.NewRate(failed, total)}
}

// traced returns a run that shows outcomes and store calls.
func traced(methods ...analyzer.Stats) compare.Run {
	failed, total := 0, 0
	for _, m := range methods {
		failed, total = failed+m.Failed.Count, total+m.Failed.Total
	}
	return compare.Run{Report: &analyzer.Report{
		Summary: analyzer.Summary{Requests: total, StoreOps: 1}, Overall: stats("all", failed, total), Methods: methods,
	}}
}

func failing(failed, total int, findings ...analyzer.Finding) compare.Run {
	run := traced(stats("tools/list", failed, total))
	run.Report.Findings = findings
	return run
}

func fault(kind analyzer.Kind, open ...analyzer.Kind) analyzer.Finding {
	return analyzer.Finding{Kind: kind, Severity: analyzer.Error, Count: 10, Alternatives: open}
}

func warning(kind analyzer.Kind) analyzer.Finding {
	return analyzer.Finding{Kind: kind, Severity: analyzer.Warning, Count: 1}
}

func withoutStore(run compare.Run) compare.Run {
	run.Report.Summary.StoreOps = 0
	return run
}

func unchecked(run compare.Run, kind analyzer.Kind) compare.Run {
	run.Report.NotChecked = []analyzer.NotChecked{{Kind: kind, Reason: "one reason"}}
	return run
}

func probe(run compare.Run) compare.Run {
	run.Report.Experiments = []analyzer.Stats{stats("sequential", 0, 99)}
	return run
}

func damaged(run compare.Run) compare.Run {
	run.Report.Summary.Damaged = true
	return run
}

func TestOutcome(t *testing.T) {
	for _, tc := range []struct {
		name string
		want compare.Outcome
		runs []compare.Run
	}{
		{"cured", compare.Improved, []compare.Run{failing(30, 100), failing(0, 100)}},
		{"broken", compare.Regressed, []compare.Run{failing(0, 100), failing(30, 100)}},
		{"as bad as before", compare.Unchanged, []compare.Run{failing(30, 100), failing(34, 100)}},
		{"too few to tell", compare.Unchanged, []compare.Run{failing(3, 3), failing(0, 3)}},
		{"just enough to tell", compare.Improved, []compare.Run{failing(4, 4), failing(0, 4)}},
		{"only the last run counts", compare.Unchanged, []compare.Run{failing(0, 100), failing(90, 100), failing(0, 100)}},
		{"one method breaks behind a better total", compare.Regressed, []compare.Run{
			traced(stats("a", 300, 1000), stats("b", 0, 40)), traced(stats("a", 0, 1000), stats("b", 20, 40)),
		}},
		{"a method that the first run lacks", compare.Regressed, []compare.Run{
			traced(stats("a", 0, 100)), traced(stats("a", 0, 100), stats("b", 40, 40)),
		}},
		{"a damaged run in between", compare.Inconclusive, []compare.Run{failing(0, 9), damaged(failing(0, 9)), failing(9, 9)}},
		{"an empty run is no cure", compare.Inconclusive, []compare.Run{failing(30, 100), withoutStore(traced())}},
		{"impossible counts", compare.Unchanged, []compare.Run{failing(-1, 9), failing(20, 9)}},
	} {
		if got := compare.New(tc.runs[0], tc.runs[1:]...).Outcome; got != tc.want {
			t.Errorf("%s: %s, want %s", tc.name, got, tc.want)
		}
	}
}

func TestFate(t *testing.T) {
	const stale, dropped = analyzer.StaleRead, analyzer.DroppedResponse
	for _, tc := range []struct {
		name          string
		before, after compare.Run
		kind          analyzer.Kind
		want          compare.Fate
		regressed     bool
	}{
		{"one new error", failing(0, 99), failing(1, 99, fault(stale)), stale, compare.Came, true},
		{"a new warning", failing(0, 99), failing(0, 99, warning(stale)), stale, compare.Came, false},
		{"a warning turns error", failing(0, 99, warning(stale)), failing(1, 99, warning(stale), fault(stale)), stale, compare.Came, true},
		{"an old error", failing(1, 99, fault(stale)), failing(1, 99, fault(stale)), stale, compare.Stayed, false},
		{"cured", failing(1, 99, fault(stale)), failing(0, 99), stale, compare.Went, false},
		{"traded for another", failing(50, 99, fault(dropped)), failing(1, 99, fault(stale)), stale, compare.Came, true},
		{"an open cause is settled", failing(1, 99, fault(analyzer.FailedWrite, stale)), failing(1, 99, fault(stale)), stale, compare.Unclear, false},
		{"traces name an old symptom's cause", withoutStore(failing(1, 99, fault(dropped))), failing(1, 99, fault(stale)), stale, compare.Unclear, false},
		{"traces show a fault where none was", withoutStore(failing(0, 99)), failing(1, 99, fault(stale)), stale, compare.Came, true},
		{"no store calls to show the cause", failing(1, 99, fault(stale)), withoutStore(failing(0, 99)), stale, compare.Unclear, false},
		{"no outcomes to show the symptom", failing(1, 99, fault(dropped)), traced(), dropped, compare.Unclear, false},
		{"no probe to show a redirect", failing(0, 99, fault(analyzer.EndpointRedirect)), failing(0, 99), analyzer.EndpointRedirect, compare.Unclear, false},
		{"the last run lacks what the kind needs", failing(1, 99, fault(stale)), unchecked(failing(0, 99), stale), stale, compare.Unclear, false},
		{"both runs lack it", unchecked(failing(1, 99, fault(stale)), analyzer.LostUpdate), unchecked(failing(0, 99), stale), stale, compare.Went, false},
		{"a new error that the first run did not check", unchecked(failing(1, 99, fault(dropped)), stale), failing(1, 99, fault(stale)), stale, compare.Came, true},
		{"more evidence than the probe that found it", probe(withoutStore(failing(1, 99, fault(stale)))), unchecked(failing(0, 99), stale), stale, compare.Went, false},
		{"no load to show saturation", failing(0, 99, warning(analyzer.Saturation)), failing(0, 99), analyzer.Saturation, compare.Unclear, false},
	} {
		c := compare.New(tc.before, tc.after)
		i := slices.IndexFunc(c.Findings, func(f compare.FindingRow) bool { return f.Kind == tc.kind })
		if i < 0 || c.Findings[i].Fate != tc.want || (c.Outcome == compare.Regressed) != tc.regressed {
			t.Errorf("%s: %s with %+v; want %s, regressed %t", tc.name, c.Outcome, c.Findings, tc.want, tc.regressed)
		}
	}
}

func TestLevelsAreMatchedByConcurrency(t *testing.T) {
	before, after := failing(20, 2000), failing(20, 2000)
	before.Report.Levels = []analyzer.Level{{Concurrency: 10, Overall: stats("all", 0, 50)}, {Concurrency: 50, Overall: stats("all", 20, 50)}}
	after.Report.Levels = []analyzer.Level{{Concurrency: 2, Overall: stats("all", 0, 50)}, {Concurrency: 10, Overall: stats("all", 20, 50)}}
	c := compare.New(before, after)
	var got []string
	for _, row := range c.Levels {
		got = append(got, strconv.Itoa(row.Concurrency)+string(row.Last().Change))
	}
	if want := []string{"2", "10higher", "50"}; !slices.Equal(got, want) || c.Outcome != compare.Regressed {
		t.Errorf("%s with %q, want a regression with %q", c.Outcome, got, want)
	}
}

func TestAnUnchangedServerSeldomRegresses(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sample := func() compare.Run {
		methods := make([]analyzer.Stats, 20)
		for i := range methods {
			failed := 0
			for range 100 {
				if random.Float64() < 0.3 {
					failed++
				}
			}
			methods[i] = stats(strconv.Itoa(i), failed, 100)
		}
		return traced(methods...)
	}
	const trials = 1000
	alarms := 0
	for range trials {
		if compare.New(sample(), sample()).Outcome == compare.Regressed {
			alarms++
		}
	}
	if alarms > trials/20 {
		t.Errorf("%d false alarms in %d comparisons, want at most 5%%", alarms, trials)
	}
}

func TestLevelsAreComparedByTheirCalls(t *testing.T) {
	calls := stats("calls", 99, 100)
	apart, together := failing(99, 160), failing(99, 160)
	apart.Report.Levels = []analyzer.Level{{Concurrency: 8, Overall: stats("all", 99, 160), Calls: &calls}}
	together.Report.Levels = []analyzer.Level{{Concurrency: 8, Overall: stats("all", 99, 160)}}
	if got := compare.New(apart, apart).Levels[0].Last().Failed; got != calls.Failed {
		t.Errorf("the level shows %+v", got)
	}
	if got := compare.New(together, apart).Outcome; got != compare.Unchanged {
		t.Errorf("against a report that counts no calls apart, the same run is %s", got)
	}
}

func TestLatencyGate(t *testing.T) {
	const ms = time.Millisecond
	timed := func(requests int, p50, p95 time.Duration) compare.Run {
		run := failing(0, requests)
		run.Report.Overall.P50, run.Report.Overall.P95 = p50, p95
		return run
	}
	for _, tc := range []struct {
		name          string
		before, after compare.Run
		want          compare.Outcome
	}{
		{"at the limit", timed(100, 8*ms, 20*ms), timed(100, 10*ms, 25*ms), compare.Unchanged},
		{"the median is over it", timed(20, 8*ms, 20*ms), timed(20, 11*ms, 20*ms), compare.Regressed},
		{"the tail is over it", timed(100, 8*ms, 20*ms), timed(100, 8*ms, 26*ms), compare.Regressed},
		{"too few requests for a tail", timed(99, 8*ms, 20*ms), timed(100, 8*ms, 90*ms), compare.Unchanged},
		{"jitter", timed(100, ms/10, ms/5), timed(100, ms/2, ms), compare.Unchanged},
		{"too few requests for anything", timed(19, ms, ms), timed(19, ms, ms), compare.Inconclusive},
		{"no times", timed(100, 0, 0), timed(100, ms, ms), compare.Inconclusive},
		{"no times, and more failures", failing(0, 100), failing(50, 100), compare.Regressed},
	} {
		c := compare.New(tc.before, tc.after)
		c.GateLatency(0.25)
		if c.Outcome != tc.want {
			t.Errorf("%s: %s, want %s", tc.name, c.Outcome, tc.want)
		}
	}
}

func TestLabelsKeepWhatTellsRunsApart(t *testing.T) {
	for paths, want := range map[string]string{
		"/srv/runs/monday/traces.jsonl /srv/runs/tuesday/traces.jsonl": "monday tuesday",
		"before.json /tmp/ci/42/after.json":                            "before.json after.json",
		"replica/ primary/":                                            "replica primary",
		"a/x/run.json b/x/run.json b/y/run.json":                       "a/x b/x b/y",
		"runs/same.json runs/same.json":                                "same.json same.json",
		"run.json old/run.json":                                        "run.json old/run.json",
	} {
		var runs []compare.Run
		for _, path := range strings.Fields(paths) {
			runs = append(runs, compare.Run{Name: path, Report: failing(0, 1).Report})
		}
		var labels []string
		for _, run := range compare.New(runs[0], runs[1:]...).Runs {
			labels = append(labels, run.Label)
		}
		if got := strings.Join(labels, " "); got != want {
			t.Errorf("%s: got %q, want %q", paths, got, want)
		}
	}
}
