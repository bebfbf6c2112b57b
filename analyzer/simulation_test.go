package analyzer_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/simulate"
)

var seeds = flag.Uint64("seeds", 3, "how many runs of each simulated world to analyze")

// eachWorld runs every scenario with each seed, on one to three instances.
func eachWorld(t *testing.T, test func(t *testing.T, w *simulate.World, causes []analyzer.Kind, seed uint64)) {
	for name, s := range simulate.Scenarios() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range *seeds {
				test(t, s.Play(seed), s.Causes, seed)
			}
		})
	}
}

func analyzeWorld(w *simulate.World, p simulate.Pipeline, seed uint64, opts ...analyzer.Option) *analyzer.Report {
	return analyzer.Analyze(w.Export(new(diag.History), p, seed, rand.New(rand.NewPCG(seed, 2))), opts...)
}

// confirmedCauses leaves out growth, which is true of every cart.
func confirmedCauses(r *analyzer.Report) (kinds []analyzer.Kind) {
	for _, f := range r.Findings {
		e, _ := analyzer.Explain(f.Kind)
		if e.IsCause && f.Confidence == analyzer.Confirmed && f.Kind != analyzer.SessionGrowth {
			kinds = append(kinds, f.Kind)
		}
	}
	return kinds
}

func TestNoWrongVerdict(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *simulate.World, causes []analyzer.Kind, seed uint64) {
		for name, p := range simulate.Pipelines {
			r := analyzeWorld(w, p, seed)
			where := fmt.Sprintf("seed %d, %d instances, %s", seed, w.Instances, name)
			for _, kind := range confirmedCauses(r) {
				if !slices.Contains(causes, kind) {
					t.Errorf("%s: confirmed %s", where, kind)
				}
			}
			// A cancellation or DELETE that only a silent instance saw is beyond any evidence.
			unknowable := p.Silent && w.Deletes
			if causes == nil && !unknowable && r.Verdict == analyzer.Fault {
				t.Errorf("%s: false alarm: %s", where, r.Headline)
			}
			if causes != nil && w.Suffered > 0 && r.Verdict == analyzer.OK && !p.Silent {
				t.Errorf("%s: OK, although %d requests failed", where, w.Suffered)
			}
		}
	})
}

func TestClocksMinutesApartConfirmNoWrongCause(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *simulate.World, causes []analyzer.Kind, seed uint64) {
		for _, kind := range confirmedCauses(analyzeWorld(w, simulate.Pipeline{Offset: 5 * time.Minute}, seed)) {
			if !slices.Contains(causes, kind) {
				t.Errorf("seed %d, %d instances: confirmed %s", seed, w.Instances, kind)
			}
		}
	})
}

func TestWholeEvidenceConfirms(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *simulate.World, causes []analyzer.Kind, seed uint64) {
		r := analyzeWorld(w, simulate.Pipeline{}, seed, analyzer.WithSkew(0))
		// Between two values, a lagging read looks like a flip by a writer that is not recorded.
		provable := causes != nil && (w.Workload != simulate.Toggle || !w.Lag)
		d := r.Diagnosis
		switch {
		case provable && (d == nil || d.Confidence != analyzer.Confirmed || !slices.Contains(causes, d.Cause)):
			t.Errorf("seed %d, %d instances: %s; want one of %v confirmed", seed, w.Instances, r.Headline, causes)
		case causes != nil && r.Verdict == analyzer.OK, causes == nil && !w.Worker && !w.MadeUpIDs && r.Verdict != analyzer.OK:
			t.Errorf("seed %d, %d instances: %s: %s", seed, w.Instances, r.Verdict, r.Headline)
		}
	})
}

func TestOrderDoesNotMatter(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *simulate.World, _ []analyzer.Kind, seed uint64) {
		p := simulate.Pipeline{Offset: 5 * time.Millisecond, Dropped: 0.01 * float64(seed%2)}
		var reports [2][]byte
		for i := range reports {
			reports[i], _ = json.Marshal(analyzer.Analyze(w.Export(new(diag.History), p, seed, rand.New(rand.NewPCG(seed, uint64(i))))))
		}
		if string(reports[0]) != string(reports[1]) {
			t.Errorf("seed %d: the reports differ:\n%s\n%s", seed, reports[0], reports[1])
		}
	})
}

func TestStrangersDoNotMatter(t *testing.T) {
	gist := func(r *analyzer.Report) string {
		text := fmt.Sprint(r.Diagnosis)
		for _, f := range r.Errors() {
			text += fmt.Sprint(" ", spell(f), " ", f.Explains)
		}
		return text
	}
	eachWorld(t, func(t *testing.T, w *simulate.World, _ []analyzer.Kind, seed uint64) {
		order := rand.New(rand.NewPCG(seed, 3))
		strangers := simulate.World{Workload: w.Workload, Instances: 2, FirstInstance: 100, Sessions: 4, Clients: 1, Calls: 20, Cancels: true, Deletes: true}.Run(seed)
		h := w.Export(new(diag.History), simulate.Pipeline{}, seed, order)
		alone := gist(analyzer.Analyze(h))
		together := gist(analyzer.Analyze(strangers.Export(h, simulate.Pipeline{Offset: 300 * time.Millisecond, SampledOut: 0.5 * float64(seed%2)}, seed, order)))
		if alone != together {
			t.Errorf("seed %d:\nalone:          %s\nwith strangers: %s", seed, alone, together)
		}
	})
}

func TestLessEvidenceConfirmsNoMore(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *simulate.World, _ []analyzer.Kind, seed uint64) {
		whole := confirmedCauses(analyzeWorld(w, simulate.Pipeline{}, seed))
		for _, p := range []simulate.Pipeline{{SampledOut: 0.02}, {SampledOut: 0.3}, {SampledOut: 0.8}, {Dropped: 0.02}, {Dropped: 0.3}, {Unnamed: true}} {
			for _, kind := range confirmedCauses(analyzeWorld(w, p, seed)) {
				if !slices.Contains(whole, kind) {
					t.Errorf("seed %d: %+v confirms %s, and the whole evidence only %v", seed, p, kind, whole)
				}
			}
		}
	})
}

func linearizable(ops []diag.Op) bool {
	history := make([]porcupine.Operation, len(ops))
	for i, op := range ops {
		history[i] = porcupine.Operation{Input: op, Call: int64(op.Start), Return: int64(op.End)}
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return diag.ID(0) },
		Step: func(state, input, _ any) (bool, any) {
			op := input.(diag.Op)
			return op.Kind == diag.Write || op.Value == state, op.Value
		},
	}, history)
}

// A stale read makes a history illegal. With one client, nothing else does.
func TestAgreesWithPorcupine(t *testing.T) {
	stale := 0
	for seed := range uint64(400) {
		w := simulate.World{Workload: simulate.Replies, Lag: seed%4 > 0, Unlocked: true, Clients: 1 + int(seed%3), Instances: 1, Sessions: 1, Calls: 3}.Run(seed)
		found, legal := analyzeWorld(w, simulate.Pipeline{}, seed).Count(analyzer.StaleRead) > 0, linearizable(w.Ops)
		if found && legal || w.Clients == 1 && !found && !legal {
			t.Errorf("seed %d: a stale read found: %v; linearizable: %v", seed, found, legal)
		}
		if found {
			stale++
		}
	}
	if stale < 50 {
		t.Errorf("only %d histories had a stale read", stale)
	}
}
