package analyzer_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
)

type incident struct {
	Causes   []analyzer.Kind
	Requests int
	StoreOps int `json:"store_ops"`
	Outcomes map[string]int
	history  *diag.History
}

func eachIncident(t *testing.T, test func(*testing.T, incident)) {
	paths, _ := filepath.Glob("../testdata/incidents/*/expected.json")
	if len(paths) == 0 {
		t.Fatal("no recordings")
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			t.Parallel()
			var in incident
			text, err := os.ReadFile(path)
			if err == nil {
				err = json.Unmarshal(text, &in)
			}
			var reader decode.Reader
			if err == nil {
				err = reader.ReadFile(filepath.Join(filepath.Dir(path), "traces.jsonl.gz"))
			}
			if err != nil {
				t.Fatal(err)
			}
			in.history = reader.History()
			test(t, in)
		})
	}
}

func (in incident) checkSound(t *testing.T, report *analyzer.Report) {
	t.Helper()
	for _, f := range report.Findings {
		e, _ := analyzer.Explain(f.Kind)
		if len(in.Causes) == 0 && f.Severity == analyzer.Error || e.IsCause && f.Confidence == analyzer.Confirmed && !slices.Contains(in.Causes, f.Kind) {
			t.Errorf("%s: %s; the causes are %v", spell(f), f.Message, in.Causes)
		}
	}
}

func TestRecordings(t *testing.T) {
	eachIncident(t, func(t *testing.T, in incident) {
		report := analyzer.Analyze(in.history)
		in.checkSound(t, report)
		if s := report.Summary; s.Requests != in.Requests || s.StoreOps != in.StoreOps {
			t.Errorf("summary %+v, want %d requests and %d calls", s, in.Requests, in.StoreOps)
		}
		if d := report.Diagnosis; len(in.Causes) > 0 && (d == nil || d.Confidence != analyzer.Confirmed || !slices.Contains(in.Causes, d.Cause)) {
			t.Errorf("diagnosis %+v, want one of %v confirmed", d, in.Causes)
		}
		for outcome, kind := range map[string]analyzer.Kind{"dropped": analyzer.DroppedResponse, "misrouted": analyzer.MisroutedResponse, "session-not-found": analyzer.SessionNotFound} {
			if got := report.Count(kind); got != in.Outcomes[outcome] {
				t.Errorf("%s: %d, want %d", kind, got, in.Outcomes[outcome])
			}
		}
	})
}

// reshape keeps some traces, and moves each to the instance that place gives
// it, whose clock is off by up to 48 ms.
func reshape(h *diag.History, keep func(trace [16]byte) bool, place func(trace [16]byte, was diag.Instance) diag.Instance) *diag.History {
	type numbered struct {
		instance diag.Instance
		seq      uint64
	}
	var all []numbered
	moved := map[numbered]numbered{}
	note := func(trace [16]byte, instance diag.Instance, seq uint64) {
		all, moved[numbered{instance, seq}] = append(all, numbered{instance, seq}), numbered{instance: place(trace, instance)}
	}
	for _, r := range h.Requests.All() {
		note(r.Trace, r.Instance, r.Seq)
	}
	for _, op := range h.Ops.All() {
		note(op.Trace, op.Instance, op.Seq)
	}
	slices.SortFunc(all, func(a, b numbered) int { return int(a.seq) - int(b.seq) })
	next := map[diag.Instance]uint64{}
	for _, n := range all {
		instance := moved[n].instance
		next[instance]++
		moved[n] = numbered{instance, next[instance]}
	}
	move := func(instance *diag.Instance, seq *uint64, start, end *diag.Time) {
		to := moved[numbered{*instance, *seq}]
		offset := time.Duration(to.instance%5) * 12 * time.Millisecond
		*instance, *seq, *start, *end = to.instance, to.seq, start.Add(offset), end.Add(offset)
	}
	var out diag.History
	for _, r := range h.Requests.All() {
		if r := *r; keep(r.Trace) {
			move(&r.Instance, &r.Seq, &r.Start, &r.End)
			out.Requests.Append(r)
		}
	}
	for _, op := range h.Ops.All() {
		if op := *op; keep(op.Trace) {
			move(&op.Instance, &op.Seq, &op.Start, &op.End)
			out.Ops.Append(op)
		}
	}
	return &out
}

func TestRecordingsSampledAndSkewed(t *testing.T) {
	eachIncident(t, func(t *testing.T, in incident) {
		for n := range 3 {
			for _, share := range []int{256, 230, 128, 25, 5} {
				keep := func(trace [16]byte) bool { return int(trace[n]) < share }
				in.checkSound(t, analyzer.Analyze(reshape(in.history, keep, func(_ [16]byte, was diag.Instance) diag.Instance { return was })))
				if in.StoreOps > 0 { // the store is shared, so any instance can take any request
					in.checkSound(t, analyzer.Analyze(reshape(in.history, keep, func(trace [16]byte, _ diag.Instance) diag.Instance {
						return diag.Instance(trace[15-n]%3*2 + 5)
					})))
				}
				if t.Failed() {
					t.Fatalf("with byte %d of the trace id below %d", n, share)
				}
			}
		}
	})
}
