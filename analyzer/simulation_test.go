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
)

var seeds = flag.Uint64("seeds", 3, "how many runs of each simulated world to analyze")

// scenario is a world with the causes that are truly at work in it.
type scenario struct {
	world
	causes []analyzer.Kind
}

func scenarios() map[string]scenario {
	lag, refusal := []analyzer.Kind{analyzer.StaleRead}, []analyzer.Kind{analyzer.FailedWrite}
	race := []analyzer.Kind{analyzer.ConcurrentOverwrite, analyzer.LostUpdate}
	all := map[string]scenario{
		"ttl that is never renewed": {world{workload: cart, ttl: 50 * time.Millisecond}, []analyzer.Kind{analyzer.SessionExpiredEarly}},
	}
	for _, load := range []workload{replies, cart, toggle} {
		for name, s := range map[string]scenario{
			"healthy":                  {},
			"healthy with locks":       {world: world{clients: 4}},
			"healthy with two stores":  {world: world{secondStore: true}},
			"healthy with odd clients": {world: world{cancels: true, deletes: true, madeUpIDs: true}},
			"healthy with a worker":    {world: world{worker: true}},
			"lag":                      {world{lag: true}, lag},
			"lag with locks":           {world{clients: 4, lag: true}, lag},
			"lag with two stores":      {world{lag: true, secondStore: true}, lag},
			"race":                     {world{clients: 4, unlocked: true}, race},
			"refusal":                  {world{refuse: true}, refusal},
			"refusal with locks":       {world{clients: 4, refuse: true}, refusal},
			"eviction":                 {world{evict: true}, []analyzer.Kind{analyzer.StoreLostKey}},
			"pool":                     {world{private: true}, []analyzer.Kind{analyzer.NoSessionAffinity}},
			"restart":                  {world{restart: true, instances: 1}, []analyzer.Kind{analyzer.SessionLostOnRestart}},
			"lag and race":             {world{clients: 4, unlocked: true, lag: true}, slices.Concat(lag, race)},
			"lag and refusal":          {world{lag: true, refuse: true}, slices.Concat(lag, refusal)},
			"race and eviction":        {world{clients: 4, unlocked: true, evict: true}, append(race, analyzer.StoreLostKey)},
		} {
			s.workload = load
			if load != toggle || !s.unlocked { // two flips from one value save the same content, which no evidence shows
				all[string(load)+"/"+name] = s
			}
		}
	}
	return all
}

var pipelines = map[string]pipeline{
	"whole":                   {},
	"with unnamed stores":     {unnamed: true},
	"clocks 5 ms off":         {offset: 5 * time.Millisecond},
	"clocks 300 ms off":       {offset: 300 * time.Millisecond},
	"a clock set back":        {step: -40 * time.Millisecond},
	"a clock set forward":     {step: 200 * time.Millisecond},
	"a tenth sampled out":     {sampledOut: 0.1},
	"half sampled out":        {sampledOut: 0.5, offset: 5 * time.Millisecond},
	"nine tenths sampled out": {sampledOut: 0.9},
	"some spans dropped":      {dropped: 0.03},
	"one instance silent":     {silent: true},
}

// eachWorld runs every scenario with each seed, on one to three instances.
func eachWorld(t *testing.T, test func(t *testing.T, w *world, causes []analyzer.Kind, seed uint64)) {
	for name, s := range scenarios() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range *seeds {
				w := s.world
				if w.instances == 0 {
					w.instances = 1 + int(seed%3)
				}
				if w.private {
					w.instances = max(w.instances, 2)
				}
				w.clients = max(w.clients, 1)
				w.sessions, w.calls = 6, max(20/w.clients, 12)
				test(t, w.run(seed), s.causes, seed)
			}
		})
	}
}

