package compare

import (
	"cmp"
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
	// Reason says why the last run could not have shown a kind of the first.
	Reason string `json:"reason,omitempty"`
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
			row := FindingRow{Kind: f.Kind, Severity: severity(run.Report, f.Kind)}
			row.Fate, row.Reason = fate(runs[0].Report, runs[len(runs)-1].Report, f.Kind)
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

func fate(first, last *analyzer.Report, kind analyzer.Kind) (_ Fate, reason string) {
	before, after := severity(first, kind), severity(last, kind)
	switch {
	case before == "" && after == "":
		return Between, ""
	case after == "":
		reason = cmp.Or(blind(last, first, kind), unrepeated(first, last, kind), unchecked(last, first, kind))
		if reason != "" {
			return Unclear, reason
		}
		return Went, ""
	case before == "" && len(first.Errors()) > 0 && blind(first, last, kind) != "":
		// Better evidence on a server that already failed is no regression.
		return Unclear, ""
	case before == "" || before == analyzer.Warning && after == analyzer.Error:
		return Came, ""
	}
	return Stayed, ""
}

// blind says why r may hide a kind that other shows, or nothing: it leaves that
// cause open, or lacks the sort of evidence that other has.
func blind(r, other *analyzer.Report, kind analyzer.Kind) string {
	lacks := func(sees func(*analyzer.Report) bool) bool { return sees(other) && !sees(r) }
	hidden := slices.IndexFunc(r.NotChecked, func(n analyzer.NotChecked) bool { return n.Kind == kind && n.Misleading })
	switch {
	case hidden >= 0:
		return r.NotChecked[hidden].Reason
	case !(Run{Report: r}).Usable():
		return "it is not a whole run"
	case lacks(seesOutcomes):
		return "it does not show how its requests ended"
	}
	switch kind {
	case analyzer.Saturation:
		return reasonIf(len(r.Levels) < 2, "it is not a load run")
	case analyzer.EndpointRedirect, analyzer.SessionHeaderStripped, analyzer.WrongUnknownSessionStatus, analyzer.InitializeRace:
		return reasonIf(len(r.Experiments) == 0, "it is not a probe")
	}
	e, _ := analyzer.Explain(kind)
	open := slices.ContainsFunc(r.Findings, func(f analyzer.Finding) bool { return slices.Contains(f.Alternatives, kind) })
	return cmp.Or(reasonIf(e.IsCause && lacks(seesStore), "it holds no store calls"), reasonIf(open, "one of its findings leaves that cause open"))
}

// unchecked returns the reason for which the last run lists a kind as not checked. If the first
// run lacks the same evidence, it found the kind without that, and so could the last.
func unchecked(last, first *analyzer.Report, kind analyzer.Kind) string {
	if seesStore(last) && !seesStore(first) && len(first.Experiments) > 0 {
		return "" // a probe found the kind with less evidence than the last run has
	}
	for _, n := range last.NotChecked {
		if n.Kind == kind && !slices.ContainsFunc(first.NotChecked, func(o analyzer.NotChecked) bool { return o.Reason == n.Reason }) {
			return n.Reason
		}
	}
	return ""
}

func reasonIf(holds bool, reason string) string {
	if holds {
		return reason
	}
	return ""
}
