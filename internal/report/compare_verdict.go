package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/compare"
)

// Judgement is how every format of a comparison begins.
type Judgement struct {
	// Standing is OK only if the last run is OK by itself, is no worse than the first, and could have shown the faults of the first.
	Standing Standing
	// Headline says first what happened to the failures.
	Headline string
	// Next says what to do now.
	Next string
}

// Judge words the outcome of a comparison.
func Judge(c *compare.Comparison) Judgement {
	if c.Outcome == compare.Inconclusive {
		return cannotCompare(c)
	}
	last := c.Runs[len(c.Runs)-1]
	j := Judgement{Standing: VerdictOf(last.Report).Standing, Headline: failuresMoved(c), Next: nextStep(c)}
	switch {
	case c.Outcome == compare.Regressed:
		j.Standing = Faulty
	case c.Outcome == compare.Unproven && j.Standing != Faulty:
		j.Standing = Inconclusive
	case c.Cured() != nil && moved(c, compare.Lower) == nil:
		// A fault that fails no request shows in no rate.
		j.Headline = fmt.Sprintf("occurrences of %s fell from %d to 0", c.Cured().Kind, c.Cured().Counts[0])
	}
	joint := ", and "
	goodNews := c.Overall.Last().Failed.Count == 0 || moved(c, compare.Lower) != nil || c.Cured() != nil
	if goodNews && moved(c, compare.Higher) == nil {
		joint = ", but "
	}
	for _, concern := range concerns(c) {
		j.Headline, joint = j.Headline+joint+concern, ", and "
	}
	return j
}

// ComparisonJSON writes a comparison with its judgement.
func ComparisonJSON(w io.Writer, c *compare.Comparison) error {
	j := Judge(c)
	return JSON(w, struct {
		Verdict  string `json:"verdict"`
		Headline string `json:"headline"`
		Next     string `json:"next"`
		*compare.Comparison
	}{strings.ToLower(string(j.Standing)), j.Headline, j.Next, c})
}

func cannotCompare(c *compare.Comparison) Judgement {
	i := slices.IndexFunc(c.Runs, func(r compare.Run) bool { return !r.Usable() })
	if i < 0 {
		return Judgement{Inconclusive, failuresMoved(c) + ", but the latencies cannot be compared",
			"Record at least 20 requests with their times in each run, as mcpdiag probe does. Or leave out --max-slowdown."}
	}
	problem := "holds no MCP request and no store call"
	switch s := c.Runs[i].Report.Summary; {
	case s.Damaged:
		problem = "is damaged"
	case s.Unfinished:
		problem = "is a probe that stopped early"
	}
	return Judgement{Inconclusive, fmt.Sprintf("the runs cannot be compared, because %s %s", c.Runs[i].Label, problem), "Record that run again."}
}

// moved returns the broadest row whose failure rate moved one way, or nil.
func moved(c *compare.Comparison, way compare.Change) *compare.Row {
	rows := c.Rows()
	i := slices.IndexFunc(rows, func(row compare.Row) bool { return row.Last().Change == way })
	if i < 0 {
		return nil
	}
	return &rows[i]
}

// failuresMoved words what happened to the failures. A rise in any row is always named.
func failuresMoved(c *compare.Comparison) string {
	fromTo := func(row *compare.Row) string {
		return "from " + Percent(row.Cells[0].Failed.Share()) + " to " + Percent(row.Last().Failed.Share())
	}
	first, last := c.Overall.Cells[0], c.Overall.Last()
	rose, fell := moved(c, compare.Higher), moved(c, compare.Lower)
	switch {
	case last.Change == compare.Higher:
		return "failures rose " + fromTo(&c.Overall)
	case last.Change == compare.Lower && rose != nil:
		return fmt.Sprintf("failures fell %s overall, but rose %s for %s", fromTo(&c.Overall), fromTo(rose), rose.Name)
	case last.Change == compare.Lower:
		return "failures fell " + fromTo(&c.Overall)
	case rose != nil:
		return fmt.Sprintf("failures rose %s for %s", fromTo(rose), rose.Name)
	case fell != nil:
		return fmt.Sprintf("failures fell %s for %s", fromTo(fell), fell.Name)
	case last.Change == "":
		return "the failure rates cannot be compared"
	case first.Failed.Count+last.Failed.Count == 0:
		return "no request failed in the first run or in the last"
	case Percent(first.Failed.Share()) == Percent(last.Failed.Share()):
		return "failures stayed at " + Percent(last.Failed.Share())
	}
	return "failures went " + fromTo(&c.Overall) + ", which may be chance"
}

