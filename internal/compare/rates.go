package compare

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// alpha is the significance level of the overall rate. The rates by method and
// by concurrency share as much again, so that a long table raises no more false
// alarms than a short one.
const alpha = 0.05

// Change says how a failure rate differs from that of the first run.
type Change string

// The changes. A cell has none if it or the first has no request with a known outcome.
const (
	Higher Change = "higher"
	Lower  Change = "lower"
	Noise  Change = "within-noise"
)

// Row is one group of requests in every run.
type Row struct {
	Name        string `json:"name"`
	Concurrency int    `json:"concurrency,omitempty"`
	Cells       []Cell `json:"runs"`
}

// Last returns the cell of the last run.
func (r Row) Last() Cell { return r.Cells[len(r.Cells)-1] }

// Cell is a group in one run. Its totals are zero if the run lacks the group.
type Cell struct {
	analyzer.Stats
	Change Change   `json:"change,omitempty"`
	P      *float64 `json:"p_value,omitempty"` // set with Change
}

func rateRows(runs []Run) (overall Row, methods, levels []Row) {
	var all []Row
	methods, levels = []Row{}, []Row{}
	// Handshakes dilute a level's rate. They can be left out only if every run counts them apart.
	callsApart := !slices.ContainsFunc(runs, func(r Run) bool {
		return slices.ContainsFunc(r.Report.Levels, func(l analyzer.Level) bool { return l.Calls == nil })
	})
	for i, run := range runs {
		put := func(rows *[]Row, name string, concurrency int, stats analyzer.Stats) {
			at := slices.IndexFunc(*rows, func(r Row) bool { return r.Name == name })
			if at < 0 {
				absent := Cell{Stats: analyzer.Stats{Name: stats.Name, Failed: analyzer.NewRate(0, 0)}}
				at, *rows = len(*rows), append(*rows, Row{name, concurrency, slices.Repeat([]Cell{absent}, len(runs))})
			}
			(*rows)[at].Cells[i].Stats = stats
		}
		put(&all, "all requests", 0, run.Report.Overall)
		for _, m := range run.Report.Methods {
			put(&methods, m.Name, 0, m)
		}
		for _, l := range run.Report.Levels {
			name, stats := "concurrency "+strconv.Itoa(l.Concurrency), l.Overall
			if callsApart {
				stats = *l.Calls
			}
			put(&levels, name, l.Concurrency, stats)
		}
	}
	for i := 1; i < len(runs); i++ {
		judge(all, i)
		judge(slices.Concat(methods, levels), i)
	}
	slices.SortStableFunc(methods, func(a, b Row) int { return cmp.Compare(b.failures(), a.failures()) })
	slices.SortFunc(levels, func(a, b Row) int { return cmp.Compare(a.Concurrency, b.Concurrency) })
	return all[0], methods, levels
}

func (r Row) failures() int {
	n := 0
	for _, c := range r.Cells {
		n += c.Failed.Count
	}
	return n
}

// judge tests one run against the first. It divides alpha among the rows that
// hold a failure (Bonferroni), as no other row can raise an alarm.
func judge(rows []Row, run int) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return !isRate(r.Cells[0].Failed) || !isRate(r.Cells[run].Failed) })
	tests := 0
	for _, r := range rows {
		if r.Cells[0].Failed.Count+r.Cells[run].Failed.Count > 0 {
			tests++
		}
	}
	for _, r := range rows {
		before, cell := r.Cells[0].Failed, &r.Cells[run]
		p := stats.Fisher(before, cell.Failed)
		cell.P = &p
		switch {
		case p >= alpha/float64(max(tests, 1)):
			cell.Change = Noise
		case cell.Failed.Share() > before.Share():
			cell.Change = Higher
		default:
			cell.Change = Lower
		}
	}
}

// isRate refuses an empty group, and the nonsense that an edited report may hold.
func isRate(r analyzer.Rate) bool { return r.Total > 0 && r.Count >= 0 && r.Count <= r.Total }
