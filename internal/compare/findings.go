package compare

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// Fate says what became of a kind between the first run and the last.
type Fate string

// The fates.
const (
	Came    Fate = "came" // also a warning that became an error
	Went    Fate = "went"
	Stayed  Fate = "stayed"
	Between Fate = "between" // only the runs in between have it
	Unclear Fate = "unclear" // the run that lacks it could not have shown it
)

// FindingRow is one kind in every run.
type FindingRow struct {
	Kind analyzer.Kind `json:"kind"`
	// Severity is that in the last run that has the kind.
	Severity analyzer.Severity `json:"severity"`
	Fate     Fate              `json:"fate"`
	Counts   []int             `json:"counts"`
}

// Regressed reports whether the row is a new error.
func (f FindingRow) Regressed() bool { return f.Fate == Came && f.Severity == analyzer.Error }

// findingRows goes by kind, since a change of confidence is a change in the evidence only.
func findingRows(runs []Run) []FindingRow {
	rows := []FindingRow{}
	for _, run := range slices.Backward(runs) {
		for _, f := range run.Report.Findings {
			if slices.ContainsFunc(rows, func(r FindingRow) bool { return r.Kind == f.Kind }) {
				continue
			}
			row := FindingRow{Kind: f.Kind, Severity: severity(run.Report, f.Kind), Fate: fate(runs[0].Report, runs[len(runs)-1].Report, f.Kind)}
			for _, each := range runs {
				row.Counts = append(row.Counts, each.Report.Count(f.Kind))
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// severity returns the worst of a kind in a report, or nothing.
func severity(r *analyzer.Report, kind analyzer.Kind) analyzer.Severity {
	var worst analyzer.Severity
	for _, f := range r.Findings {
		if f.Kind == kind && worst != analyzer.Error {
			worst = f.Severity
		}
	}
	return worst
}

func fate(first, last *analyzer.Report, kind analyzer.Kind) Fate {
	switch before, after := severity(first, kind), severity(last, kind); {
	case before == "" && after == "":
		return Between
	case after == "" && blind(last, first, kind):
		return Unclear
	case after == "":
		return Went
	case before == "" && len(first.Errors()) > 0 && blind(first, last, kind):
		// Better evidence on a server that already failed is no regression.
		return Unclear
	case before == "" || before == analyzer.Warning && after == analyzer.Error:
		return Came
	}
	return Stayed
}

// blind reports whether r may hide a kind that other shows: it leaves that
// cause open, or lacks the sort of evidence that other has.
func blind(r, other *analyzer.Report, kind analyzer.Kind) bool {
	lacks := func(sees func(*analyzer.Report) bool) bool { return sees(other) && !sees(r) }
	hidden := slices.ContainsFunc(r.NotChecked, func(n analyzer.NotChecked) bool {
		// Where both runs lack the same evidence, other found the kind without it, and so could r.
		return n.Kind == kind && (n.Misleading || !slices.ContainsFunc(other.NotChecked, func(o analyzer.NotChecked) bool { return o.Reason == n.Reason }))
	})
	if hidden || !(Run{Report: r}).Usable() || lacks(seesOutcomes) {
		return true
	}
	switch kind {
	case analyzer.Saturation:
		return len(r.Levels) < 2
	case analyzer.EndpointRedirect, analyzer.SessionHeaderStripped, analyzer.WrongUnknownSessionStatus, analyzer.InitializeRace:
		return len(r.Experiments) == 0 // only a probe shows these
	}
	e, _ := analyzer.Explain(kind)
	return e.IsCause && lacks(seesStore) ||
		slices.ContainsFunc(r.Findings, func(f analyzer.Finding) bool { return slices.Contains(f.Alternatives, kind) })
}