func (w *world) analyze(p pipeline, seed uint64, opts ...analyzer.Option) *analyzer.Report {
	return analyzer.Analyze(w.export(new(diag.History), p, seed, rand.New(rand.NewPCG(seed, 2))), opts...)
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
	eachWorld(t, func(t *testing.T, w *world, causes []analyzer.Kind, seed uint64) {
		for name, p := range pipelines {
			r := w.analyze(p, seed)
			where := fmt.Sprintf("seed %d, %d instances, %s", seed, w.instances, name)
			for _, kind := range confirmedCauses(r) {
				if !slices.Contains(causes, kind) {
					t.Errorf("%s: confirmed %s", where, kind)
				}
			}
			// A cancellation or DELETE that only a silent instance saw is beyond any evidence.
			unknowable := p.silent && w.deletes
			if causes == nil && !unknowable && r.Verdict == analyzer.Fault {
				t.Errorf("%s: false alarm: %s", where, r.Headline)
			}
			if causes != nil && w.suffered > 0 && r.Verdict == analyzer.OK && !p.silent {
				t.Errorf("%s: OK, although %d requests failed", where, w.suffered)
			}
		}
	})
}

func TestWholeEvidenceConfirms(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world, causes []analyzer.Kind, seed uint64) {
		r := w.analyze(pipeline{}, seed, analyzer.WithSkew(0))
		// Between two values, a lagging read looks like a flip by a writer that is not recorded.
		provable := causes != nil && (w.workload != toggle || !w.lag)
		d := r.Diagnosis
		switch {
		case provable && (d == nil || d.Confidence != analyzer.Confirmed || !slices.Contains(causes, d.Cause)):
			t.Errorf("seed %d, %d instances: %s; want one of %v confirmed", seed, w.instances, r.Headline, causes)
		case causes != nil && r.Verdict == analyzer.OK, causes == nil && !w.worker && !w.madeUpIDs && r.Verdict != analyzer.OK:
			t.Errorf("seed %d, %d instances: %s: %s", seed, w.instances, r.Verdict, r.Headline)
		}
	})
}

func TestOrderDoesNotMatter(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world, _ []analyzer.Kind, seed uint64) {
		p := pipeline{offset: 5 * time.Millisecond, dropped: 0.01 * float64(seed%2)}
		var reports [2][]byte
		for i := range reports {
			reports[i], _ = json.Marshal(analyzer.Analyze(w.export(new(diag.History), p, seed, rand.New(rand.NewPCG(seed, uint64(i))))))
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
	eachWorld(t, func(t *testing.T, w *world, _ []analyzer.Kind, seed uint64) {
		order := rand.New(rand.NewPCG(seed, 3))
		strangers := world{workload: w.workload, instances: 2, firstInstance: 100, sessions: 4, clients: 1, calls: 20, cancels: true, deletes: true}.run(seed)
		h := w.export(new(diag.History), pipeline{}, seed, order)
		alone := gist(analyzer.Analyze(h))
		together := gist(analyzer.Analyze(strangers.export(h, pipeline{offset: 300 * time.Millisecond, sampledOut: 0.5 * float64(seed%2)}, seed, order)))
		if alone != together {
			t.Errorf("seed %d:\nalone:          %s\nwith strangers: %s", seed, alone, together)
		}
	})
}

func TestLessEvidenceConfirmsNoMore(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world, _ []analyzer.Kind, seed uint64) {
		whole := confirmedCauses(w.analyze(pipeline{}, seed))
		for _, p := range []pipeline{{sampledOut: 0.02}, {sampledOut: 0.3}, {sampledOut: 0.8}, {dropped: 0.02}, {dropped: 0.3}, {unnamed: true}} {
			for _, kind := range confirmedCauses(w.analyze(p, seed)) {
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
		w := world{workload: replies, lag: seed%4 > 0, unlocked: true, clients: 1 + int(seed%3), instances: 1, sessions: 1, calls: 3}.run(seed)
		found, legal := w.analyze(pipeline{}, seed).Count(analyzer.StaleRead) > 0, linearizable(w.ops)
		if found && legal || w.clients == 1 && !found && !legal {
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
