package collect

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/live"
)

// MetricsPath is where Prometheus scrapes.
const MetricsPath = "/metrics"

// ServeHTTP writes the counters in Prometheus's text format. Every series is
// there from the start, because Prometheus sees no increase in one that is born above zero.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	m.mu.Lock()
	counts := m.live.Counts()
	m.mu.Unlock()

	var page bytes.Buffer
	counter := func(name, help string) { fmt.Fprintf(&page, "# HELP %s %s\n# TYPE %[1]s counter\n", name, help) }
	kinds := slices.DeleteFunc(analyzer.Explanations(), func(e analyzer.Explanation) bool { return slices.Contains(m.config.Ignore, e.Kind) })
	counter("mcpdiag_findings_total", "Occurrences of each finding, warnings included.")
	for _, e := range kinds {
		for _, confidence := range []analyzer.Confidence{analyzer.Confirmed, analyzer.Suspected} {
			series := live.Series{Kind: e.Kind, Confidence: confidence}
			n := counts.Findings[series] + m.resumed.Findings[series]
			fmt.Fprintf(&page, "mcpdiag_findings_total{kind=%q,confidence=%q} %d\n", e.Kind, confidence, n)
		}
	}
	counter("mcpdiag_faults_total", "Occurrences whose severity is error.")
	for _, e := range kinds {
		fmt.Fprintf(&page, "mcpdiag_faults_total{kind=%q} %d\n", e.Kind, counts.Faults[e.Kind]+m.resumed.Faults[e.Kind])
	}
	for _, c := range []struct {
		name, help string
		value      int
	}{
		{"mcpdiag_spans_total", "Spans that were stored, without repeats.", counts.Spans},
		{"mcpdiag_late_spans_total", "Spans that arrived too late to be judged.", counts.Late},
		{"mcpdiag_hurried_spans_total", "Spans that were judged without waiting for slower instances, because the traffic was too heavy to hold.", counts.Hurried},
	} {
		counter(c.name, c.help)
		fmt.Fprintln(&page, c.name, c.value)
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = page.WriteTo(w)
}
