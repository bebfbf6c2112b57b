package report_test

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/compare"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

// hostile is markup for HTML and XML, escape sequences, and a right-to-left override.
const hostile = "\"><img src=x onerror=alert(1)><script>alert(1)</script>]]>\x1b[2J\x1b]0;x\a\r\u009b\u202e"

// obeyed holds the characters of hostile that a terminal would obey.
const obeyed = "\x1b\a\r\u009b\u202e"

func incident(t testing.TB, name string) *analyzer.Report {
	t.Helper()
	var in decode.Reader
	if err := in.ReadFile(filepath.Join("..", "..", "testdata", "incidents", name, "traces.jsonl.gz")); err != nil || len(in.Damage) > 0 {
		t.Fatal(err, in.Damage)
	}
	return analyzer.Analyze(in.History())
}

// filled returns a report with every section, and s in every string that an input can choose.
func filled(s string) *analyzer.Report {
	stats := analyzer.Stats{Name: s, Failed: analyzer.NewRate(3, 10), Dropped: 2, P50: time.Millisecond, P95: time.Second}
	lane := analyzer.Lane{
		Method: s, Tool: s, RequestID: s, Session: s, Instance: s, TraceID: s, Status: 202, Outcome: s, Note: s, End: time.Second,
		Calls: []analyzer.Call{
			{Op: s, Size: 41971, Flags: []string{s}, Note: s, Role: analyzer.Missed, End: time.Second / 2},
			{Op: s, Size: 146, Role: analyzer.Guilty, Start: time.Second, End: time.Second},
		},
	}
	methods := []analyzer.Stats{stats, stats}
	return concluded(&analyzer.Report{
		NotChecked: []analyzer.NotChecked{{Kind: analyzer.LostUpdate, Reason: s}},
		Summary:    analyzer.Summary{Requests: 10}, Overall: stats, Methods: methods, Experiments: methods,
		Levels:  []analyzer.Level{{Concurrency: 1, Overall: stats, Methods: methods}, {Concurrency: 8, Overall: stats, Methods: methods}},
		Notices: []string{s}, InputNotices: []string{s}, Timeline: []analyzer.Lane{lane},
		Findings: []analyzer.Finding{{
			Kind: analyzer.StaleRead, Severity: analyzer.Error, Confidence: analyzer.Suspected, Count: 3, Message: s, Proof: s,
			Rates: []analyzer.MethodRate{{Method: s, Rate: stats.Failed}}, Witness: []analyzer.Lane{lane}, Healthy: &lane,
			Advice: analyzer.Advice{Cure: s, Limits: s, Settle: s, Reproduce: s},
			Tools:  []analyzer.ToolRate{{Tool: s, Rate: stats.Failed}}, Open: []analyzer.Rival{{Claim: s}},
			Excluded: []analyzer.Rival{{Claim: s, Because: s, Assumes: s}},
		}},
	})
}

func concluded(r *analyzer.Report) *analyzer.Report {
	r.Conclude()
	return r
}

func compared(before, after *analyzer.Report) *compare.Comparison {
	return compare.New(compare.Run{Name: "before", Report: before}, compare.Run{Name: "after", Report: after})
}

func written[T any](t *testing.T, write func(io.Writer, T) error, v T) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out, v); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func shown[T any](t *testing.T, colour bool, show func(*report.Terminal, T), v T) string {
	t.Helper()
	return written(t, func(w io.Writer, v T) error {
		terminal := &report.Terminal{Colour: colour}
		show(terminal, v)
		return terminal.Flush(w)
	}, v)
}

func text(t *testing.T, r *analyzer.Report) string {
	t.Helper()
	return shown(t, false, (*report.Terminal).Report, r)
}

func junit(t *testing.T, r *analyzer.Report, failOn analyzer.Severity) string {
	t.Helper()
	return written(t, func(w io.Writer, r *analyzer.Report) error {
		return report.JUnit(w, r, func(f analyzer.Finding) bool { return f.Severity == failOn })
	}, r)
}

func wantInOrder(t *testing.T, got string, parts ...string) {
	t.Helper()
	rest := got
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", part, got)
		}
	}
}
