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
	Improved     Outcome = "improved"     // no regression, and a rate fell beyond noise
	Unchanged    Outcome = "unchanged"    // neither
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
	case moved(Lower):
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

// Rows returns the overall row, then the methods, then the levels.
func (c *Comparison) Rows() []Row { return slices.Concat([]Row{c.Overall}, c.Methods, c.Levels) }

func seesOutcomes(r *analyzer.Report) bool { return r.Overall.Failed.Total > 0 }

func seesStore(r *analyzer.Report) bool { return r.Summary.StoreOps > 0 }
