// Package compare sets runs side by side, and judges the last against the first.
package compare

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// Run is one analysis with the name that the user gave it.
type Run struct {
	Name   string           `json:"name"`
	Label  string           `json:"label"` // the name in short, set by [New]
	Report *analyzer.Report `json:"report"`
}

// Usable reports whether the run is whole and holds evidence.
func (r Run) Usable() bool {
	s := r.Report.Summary
	return s.HasEvidence() && !s.Damaged && !s.Unfinished
}

// Outcome is the judgement on the last run.
type Outcome string

// The outcomes.
const (
	Regressed    Outcome = "regressed"    // a rate rose beyond noise, an error came, or a latency failed its gate
	Improved     Outcome = "improved"     // no regression, and a rate fell beyond noise or an error went
	Unproven     Outcome = "unproven"     // no regression, but the last run could not have shown what was wrong with the first
	Unchanged    Outcome = "unchanged"    // none of these
	Inconclusive Outcome = "inconclusive" // a run is not usable, or the gate on latency could test nothing
)

// Comparison is the result. Every row has one entry for each run.
type Comparison struct {
	FormatVersion int          `json:"format_version"`
	Outcome       Outcome      `json:"outcome"`
	Overall       Row          `json:"overall"`
	Methods       []Row        `json:"methods"`
	Levels        []Row        `json:"levels"`
	Findings      []FindingRow `json:"findings"`
	Latency       *LatencyGate `json:"latency,omitempty"`
	Notices       []string     `json:"notices,omitempty"`
	Runs          []Run        `json:"runs"`
}

// New compares each later run with the first.
func New(first Run, later ...Run) *Comparison {
	runs := append([]Run{first}, later...)
	label(runs)
	c := &Comparison{FormatVersion: analyzer.FormatVersion, Runs: runs, Findings: findingRows(runs)}
	c.Overall, c.Methods, c.Levels = rateRows(runs)
	moved := func(way Change) bool {
		return slices.ContainsFunc(c.Rows(), func(r Row) bool { return r.Last().Change == way })
	}
	switch {
	case slices.ContainsFunc(runs, func(r Run) bool { return !r.Usable() }):
		c.Outcome = Inconclusive
		return c
	case moved(Higher) || slices.ContainsFunc(c.Findings, FindingRow.Regressed):
		c.Outcome = Regressed
	case c.Unverified() != nil:
		c.Outcome = Unproven
	case moved(Lower) || c.Cured() != nil:
		c.Outcome = Improved
	default:
		c.Outcome = Unchanged
	}
	before, after := first.Report, runs[len(runs)-1].Report
	if !seesOutcomes(before) || !seesOutcomes(after) {
		c.Notices = append(c.Notices, "the first or the last run does not show how its requests ended, so only findings are compared")
	}
	if seesStore(before) != seesStore(after) {
		c.Notices = append(c.Notices, "one run holds store calls and the other does not, so the two cannot show the same causes")
	}
	return c
}

// Unverified returns the most urgent fault of the first run that the last could not have shown, or nil.
// If the first run has no error, a warning counts that may be a fault, or may be why the failures fell.
func (c *Comparison) Unverified() *FindingRow {
	onlyWarnings := len(c.Runs[0].Report.Errors()) == 0
	fell := slices.ContainsFunc(c.Rows(), func(r Row) bool { return r.Last().Change == Lower })
	return c.firstWith(Unclear, func(f analyzer.Finding) bool {
		return f.Severity == analyzer.Error || onlyWarnings && (f.Unresolved || fell && len(f.Rates) > 0)
	})
}

// Cured returns the most urgent error of the first run that went, or nil.
func (c *Comparison) Cured() *FindingRow {
	return c.firstWith(Went, func(f analyzer.Finding) bool { return f.Severity == analyzer.Error })
}

// firstWith returns the row of the first wanted finding of the first run that had a fate.
func (c *Comparison) firstWith(fate Fate, wanted func(analyzer.Finding) bool) *FindingRow {
	for _, f := range c.Runs[0].Report.Findings {
		i := slices.IndexFunc(c.Findings, func(row FindingRow) bool { return row.Kind == f.Kind })
		if c.Findings[i].Fate == fate && wanted(f) {
			return &c.Findings[i]
		}
	}
	return nil
}

// Rows returns the overall row, then the methods, then the levels.
func (c *Comparison) Rows() []Row { return slices.Concat([]Row{c.Overall}, c.Methods, c.Levels) }

func seesOutcomes(r *analyzer.Report) bool { return r.Overall.Failed.Total > 0 }

func seesStore(r *analyzer.Report) bool { return r.Summary.StoreOps > 0 }
