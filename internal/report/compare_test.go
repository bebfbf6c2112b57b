package report_test

import (
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

func TestComparisonText(t *testing.T) {
	lag, healthy := incident(t, "replica-lag"), incident(t, "healthy")
	for _, tc := range []struct {
		before, after *analyzer.Report
		want          []string
	}{
		{lag, healthy, []string{
			"OK  improved: failure rate 6.1% -> 0%\n", "stale-read", "17 -> 0  went", "17 of 280: 6.1% (3.8% to 9.5%)  10.4ms  15.6ms",
			"tools/list", "38% -> 0%, lower (p<0.001)", "tools/call", "1.3% -> 0%, within noise",
		}},
		{healthy, lag, []string{"FAULT  regression: failure rate 0% -> 6.1%; new: stale-read, dropped-response\n", "0 -> 17  came"}},
		{lag, lag, []string{"OK  no regression: failure rate 6.1% -> 6.1%, within noise; the last run still has stale-read\n"}},
		{lag, new(analyzer.Report), []string{"UNKNOWN  cannot compare: after holds no MCP request", "17 -> 0  unclear"}},
		{lag, &analyzer.Report{Summary: analyzer.Summary{Requests: 1, Unfinished: true}}, []string{"UNKNOWN", "stopped early"}},
		{filled("ping"), filled("ping"), []string{"ping", "concurrency 1", "concurrency 8", "30% -> 30%, within noise"}},
	} {
		wantInOrder(t, shown(t, false, (*report.Terminal).Comparison, compared(tc.before, tc.after)), tc.want...)
	}
}
