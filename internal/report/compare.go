package report

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mcpdiag/mcpdiag/internal/compare"
)

func arrow(row compare.Row, cell compare.Cell) string {
	return Percent(row.Cells[0].Failed.Share()) + " -> " + Percent(cell.Failed.Share())
}

// change words a cell against the first of its row.
func change(row compare.Row, cell compare.Cell) string {
	switch {
	case cell.Change == "":
		return ""
	case cell.Failed.Count == 0 && row.Cells[0].Failed.Count == 0:
		return arrow(row, cell)
	case cell.Change == compare.Noise:
		return arrow(row, cell) + ", may be chance"
	case *cell.P < 0.001:
		return fmt.Sprintf("%s, %s (p<0.001)", arrow(row, cell), cell.Change)
	}
	return fmt.Sprintf("%s, %s (p=%.3f)", arrow(row, cell), cell.Change, *cell.P)
}

func fateOf(f compare.FindingRow) string {
	switch f.Fate {
	case compare.Between:
		return "came and went"
	case compare.Unclear:
		return "unclear, because one run could not have shown it"
	}
	return string(f.Fate)
}

func counts(f compare.FindingRow) string {
	parts := make([]string, len(f.Counts))
	for i, n := range f.Counts {
		parts[i] = strconv.Itoa(n)
	}
	return strings.Join(parts, " -> ")
}

// Comparison writes the verdict, the runs, their findings and their rates.
func (t *Terminal) Comparison(c *compare.Comparison) {
	j := Judge(c)
	t.Banner(j.Standing, j.Headline)
	t.Heading("What to do next")
	t.Prose(j.Next)
	t.Heading("Runs")
	for i, run := range c.Runs {
		own := VerdictOf(run.Report)
		t.Line(laneName(i) + "  " + run.Label + ": " + Evidence(run.Report.Summary))
		t.Line("   " + string(own.Standing) + " " + own.Headline)
	}
	if len(c.Findings) > 0 {
		t.Heading("Findings, with their count in each run")
		var rows [][]string
		for _, f := range c.Findings {
			rows = append(rows, []string{string(f.Severity), string(f.Kind), counts(f), fateOf(f)})
		}
		t.Table(rows)
	}
	t.Heading("Failed requests, with 95% intervals")
	rows := [][]string{{"", "run", "failed", "p50", "p95", "against A"}}
	for _, row := range c.Rows() {
		name := row.Name
		for i, cell := range row.Cells {
			rows = append(rows, []string{name, laneName(i), Rate(cell.Failed), Duration(cell.P50), Duration(cell.P95), change(row, cell)})
			name = ""
		}
	}
	t.Table(rows)
	if c.Latency != nil {
		t.Heading("Latency")
		t.Prose(latencyGate(c.Latency))
		for _, s := range c.Latency.Exceeded {
			t.Item(slowdown(s))
		}
	}
	t.notes(c.Notices)
}

// latencyGate words what the gate on latency tested and found.
func latencyGate(g *compare.LatencyGate) string {
	if g.Tested == 0 {
		return "The runs have too few timed requests in common, so no latency was tested."
	}
	return fmt.Sprintf("%d of the %d latencies that were tested grew by more than %.4g%%.", len(g.Exceeded), g.Tested, 100*g.MaxSlowdown)
}

func slowdown(s compare.Slowdown) string {
	return fmt.Sprintf("The %s latency of %s grew from %s to %s.", s.Percentile, s.Row, Duration(s.Before), Duration(s.After))
}