// concerns lists what else is wrong with the last run.
func concerns(c *compare.Comparison) []string {
	var list []string
	last := c.Runs[len(c.Runs)-1].Report
	newError, newWarning := came(c, analyzer.Error), came(c, analyzer.Warning)
	switch errors := last.Errors(); {
	case newError != nil:
		list = append(list, "the last run has a new fault: "+kindOf(newError))
	case len(errors) > 0:
		list = append(list, "the last run still has a fault: "+kindOf(&errors[0]))
	case last.Verdict != analyzer.OK:
		list = append(list, "the last run does not prove the server healthy")
	case c.Unverified() != nil:
		list = append(list, "the last run could not have shown "+string(c.Unverified().Kind))
	case newWarning != nil:
		list = append(list, "the last run has a new warning: "+kindOf(newWarning))
	}
	if tooSlow(c) {
		list = append(list, strings.TrimSuffix(lowerFirst(slowdown(c.Latency.Exceeded[0])), "."))
	}
	return list
}

func tooSlow(c *compare.Comparison) bool { return c.Latency != nil && len(c.Latency.Exceeded) > 0 }

// came returns the most urgent finding of a severity that is new in the last run, or nil.
func came(c *compare.Comparison, severity analyzer.Severity) *analyzer.Finding {
	findings := c.Runs[len(c.Runs)-1].Report.Findings
	for i, f := range findings {
		isNew := slices.ContainsFunc(c.Findings, func(row compare.FindingRow) bool { return row.Kind == f.Kind && row.Fate == compare.Came })
		if isNew && f.Severity == severity {
			return &findings[i]
		}
	}
	return nil
}

func nextStep(c *compare.Comparison) string {
	last := c.Runs[len(c.Runs)-1].Report
	fault, warning := came(c, analyzer.Error), came(c, analyzer.Warning)
	if fault == nil && len(last.Errors()) > 0 {
		fault = &last.Errors()[0]
	}
	switch {
	case fault != nil && fault.Confidence == analyzer.Suspected:
		return fmt.Sprintf("Run mcpdiag analyze on the last run. It says how to confirm %s or to rule it out.", fault.Kind)
	case fault != nil:
		return fmt.Sprintf("Fix %s, and record again. %s To see the evidence, run mcpdiag analyze on the last run.", fault.Kind, fault.Advice.Cure)
	case moved(c, compare.Higher) != nil:
		return "No finding explains the rise. Check that both runs had the same traffic, and look for the failed requests in the server's log."
	case tooSlow(c):
		return "Find out what slowed the server down. First check that both runs had the same traffic and the same hardware."
	case last.Verdict != analyzer.OK:
		return "Do not call it cured yet. Run mcpdiag analyze on the last run to see what its evidence lacks, and record again."
	case c.Unverified() != nil:
		return fmt.Sprintf("Do not call it cured yet. The last run could not have shown %s, because %s. "+
			"Record it in the same way as the first, with enough requests, and compare again.", c.Unverified().Kind, c.Unverified().Reason)
	case warning != nil:
		return fmt.Sprintf("The last run has no fault. To decide whether its warning matters, run mcpdiag explain %s.", warning.Kind)
	case c.Outcome == compare.Improved && 2*last.Summary.Requests < c.Runs[0].Report.Summary.Requests:
		return "Keep the change. The last run is much shorter than the first, so record a longer one as your baseline."
	case c.Outcome == compare.Improved:
		return "Keep the change. Save the last run as the baseline for later comparisons."
	}
	return "There is nothing to fix."
}
