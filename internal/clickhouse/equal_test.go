package clickhouse_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/clickhouse"
	"github.com/mcpdiag/mcpdiag/internal/clickhouse/clickhousetest"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/simulate"
)

var rounds = flag.Int("rounds", 0, "how often to screen every simulated world and recording; 0 screens a part of them once")

var always = clickhouse.Window{To: math.MaxInt64 / 2}

func read(t *testing.T, request clickhouse.Request) *clickhouse.Result {
	t.Helper()
	request.Window = always
	result, err := clickhouse.Read(context.Background(), request)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// gist is a report without what may differ: the examples that it shows, and the last digits of latencies.
func gist(r *analyzer.Report) []string {
	r.Overall.P50, r.Overall.P95 = 0, 0
	for i := range r.Methods {
		r.Methods[i].P50, r.Methods[i].P95 = 0, 0
	}
	for i := range r.Findings {
		r.Findings[i].Healthy = nil
	}
	text, _ := json.MarshalIndent(r, "", " ")
	return strings.Split(string(text), "\n")
}

// factsOf lists facts to which clean spans add. A finding rests on them only now and then.
func factsOf(h *diag.History, about *diag.History) (lines []string) {
	f := facts.Establish(index.New(h), nil)
	for _, op := range about.Ops.All() {
		lines = append(lines, fmt.Sprintf("store of %v: %+v", op.Instance, f.Stores.Of(index.Call{Op: op})))
	}
	for _, r := range about.Requests.All() {
		failures := f.FailuresOf(r)
		contrast := f.ContrastOf(r)
		text, _ := json.Marshal([]any{f.SessionsOf(r), failures, contrast, f.AllUnseen(r.Instance, 1), f.Clocks.Ahead[r.Instance]})
		lines = append(lines, fmt.Sprintf("pool of %v: %s", r.Instance, text))
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// checkEqual compares the analysis of some rows in the engine with that of the same rows in a file.
func checkEqual(t *testing.T, engine clickhousetest.Engine, rows []clickhousetest.Row, request clickhouse.Request) *clickhouse.Result {
	t.Helper()
	request.URL, request.Service = engine.URL, t.Name()
	engine.Insert(t, request.Service, rows)
	result := read(t, request)
	var file decode.Reader
	file.Read("rows", bytes.NewReader(clickhousetest.Export(request.Service, rows)))
	whole, screened := file.History(), result.History()
	want, got := analyzer.Analyze(whole), analyzer.Analyze(screened)
	t.Logf("fetched %d of %d spans: %.60s", result.Fetched, result.Spans, got.Headline)
	for _, pair := range [][2]time.Duration{{got.Overall.P50, want.Overall.P50}, {got.Overall.P95, want.Overall.P95}} {
		if (pair[0] - pair[1]).Abs() > pair[1]/200 {
			t.Errorf("a latency of %v, want %v", pair[0], pair[1])
		}
	}
	checkLines(t, gist(got), gist(want))
	checkLines(t, factsOf(screened, screened), factsOf(whole, screened))
	return result
}

func checkLines(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Errorf("after\n%s\nscreened: %s\nwhole:    %s", strings.Join(want[max(i-3, 0):i], "\n"), got[i], want[i])
			return
		}
	}
	if len(got) != len(want) {
		t.Errorf("%d lines, want %d", len(got), len(want))
	}
}

// Each world has a few sessions that its faults touch, and more that they spare.
func TestSimulatedWorlds(t *testing.T) {
	engine := clickhousetest.Start(t)
	scenarios, pipelines := simulate.Scenarios(), slices.Sorted(maps.Keys(simulate.Pipelines))
	for round := range max(*rounds, 1) {
		for n, name := range slices.Sorted(maps.Keys(scenarios)) {
			if *rounds == 0 && n%4 != 0 {
				continue
			}
			seed := uint64(round*len(scenarios) + n)
			rng := rand.New(rand.NewPCG(seed, 1))
			pipeline, compact := pipelines[rng.IntN(len(pipelines))], rng.IntN(2) == 0
			t.Run(fmt.Sprintf("%s, %s, compact %v, seed %d", name, pipeline, compact, seed), func(t *testing.T) {
				scenario := scenarios[name]
				scenario.Spared = 14
				h := scenario.Play(seed).Export(new(diag.History), simulate.Pipelines[pipeline], seed, rng)
				rows := clickhousetest.Rows(h, compact)
				rows = append(rows, rows[len(rows)-20:]...) // a batch that was sent twice
				var request clickhouse.Request
				if seed%3 == 0 {
					request.Table = clickhousetest.Sharded
				}
				if seed%7 == 0 {
					request.SliceSpans = len(rows)
				}
				checkEqual(t, engine, rows, request)
			})
		}
	}
}

func TestRecordings(t *testing.T) {
	engine := clickhousetest.Start(t)
	paths, _ := filepath.Glob("../../testdata/*/*/traces.jsonl.gz")
	if len(paths) == 0 {
		t.Fatal("no recordings")
	}
	usual := []string{"healthy", "replica-lag", "parallel-calls", "redis-out-of-memory", "pool-fastmcp-own-spans", "redis-down-no-context", "rolling-deploy", "lag-and-open-streams"}
	for _, path := range paths {
		name := filepath.Base(filepath.Dir(path))
		if *rounds > 0 || slices.Contains(usual, name) {
			t.Run(name, func(t *testing.T) { checkEqual(t, engine, clickhousetest.Recording(t, path), clickhouse.Request{}) })
		}
	}
}
