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

// reportOn returns a report whose only findings are some errors.
func reportOn(findings ...analyzer.Finding) *analyzer.Report {
	for i := range findings {
		findings[i].Severity = analyzer.Error
	}
	return concluded(&analyzer.Report{Summary: analyzer.Summary{Requests: 100}, Overall: statsOf("all", 2, 100), Findings: findings})
}

func TestALoneRequestIsMarked(t *testing.T) {
	for _, note := range []string{"got no response", ""} {
		r := reportOn(analyzer.Finding{Kind: analyzer.DroppedResponse, Witness: []analyzer.Lane{{Method: "ping", Role: analyzer.Guilty, Note: note}}})
		wantInOrder(t, text(t, r), "Witness", strings.TrimSpace("<-- "+note))
	}
}

func TestACutStreamIsNotShownAsASuccess(t *testing.T) {
	for ending, result := range map[diag.Ending]string{diag.Broken: "200 then cut", diag.Closed: "200 then closed"} {
		r := reportOn(analyzer.Finding{
			Kind: analyzer.StreamCut, Count: 6, Rates: []analyzer.MethodRate{{Method: "GET", Rate: analyzer.NewRate(6, 10)}},
			Witness: []analyzer.Lane{{Method: "GET", Status: 200, Outcome: "ok", End: time.Second, Stream: &diag.Stream{Lasted: time.Second, Ending: ending}}},
		})
		r.Methods, r.Experiments = []analyzer.Stats{statsOf("GET", 0, 10)}, []analyzer.Stats{statsOf("held", 0, 10)}
		wantInEveryFormat(t, r, result, "A GET counts as a success here once its stream has opened.", "to 6 of those streams",
			`"0 of 10: under 28%" means that none failed`)
		if strings.Contains(written(t, report.HTML, r), `class="request ok`) {
			t.Errorf("a stream that was %s is drawn in green", ending)
		}
	}
}

func TestCountsThatDifferAreExplained(t *testing.T) {
	wantInEveryFormat(t, reportOn(analyzer.Finding{Kind: analyzer.SessionExpiredEarly, Count: 8, Explains: 64}), "one case can make several requests fail")
	wantInEveryFormat(t, reportOn(analyzer.Finding{Kind: analyzer.StreamCut, Count: 8, Explains: 2}), "not every case adds a failed request")
	if out := text(t, reportOn(analyzer.Finding{Kind: analyzer.StaleRead, Count: 8, Explains: 8})); strings.Contains(out, "differ") {
		t.Error(out)
	}
}

func TestTheLeadSaysThatThereIsMoreOfItsKind(t *testing.T) {
	wantInEveryFormat(t, reportOn(
		analyzer.Finding{Kind: analyzer.StaleRead, Confidence: analyzer.Confirmed, Count: 1},
		analyzer.Finding{Kind: analyzer.StaleRead, Confidence: analyzer.Suspected, Count: 40},
	), "It was seen once. The report also lists 40 more cases of stale-read, suspected but not proven.")
}

func TestTheHeadersNotationIsSpelledOut(t *testing.T) {
	for message, returned := range map[string]string{
		"write 41971B then read 146B": "146 bytes", "write 41971B then read miss": "nothing",
		"write 41971B then read 41971B of other content": "a value of the same size",
	} {
		wantInEveryFormat(t, reportOn(analyzer.Finding{Kind: analyzer.StaleRead, Message: message}),
			message, "The server sent 41971 bytes to the store, and a later read of the same key returned "+returned+".")
	}
}

func TestEachStepToSettleStandsByItself(t *testing.T) {
	f := analyzer.Finding{Kind: analyzer.StaleRead, Confidence: analyzer.Suspected}
	f.Advice.SetSteps([]string{"Look. Then look again.", "Run this with --redis:\nmcpdiag probe URL"})
	r := reportOn(f)
	wantInOrder(t, text(t, r), "\n  1. Look. Then look again.\n  2. Run this with --redis:\n     mcpdiag probe URL\n")
	wantInOrder(t, written(t, report.HTML, r), "<li>Look. Then look again.</li>", `<code class="flag">--redis</code>`, "<pre>mcpdiag probe URL</pre></li>")
}

func TestALoadRunsRowsAddUp(t *testing.T) {
	r := loadRun(1, func(int) int { return 60 })
	r.Levels[0].Methods = []analyzer.Stats{statsOf("initialize", 0, 77), statsOf("ping", 60, 100)}
	r.Overall, r.Methods = statsOf("all", 90, 207), []analyzer.Stats{statsOf("DELETE", 30, 30)}
	wantInEveryFormat(t, r, "The levels hold 60 of the 90 failed requests. The probe sent the other 30", "DELETE 30 of 30")
	wantInOrder(t, text(t, r), "all calls", "ping", "all handshakes", "initialize")
	wantInOrder(t, written(t, report.HTML, r), "Failed requests, with", "all calls", "ping", "all handshakes", "initialize")
}
