package report_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

func TestComparisonText(t *testing.T) {
	lag, healthy := incident(t, "replica-lag"), incident(t, "healthy")
	wantInOrder(t, shown(t, false, (*report.Terminal).Comparison, compared(lag, healthy)),
		"OK  failures fell from 6.1% to 0%\n", "What to do next", "stale-read", "17 -> 0  went", "17 of 280: 6.1% (3.8% to 9.5%)  10.4ms  15.6ms",
		"tools/list", "38% -> 0%, lower (p<0.001)", "tools/call", "1.3% -> 0%, may be chance")
	wantInOrder(t, shown(t, false, (*report.Terminal).Comparison, compared(filled("ping"), filled("ping"))),
		"ping", "concurrency 1", "concurrency 8", "30% -> 30%, may be chance")
}

// run returns a report on 1,000 requests.
func run(failed int, findings ...analyzer.Finding) *analyzer.Report {
	stats := analyzer.Stats{Name: "ping", Failed: analyzer.NewRate(failed, 1000), P50: 10 * time.Millisecond, P95: 20 * time.Millisecond}
	return concluded(&analyzer.Report{
		Summary: analyzer.Summary{Requests: 1000, StoreOps: 1}, Overall: stats, Methods: []analyzer.Stats{stats}, Findings: findings,
		Levels: []analyzer.Level{{Concurrency: 1}, {Concurrency: 2}},
	})
}

func TestEveryFormatOfAComparisonLeadsWithTheFailures(t *testing.T) {
	found := func(kind analyzer.Kind, severity analyzer.Severity) analyzer.Finding {
		return analyzer.Finding{Kind: kind, Severity: severity, Confidence: analyzer.Confirmed, Count: 50, Advice: analyzer.Advice{Cure: "Cure it."}}
	}
	race := found(analyzer.ConcurrentOverwrite, analyzer.Error)
	rare := race
	rare.Count = 2
	sampled := run(0)
	sampled.NotChecked = []analyzer.NotChecked{{Kind: analyzer.ConcurrentOverwrite, Reason: "spans were sampled out", Misleading: true}}
	noSlowTool := run(0)
	noSlowTool.NotChecked = []analyzer.NotChecked{{Kind: analyzer.StreamCut, Reason: "only --slow-tool shows it"}}
	for _, tc := range []struct {
		before, after            *analyzer.Report
		standing, headline, next string
	}{
		{run(850, race), run(0), "OK", "failures fell from 85% to 0%", "Keep the change"},
		{run(850, race), run(0, found(analyzer.Saturation, analyzer.Warning)),
			"OK", "failures fell from 85% to 0%, but the last run has a new warning: saturation", "mcpdiag explain saturation"},
		{run(850, race), run(4, found(analyzer.Saturation, analyzer.Error)),
			"FAULT", "failures fell from 85% to 0.4%, but the last run has a new fault: saturation", "Fix saturation, and record again. Cure it."},
		{run(850, race), run(100, race), "FAULT", "failures fell from 85% to 10%, but the last run still has a fault: concurrent-overwrite", "Fix concurrent-overwrite"},
		{run(850, race), run(850, race), "FAULT", "failures stayed at 85%, and the last run still has a fault: concurrent-overwrite", "Fix concurrent-overwrite"},
		{run(850, race), concluded(sampled), "UNKNOWN", "failures fell from 85% to 0%, but the last run does not prove the server healthy", "Do not call it cured"},
		{run(0), run(850, race), "FAULT", "failures rose from 0% to 85%, and the last run has a new fault: concurrent-overwrite", "Fix concurrent-overwrite"},
		{run(50, found(analyzer.StreamCut, analyzer.Error)), noSlowTool,
			"UNKNOWN", "failures fell from 5% to 0%, but the last run could not have shown stream-cut", "because only --slow-tool shows it"},
		{run(0), run(50), "FAULT", "failures rose from 0% to 5%", "No finding explains"},
		{run(2, rare), run(0), "UNKNOWN", "failures went from 0.2% to 0%, which may be chance, but the last run could not have shown concurrent-overwrite", "too few"},
		{run(0, found(analyzer.LostUpdate, analyzer.Error)), run(0), "OK", "occurrences of lost-update fell from 50 to 0", "Keep the change"},
		{run(0), run(0), "OK", "no request failed in the first run or in the last", "nothing to fix"},
		{run(850, race), new(analyzer.Report), "UNKNOWN", "the runs cannot be compared, because after holds no MCP request and no store call", "Record that run again"},
	} {
		c := compared(tc.before, tc.after)
		text := strings.Join(strings.Fields(shown(t, false, (*report.Terminal).Comparison, c)), " ")
		wantInOrder(t, text, tc.standing+" "+tc.headline+" What to do next", tc.next)
		wantInOrder(t, written(t, report.ComparisonHTML, c), `<header class="`+tc.standing, "<h1>"+tc.headline+"</h1>", tc.next)
		var got struct{ Verdict, Headline, Next, Outcome string }
		if err := json.Unmarshal([]byte(written(t, report.ComparisonJSON, c)), &got); err != nil {
			t.Fatal(err)
		}
		if got.Verdict != strings.ToLower(tc.standing) || got.Headline != tc.headline || !strings.Contains(got.Next, tc.next) || got.Outcome != string(c.Outcome) {
			t.Errorf("%s: the JSON has %+v", tc.headline, got)
		}
	}
}

func TestComparisonNamesTheLatencyThatFailedItsGate(t *testing.T) {
	slower := run(0)
	slower.Methods[0].P95 *= 2
	c := compared(run(0), slower)
	c.GateLatency(0.25)
	for _, out := range []string{shown(t, false, (*report.Terminal).Comparison, c), written(t, report.ComparisonHTML, c)} {
		wantInOrder(t, out, "FAULT", "but the p95 latency of ping grew from 20.0ms to 40.0ms", "1 of the 4 latencies that were tested grew by more than 25%")
	}
}
