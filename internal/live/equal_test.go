package live_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/live"
	"github.com/mcpdiag/mcpdiag/internal/simulate"
)

var seeds = flag.Uint64("seeds", 2, "how many runs of each simulated world to replay")

// replayWorld exports a world in real time.
func replayWorld(w *simulate.World, p simulate.Pipeline, seed uint64, limits live.Limits) (*rig, *analyzer.Report) {
	ends := map[trace.SpanID]diag.Time{}
	for _, r := range w.Requests {
		ends[r.Span] = r.End
	}
	for _, op := range w.Ops {
		ends[op.Span] = op.End
	}
	rng := rand.New(rand.NewPCG(seed, 7))
	h, r := w.Export(new(diag.History), p, seed, rng), newRig(limits)
	r.play(export(h, rng, func(span trace.SpanID, _ diag.Time) time.Duration { return ends[span].Sub(simulate.Epoch) }))
	return r, analyzer.Analyze(h)
}

// longWorld plays a scenario slowly, so that it lasts a minute or more.
func longWorld(s simulate.Scenario, seed uint64) *simulate.World {
	const slowdown = 50
	w := s.World
	w.Instances, w.Clients = cmp.Or(w.Instances, 1+int(seed%3)), max(w.Clients, 1)
	if w.Private {
		w.Instances = max(w.Instances, 2)
	}
	w.Sessions, w.Calls = 6, 240/w.Clients
	if w.Unlocked {
		w.Sessions, w.Calls = 3, 160
	}
	played := w.Run(seed)
	slow := func(times ...*diag.Time) {
		for _, t := range times {
			*t = simulate.Epoch + (*t-simulate.Epoch)*slowdown
		}
	}
	for i := range played.Requests {
		slow(&played.Requests[i].Start, &played.Requests[i].End)
	}
	for i := range played.Ops {
		slow(&played.Ops[i].Start, &played.Ops[i].End)
		played.Ops[i].TTL *= slowdown
	}
	return played
}

func confirmed(kind analyzer.Kind) live.Series {
	return live.Series{Kind: kind, Confidence: analyzer.Confirmed}
}

func (c counts) of(kind analyzer.Kind) int {
	return c[confirmed(kind)] + c[live.Series{Kind: kind, Confidence: analyzer.Suspected}]
}

// differs says how live counts depart from the offline ones, or returns "". Offline analysis also
// has the future to go on, so it may confirm more, and name another cause for one occurrence in a hundred.
func differs(got, want counts) string {
	all := maps.Clone(want)
	maps.Copy(all, got)
	for s := range all {
		sure, sureOffline := got[confirmed(s.Kind)], want[confirmed(s.Kind)]
		off := math.Abs(float64(got.of(s.Kind) - want.of(s.Kind)))
		if off > math.Ceil(0.01*float64(want.of(s.Kind))) || sure > sureOffline || sure < sureOffline*4/5 {
			return fmt.Sprintf("%v, want %v", got, want)
		}
	}
	return ""
}

// counters returns a monitor's counters with the growth of a report. A counter
// cannot take back the growth of a value that shrinks later, as the final report does.
func (r *rig) counters(offline *analyzer.Report) counts {
	c, growth := counts(r.Counts().Findings), confirmed(analyzer.SessionGrowth)
	if c[growth] > offline.Count(growth.Kind) {
		c[growth] = offline.Count(growth.Kind)
	}
	maps.DeleteFunc(c, func(_ live.Series, n int) bool { return n == 0 })
	return c
}

// beyond lists what was announced with a kind, a confirmation or a severity that a report lacks, but for growth.
func (r *rig) beyond(offline *analyzer.Report) (labels []live.Label) {
	for _, n := range r.news {
		covers := func(f analyzer.Finding) bool {
			return f.Kind == n.Kind && (f.Confidence == analyzer.Confirmed || n.Confidence == analyzer.Suspected) &&
				(f.Severity == analyzer.Error || n.Severity == analyzer.Warning)
		}
		if n.Kind != analyzer.SessionGrowth && !slices.ContainsFunc(offline.Findings, covers) {
			labels = append(labels, n.Label)
		}
	}
	return labels
}

