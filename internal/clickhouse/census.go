package clickhouse

import (
	"context"
	"net/http"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

func (r *reading) readRuns(ctx context.Context) ([]diag.Run, error) {
	type row struct {
		Instance, Earliest, Latest number
		First, Last                [3]number
	}
	numbered := func(n [3]number) diag.Numbered {
		return diag.Numbered{Seq: uint64(n[0]), Start: diag.Time(n[1]), End: diag.Time(n[2])}
	}
	var runs []diag.Run
	found := 0
	err := eachInSlices(ctx, r, r.query("runs"), func(row row) error {
		found++
		if found <= r.MaxSpans {
			runs = append(runs, diag.Run{
				Instance: diag.Instance(row.Instance), First: numbered(row.First), Last: numbered(row.Last), From: diag.Time(row.Earliest), Until: diag.Time(row.Latest),
			})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return runs, r.fits(found)
}

// cuts returns the times at which the analysis will ask how many requests came
// before: the report's periods, each instance's first refusal, and its last request.
func (r *reading) cuts(f *facts.Facts) map[int64]bool {
	cuts := map[int64]bool{0: true, int64(r.lastEnd + 1): true}
	if len(f.Refusals)+len(f.Misses) > 0 {
		for _, at := range r.lastRequests {
			cuts[int64(at)] = true
		}
	}
	refused := map[diag.Instance]bool{}
	for _, refusal := range f.Refusals {
		request := f.Request(refusal.Request)
		if refusal.Prior != index.None && !refused[request.Instance] {
			refused[request.Instance], cuts[int64(request.End+1)] = true, true
		}
	}
	for _, period := range analyzer.Analyze(f.History).OverTime {
		cuts[period.Start.UnixNano()] = true
	}
	return cuts
}

// The kinds of row of the query "census". Each fills one list of a [diag.Census].
const (
	cohortRow = iota + 1
	visitRow
	arrivalsRow
	latencyRow
)

// The standings of a request.
const (
	inRates = iota
	_       // no MCP request
	outsideSample
)

type censusRow struct {
	Method, Tool, Verb                               string
	Kind, Instance, Status, First, Home, Took        number
	Standing, HasID, HasSession, Overlapped, Opens   number
	Count, Closed, Repeats, Earliest, Latest, Oldest number
}

// like returns a request with what the row's requests have in common.
func (row *censusRow) like() diag.Request {
	r := diag.Request{
		Instance: diag.Instance(row.Instance), Method: wire.Printable(row.Method), Tool: wire.Printable(row.Tool), Verb: diag.ParseVerb(row.Verb),
		Session: diag.ID(row.HasSession), Status: uint16(row.Status), Outcome: diag.OK,
	}
	if row.HasID != 0 {
		r.ID = "any"
	}
	if row.Opens != 0 {
		r.Method = "initialize"
	}
	if r.Status == http.StatusMethodNotAllowed {
		r.Reason = diag.Unsupported
	}
	return r
}

// countRequests adds the requests outside the fetched traces to the census of f's history.
// It returns how many were sent more than once.
func (r *reading) countRequests(ctx context.Context, fetched map[uint64]bool, f *facts.Facts) (repeats int, err error) {
	clocks, offsets := []int64{0}, []int64{0}
	for instance, ahead := range f.Clocks.Ahead {
		clocks, offsets = append(clocks, int64(instance)), append(offsets, int64(ahead))
	}
	q := withSet(withSet(r.query("census"), "traces", fetched), "cuts", r.cuts(f)).with("clocks", list(clocks)).with("offsets", list(offsets))
	c := &f.History.Census
	err = eachInSlices(ctx, r, q, func(row censusRow) error {
		if row.Kind == cohortRow {
			repeats += int(row.Repeats)
		}
		like, count := row.like(), int(row.Count)
		switch {
		case row.Standing == outsideSample && row.Kind == cohortRow:
			c.Outside += count
		case row.Standing != inRates:
		case row.Kind == cohortRow:
			c.Cohorts = append(c.Cohorts, diag.Cohort{Like: like, Overlapped: row.Overlapped != 0, Count: count})
		case row.Kind == visitRow && row.HasSession != 0:
			c.Visits = append(c.Visits, diag.Visit{
				Like: like, First: diag.Instance(row.First), Home: diag.Instance(row.Home), Count: count, Deletes: int(row.Closed),
			})
		case row.Kind == arrivalsRow:
			c.Arrivals = append(c.Arrivals, diag.Arrivals{
				Instance: like.Instance, From: diag.Time(row.Earliest), Until: diag.Time(row.Latest), Count: count, Oldest: diag.Time(row.Oldest),
			})
		case row.Kind == latencyRow && row.Took > 0:
			c.Latencies = append(c.Latencies, diag.Latency{Label: like.Label(), Took: time.Duration(row.Took), Count: count})
		}
		return nil
	})
	return repeats, err
}
