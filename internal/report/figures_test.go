package report_test

import (
	"html"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

var tags = regexp.MustCompile(`(?s)<style>.*</style>|<[^>]*>`)

// wantInEveryFormat checks the words that a reader sees in the text, on the page and in a CI system.
func wantInEveryFormat(t *testing.T, r *analyzer.Report, parts ...string) {
	t.Helper()
	untagged := func(page string) string { return html.UnescapeString(tags.ReplaceAllString(page, " ")) }
	for format, out := range map[string]string{
		"text": text(t, r), "html": untagged(written(t, report.HTML, r)), "junit": untagged(junit(t, r, analyzer.Error)),
	} {
		t.Run(format, func(t *testing.T) {
			for _, part := range parts {
				wantInOrder(t, strings.Join(strings.Fields(out), " "), part)
			}
		})
	}
}

func statsOf(name string, failed, total int) analyzer.Stats {
	return analyzer.Stats{Name: name, Failed: analyzer.NewRate(failed, total)}
}

func TestCausesThatShareFailuresSaySo(t *testing.T) {
	wantInEveryFormat(t, incident(t, "parallel-calls"),
		"It accounts for 82 failed requests.", "of these are also counted under lost-update.", "All of these are also counted under concurrent-overwrite.")
}

func TestTotalsAddUp(t *testing.T) {
	overall := statsOf("all", 5, 90)
	overall.Unknown = 7
	wantInEveryFormat(t, concluded(&analyzer.Report{
		Summary: analyzer.Summary{Requests: 100}, Overall: overall,
		Methods: []analyzer.Stats{statsOf("ping", 4, 80)}, Experiments: []analyzer.Stats{statsOf("hurried", 5, 90)},
	}), "all requests 5 of 90", "ping 4 of 80", "other methods 1 of 10", "straight after the handshake",
		"The rates cover 90 of the 100 requests. They leave out 3 requests that the probe sent in order to be refused and 7 requests whose outcome")
}

func loadRun(levels int, failedAt func(concurrency int) int) *analyzer.Report {
	r := &analyzer.Report{Summary: analyzer.Summary{Requests: 1}}
	for concurrency := 1; concurrency <= levels; concurrency++ {
		failed := failedAt(concurrency)
		calls, handshakes := statsOf("calls", failed, 100), statsOf("handshakes", 0, 77)
		calls.Dropped, calls.Misrouted = failed/2, failed-failed/2
		r.Levels = append(r.Levels, analyzer.Level{
			Concurrency: concurrency, Overall: statsOf("all", failed, 177), Calls: &calls, Handshakes: &handshakes,
		})
	}
	return concluded(r)
}

func TestLoadShowsTheWholeFailureRate(t *testing.T) {
	r := loadRun(2, func(int) int { return 99 })
	wantInEveryFormat(t, r, "99 of 100: 99%", "leaves out the handshakes")
	wantInOrder(t, written(t, report.HTML, r), "<title>all calls: 99%</title>")
}

func TestAPageNamesTheLevelsThatItLeavesOut(t *testing.T) {
	r := loadRun(20, func(concurrency int) int { return map[int]int{4: 60}[concurrency] })
	for _, page := range []string{written(t, report.HTML, r), written(t, report.ComparisonHTML, compared(r, r))} {
		wantInOrder(t, page, "60 of 100", "shows 16 of the 20 levels", "It leaves out concurrency 8, 12, 16 and 19.")
	}
}

func TestAStreamShowsWhatArrivedAndWhen(t *testing.T) {
	r := filled("ping")
	r.Findings[0].Witness[0].Stream = &diag.Stream{
		Lasted: time.Second, Silence: 600 * time.Millisecond, Ending: diag.Broken, Progress: 8, FirstProgress: 398 * time.Millisecond, LastProgress: 400 * time.Millisecond,
	}
	wantInEveryFormat(t, r, "8 events arrived within 2.00ms", "nothing arrived for 600ms, and then the connection broke")
}