func eachScenario(t *testing.T, test func(*testing.T, simulate.Scenario)) {
	for name, s := range simulate.Scenarios() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

// Light traffic stays whole, so the final report is the offline one.
func TestWorldsEqualOffline(t *testing.T) {
	eachScenario(t, func(t *testing.T, s simulate.Scenario) {
		r, offline := replayWorld(longWorld(s, 1), simulate.Pipeline{}, 1, live.DefaultLimits)
		final := r.Finish()
		if !countsOf(final).equal(countsOf(offline)) || final.Verdict != offline.Verdict {
			t.Errorf("%s %v, want %s %v", final.Verdict, countsOf(final), offline.Verdict, countsOf(offline))
		}
	})
}

func TestWorldsEqualOfflineWhileRecordsAreDropped(t *testing.T) {
	eachScenario(t, func(t *testing.T, s simulate.Scenario) {
		for seed := range *seeds {
			r, offline := replayWorld(longWorld(s, 2*seed), simulate.Pipeline{}, seed, tight)
			if beyond := r.beyond(offline); beyond != nil {
				t.Errorf("seed %d: only live: %v", seed, beyond)
			}
			want := countsOf(offline)
			if diff := differs(r.counters(offline), want); diff != "" {
				t.Errorf("seed %d: the counters are %s", seed, diff)
			}
			if !s.Lag && !s.Unlocked && !r.counters(offline).equal(want) {
				t.Errorf("seed %d: the counters are %v, want exactly %v", seed, r.counters(offline), want)
			}
			final := r.Finish()
			if diff := differs(countsOf(final), want); diff != "" || final.Verdict != offline.Verdict || final.Overall.Failed != offline.Overall.Failed {
				t.Errorf("seed %d: %s, want %s; %s", seed, final.Headline, offline.Headline, diff)
			}
			for _, n := range r.news {
				if n.Evidence == nil && n.Severity == analyzer.Error {
					t.Errorf("seed %d: no evidence for %v", seed, n.Label)
				}
			}
		}
	})
}

// sampledByKey keeps the sessions of a share, and the failed requests of the others. Only what is kept is numbered.
func sampledByKey(w *simulate.World) *simulate.World {
	var sessions []diag.ID
	for _, r := range w.Requests {
		sessions = append(sessions, r.Session)
	}
	slices.Sort(sessions)
	outside := func(id diag.ID) bool { return id > sessions[len(sessions)/2] }
	w.Requests = slices.DeleteFunc(w.Requests, func(r diag.Request) bool { return outside(r.Session) && !r.Failed() })
	w.Ops = slices.DeleteFunc(w.Ops, func(op diag.Op) bool { return outside(op.Key) })
	numbers := map[diag.Instance][]*uint64{}
	for i := range w.Requests {
		r := &w.Requests[i]
		r.Share, numbers[r.Instance] = diag.ShareOf(0.5), append(numbers[r.Instance], &r.Seq)
		if outside(r.Session) {
			r.Flags |= diag.OutsideSample | diag.CallsLeftOut
		}
	}
	for i := range w.Ops {
		w.Ops[i].Share = diag.ShareOf(0.5)
		numbers[w.Ops[i].Instance] = append(numbers[w.Ops[i].Instance], &w.Ops[i].Seq)
	}
	for _, list := range numbers {
		slices.SortFunc(list, func(a, b *uint64) int { return cmp.Compare(*a, *b) })
		for i, seq := range list {
			*seq = uint64(i + 1)
		}
	}
	return w
}

func TestSampledByKeyEqualsOffline(t *testing.T) {
	for _, name := range []string{"cart/healthy", "replies/lag", "cart/race", "cart/eviction"} {
		r, offline := replayWorld(sampledByKey(longWorld(simulate.Scenarios()[name], 0)), simulate.Pipeline{}, 0, tight)
		diff, final := differs(r.counters(offline), countsOf(offline)), r.Finish()
		if diff != "" || final.Verdict != offline.Verdict || !reflect.DeepEqual(final.Summary.Sample, offline.Summary.Sample) || final.Overall.Failed != offline.Overall.Failed {
			t.Errorf("%s: %s %+v, want %s %+v; %s", name, final.Headline, final.Summary.Sample, offline.Headline, offline.Summary.Sample, diff)
		}
		if slices.ContainsFunc(r.news, func(n live.News) bool { return n.GivenUp }) {
			t.Errorf("%s: a finding has no evidence", name)
		}
	}
}

// checkSound fails on an alarm about a healthy world, and on OK for a broken one. It
// also fails on a confirmed cause that is not at work, unless the whole evidence misleads as well.
func checkSound(t *testing.T, s simulate.Scenario, seed uint64, p simulate.Pipeline, limits live.Limits) *rig {
	t.Helper()
	w := longWorld(s, seed)
	r, offline := replayWorld(w, p, seed, limits)
	for _, l := range r.beyond(offline) {
		e, _ := analyzer.Explain(l.Kind)
		if e.IsCause && l.Confidence == analyzer.Confirmed && !slices.Contains(s.Causes, l.Kind) {
			t.Errorf("seed %d, %+v: confirmed %s", seed, p, l.Kind)
		}
	}
	faults := r.Counts().Faults
	if s.Causes == nil && len(faults) > 0 {
		t.Errorf("seed %d, %+v: false alarm: %v", seed, p, faults)
	}
	if s.Causes != nil && w.Suffered > 0 && r.Finish().Verdict == analyzer.OK {
		t.Errorf("seed %d, %+v: OK, although %d requests failed", seed, p, w.Suffered)
	}
	return r
}

func TestNoWrongAlarm(t *testing.T) {
	eachScenario(t, func(t *testing.T, s simulate.Scenario) {
		if s.Causes != nil && (s.Workload != simulate.Cart || s.Refuse || s.SecondStore) || s.Clients > 1 {
			return
		}
		for _, p := range []simulate.Pipeline{{Unnamed: true}, {Step: -time.Second}, {SampledOut: 0.5}, {Dropped: 0.03}} {
			checkSound(t, s, 2, p, tight)
		}
	})
}

func TestNoWrongAlarmWhenClocksAreApart(t *testing.T) {
	eachScenario(t, func(t *testing.T, s simulate.Scenario) {
		for seed := range *seeds - 1 {
			for _, offset := range []time.Duration{3 * time.Second, 10 * time.Second, 5 * time.Minute} {
				checkSound(t, s, 2+3*seed, simulate.Pipeline{Offset: offset}, tight)
			}
		}
	})
}

// Each save of a cart has a value of its own, and those show how far the clocks differ.
func TestClocksThatValuesCorrectChangeNothing(t *testing.T) {
	for _, name := range []string{"cart/healthy", "cart/healthy with locks", "cart/lag", "cart/race", "cart/refusal", "cart/eviction"} {
		for _, offset := range []time.Duration{10 * time.Second, time.Hour} {
			r, offline := replayWorld(longWorld(simulate.Scenarios()[name], 2), simulate.Pipeline{Offset: offset}, 2, tight)
			beyond, final := r.beyond(offline), r.Finish()
			if beyond != nil || final.Verdict != offline.Verdict || !reflect.DeepEqual(final.Diagnosis, offline.Diagnosis) {
				t.Errorf("%s, %s apart: %s, want %s; only live: %v", name, offset, final.Headline, offline.Headline, beyond)
			}
		}
	}
}

// The monitor can hold less than one round of batches.
func TestNoWrongAlarmInTrafficTooHeavyToHold(t *testing.T) {
	eachScenario(t, func(t *testing.T, s simulate.Scenario) {
		r := checkSound(t, s, 2, simulate.Pipeline{}, live.Limits{Least: 1, Most: 300, RemnantBytes: 1 << 30})
		if r.Counts().Hurried == 0 {
			t.Error("no span was hurried")
		}
		if s.Causes == nil && !s.Worker && !s.MadeUpIDs && slices.ContainsFunc(r.news, func(n live.News) bool { return n.Kind != analyzer.SessionGrowth }) {
			t.Errorf("found %v", counts(r.Counts().Findings))
		}
	})
}

func TestIncidentsEqualOffline(t *testing.T) {
	paths, _ := filepath.Glob("../../testdata/incidents/*/traces.jsonl.gz")
	if len(paths) == 0 {
		t.Fatal("no recordings")
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			t.Parallel()
			var reader decode.Reader
			if err := reader.ReadFile(path); err != nil {
				t.Fatal(err)
			}
			h := reader.History()
			from, to := h.Requests.At(0).Start, diag.Time(0)
			for _, r := range h.Requests.All() {
				from, to = min(from, r.Start), max(to, r.End)
			}
			offline := analyzer.Analyze(h)
			want := countsOf(offline)
			for _, length := range []time.Duration{0, to.Sub(from), 3 * time.Minute} {
				r := newRig(tight)
				r.play(export(h, rand.New(rand.NewPCG(1, 7)), func(_ trace.SpanID, end diag.Time) time.Duration {
					return time.Duration(float64(length) * float64(end-from) / float64(to-from))
				}))
				got, final := counts(r.Counts().Findings), r.Finish()
				if length <= to.Sub(from) && (!got.equal(want) || !countsOf(final).equal(want)) {
					t.Errorf("over %s:\noffline %v\nlive    %v\nfinal   %v", length, want, got, countsOf(final))
				}
				a, b := final.Summary, offline.Summary
				sameTotals := final.Overall.Failed == offline.Overall.Failed && a.Requests == b.Requests && a.StoreOps == b.StoreOps && a.Missing == b.Missing
				if final.Verdict != offline.Verdict || !reflect.DeepEqual(final.Diagnosis, offline.Diagnosis) || !sameTotals {
					t.Errorf("over %s: %s %+v %+v, want %s %+v %+v", length, final.Headline, a, final.Overall.Failed, offline.Headline, b, offline.Overall.Failed)
				}
			}
		})
	}
}
