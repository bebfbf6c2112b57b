package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/compare"
)

// ComparisonVerdict words the judgement on the last run.
func ComparisonVerdict(c *compare.Comparison) Verdict {
	switch c.Outcome {
	case compare.Inconclusive:
		run := c.Runs[slices.IndexFunc(c.Runs, func(r compare.Run) bool { return !r.Usable() })]
		problem := " holds no MCP request and no store call"
		switch s := run.Report.Summary; {
		case s.Damaged:
			problem = " is damaged"
		case s.Unfinished:
			problem = " is a probe that stopped early"
		}
		return Verdict{Standing: Inconclusive, Headline: "cannot compare: " + run.Name + problem}
	case compare.Regressed:
		reasons := firstMove(c, compare.Higher)
		if came := newErrors(c); len(came) > 0 {
			reasons = append(reasons, "new: "+kinds(came))
		}
		return Verdict{Standing: Faulty, Headline: "regression: " + strings.Join(reasons, "; ")}
	case compare.Improved:
		return Verdict{Standing: Healthy, Headline: "improved: " + firstMove(c, compare.Lower)[0] + remaining(c)}
	}
	headline := "no regression: no new error"
	if last := c.Overall.Last(); last.Change != "" {
		headline = "no regression: failure rate " + change(c.Overall, last)
	}
	return Verdict{Standing: Healthy, Headline: headline + remaining(c)}
}

// firstMove words the broadest row that moved one way, if any did.
func firstMove(c *compare.Comparison, way compare.Change) []string {
	for i, row := range c.Rows() {
		switch last := row.Last(); {
		case last.Change != way:
		case i == 0:
			return []string{"failure rate " + arrow(row, last)}
		default:
			return []string{"failure rate for " + row.Name + " " + arrow(row, last)}
		}
	}
	return nil
}

// remaining keeps "no regression" from being read as "no fault".
func remaining(c *compare.Comparison) string {
	errors := c.Runs[len(c.Runs)-1].Report.Errors()
	if len(errors) > 0 {
		return "; the last run still has " + kindOf(&errors[0])
	}
	return ""
}

func newErrors(c *compare.Comparison) []analyzer.Kind {
	var list []analyzer.Kind
	for _, f := range c.Findings {
		if f.Regressed() {
			list = append(list, f.Kind)
		}
	}
	return list
}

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
		return arrow(row, cell) + ", within noise"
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
		return "unclear: one run could not show it"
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
	v := ComparisonVerdict(c)
	t.Banner(v.Standing, v.Headline)
	t.Heading("Runs")
	for i, run := range c.Runs {
		own := VerdictOf(run.Report)
		t.Line(laneName(i) + "  " + run.Name + ": " + Evidence(run.Report.Summary))
		t.Line("   " + string(own.Standing) + " " + own.Headline)
	}
	if len(c.Findings) > 0 {
		t.Heading("Findings")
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
	for _, notice := range c.Notices {
		t.Prose("Note: " + notice + ".")
	}
}
