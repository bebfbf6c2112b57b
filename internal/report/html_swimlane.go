package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

const (
	maxWitnessLanes = 8
	maxSessionLanes = 60
	maxLaneCalls    = 10
)

// swimlanes is a grid with a row for each instance, request and call.
type swimlanes struct {
	Rows    []swimRow
	Links   []link
	Axis    []string // the times at the left, the middle and the right; none if drawn by order
	Omitted string
}

type rowKind string

const (
	instanceRow rowKind = "instance"
	requestRow  rowKind = "request"
	callRow     rowKind = "call"
)

type swimRow struct {
	Kind                   rowKind
	Line                   int    // in the grid, from 1
	Class                  string // a request's standing or a call's role
	Title, Note, When      string
	Result, Session, Trace string // of a request
	Guilty                 bool
	Size                   string // of a call
	Took                   time.Duration
	Bar                    bar
}

// bar is an interval on the axis.
type bar struct {
	Left, Right       fraction
	CutLeft, CutRight bool // it goes on past the edge
}

func (b bar) Width() fraction { return b.Right - b.Left }

func (b bar) middle() fraction { return (b.Left + b.Right) / 2 }

// Side says where there is room for a label.
func (b bar) Side() string {
	switch {
	case b.Width() >= 0.33:
		return "inside"
	case b.middle() < 0.5:
		return "after"
	}
	return "before"
}

// link joins the guilty call to another marked call, from the upper row to the lower.
type link struct {
	FromLine, ToLine int
	From, To         fraction
}

func witnessChart(lanes []analyzer.Lane) swimlanes {
	// A request may begin long before the call that matters, and the story goes by the calls.
	entrance := func(l analyzer.Lane) time.Duration {
		if len(l.Calls) == 0 {
			return l.Start
		}
		return l.Calls[0].Start
	}
	lanes = slices.SortedStableFunc(slices.Values(lanes), func(a, b analyzer.Lane) int { return cmp.Compare(entrance(a), entrance(b)) })
	chart := newSwimlanes(lanes, maxWitnessLanes)
	chart.Links = join(chart.Rows)
	return chart
}

// sessionChart has no links, because its marks belong to many occurrences.
func sessionChart(lanes []analyzer.Lane) swimlanes { return newSwimlanes(lanes, maxSessionLanes) }

func healthyChart(lane analyzer.Lane) swimlanes { return witnessChart([]analyzer.Lane{lane}) }

func newSwimlanes(all []analyzer.Lane, limit int) swimlanes {
	lanes, omitted := abridge(all, limit)
	scale := newScale(lanes)
	chart := swimlanes{Axis: scale.axis(), Omitted: omitted}
	add := func(row swimRow) {
		row.Line = len(chart.Rows) + 1
		chart.Rows = append(chart.Rows, row)
	}
	firstOn := func(lane analyzer.Lane) int {
		return slices.IndexFunc(all, func(l analyzer.Lane) bool { return lanePlace(&l) == lanePlace(&lane) })
	}
	slices.SortStableFunc(lanes, func(a, b analyzer.Lane) int { return firstOn(a) - firstOn(b) })
	where, session := "", sessionNamer(lanes)
	for _, lane := range lanes {
		if lanePlace(&lane) != where {
			where = lanePlace(&lane)
			add(swimRow{Kind: instanceRow, Title: cmp.Or(where, "an unknown instance")})
		}
		place := func(row swimRow, start, end time.Duration) {
			row.Bar = scale.bar(start, end)
			if !lane.Untimed {
				row.When, row.Took = offset(start), end-start
			}
			add(row)
		}
		if !onlyInStoreLog(&lane) {
			place(swimRow{
				Kind: requestRow, Class: standingOf(lane), Title: laneTitle(&lane), Note: lane.Note, Result: laneResult(&lane), Trace: lane.TraceID,
				Session: session(&lane), Guilty: lane.Role == analyzer.Guilty,
			}, lane.Start, lane.End)
		}
		for _, c := range lane.Calls {
			size, flags := callValue(&analyzer.Call{Size: c.Size}), callValue(&analyzer.Call{Size: -1, Flags: c.Flags})
			place(swimRow{Kind: callRow, Class: string(c.Role), Title: c.Op + labelled(" ", flags) + labelled(" on the ", c.Node), Note: c.Note, Size: size}, c.Start, c.End)
		}
		for _, event := range streamEvents(&lane) {
			place(swimRow{Kind: callRow, Class: event.Op, Title: event.Op, Note: event.Note}, event.Start, event.End)
		}
	}
	return chart
}

// join links the guilty call to the write that it missed, and to the read that it misled.
func join(rows []swimRow) []link {
	find := func(role analyzer.Role) int {
		return slices.IndexFunc(rows, func(r swimRow) bool { return r.Class == string(role) })
	}
	var links []link
	guilty := find(analyzer.Guilty)
	for _, other := range []int{find(analyzer.Missed), find(analyzer.Misled)} {
		if guilty >= 0 && other >= 0 {
			upper, lower := rows[min(guilty, other)], rows[max(guilty, other)]
			links = append(links, link{upper.Line, lower.Line, upper.Bar.middle(), lower.Bar.middle()})
		}
	}
	return links
}

func standingOf(lane analyzer.Lane) string {
	switch cmp.Or(streamEnd(&lane), lane.Outcome) {
	case "":
		return "unknown"
	case streamClosed:
		return "warning"
	case diag.OK.String():
		return "ok"
	}
	return "failed"
}

// abridge keeps the lanes and calls that matter most, and words what it left out.
func abridge(all []analyzer.Lane, limit int) (lanes []analyzer.Lane, omitted string) {
	hasRole := func(c analyzer.Call) bool { return c.Role != "" }
	lanes = keep(all, limit, func(l analyzer.Lane) bool {
		return standingOf(l) == "failed" || l.Role != "" || slices.ContainsFunc(l.Calls, hasRole)
	})
	calls := 0
	for i, lane := range lanes {
		lanes[i].Calls = keep(lane.Calls, maxLaneCalls, hasRole)
		calls += len(lane.Calls) - len(lanes[i].Calls)
	}
	var parts []string
	n := len(all) - len(lanes)
	if n > 0 {
		parts = append(parts, Count(n, "more request"))
	}
	if calls > 0 {
		parts = append(parts, Count(calls, "more call"))
	}
	return lanes, strings.Join(parts, " and ")
}

// keep copies at most limit items, in order: those that matter, and then the earliest.
func keep[T any](items []T, limit int, matters func(T) bool) []T {
	spare := limit
	for _, item := range items {
		if matters(item) {
			spare--
		}
	}
	var kept []T
	for _, item := range items {
		switch {
		case len(kept) == limit:
			return kept
		case matters(item):
			kept = append(kept, item)
		case spare > 0:
			kept, spare = append(kept, item), spare-1
		}
	}
	return kept
}

// scale places times on the axis: in proportion, or by their rank among steps.
type scale struct {
	from, to time.Duration
	steps    []time.Duration
}

// newScale zooms in on the calls if they are a small part of their requests.
// It goes by order if there are no times, or most bars would still be specks.
func newScale(lanes []analyzer.Lane) scale {
	var times, callTimes, lengths []time.Duration
	untimed, zoomable := false, true
	for _, lane := range lanes {
		times = append(times, lane.Start, lane.End)
		untimed, zoomable = untimed || lane.Untimed, zoomable && len(lane.Calls) > 0 && lane.Stream == nil
		if len(lane.Calls) == 0 {
			lengths = append(lengths, lane.End-lane.Start)
		}
		for _, event := range streamEvents(&lane) {
			times = append(times, event.Start, event.End)
		}
		for _, c := range lane.Calls {
			callTimes, lengths = append(callTimes, c.Start, c.End), append(lengths, c.End-c.Start)
		}
	}
	s := scale{from: slices.Min(times), to: slices.Max(times)}
	if zoomable {
		from, to := slices.Min(callTimes), slices.Max(callTimes)
		span := to - from
		if span < (s.to-s.from)/3 {
			s.from, s.to = max(s.from, from-span/8), min(s.to, to+span/8)
		}
	}
	slices.Sort(lengths)
	if untimed || s.to <= s.from || lengths[len(lengths)/2] <= (s.to-s.from)/200 {
		s.steps = slices.Compact(slices.Sorted(slices.Values(append(times, callTimes...))))
	}
	return s
}

func (s scale) bar(start, end time.Duration) bar {
	if s.steps != nil {
		rank := func(t time.Duration) fraction {
			i, _ := slices.BinarySearch(s.steps, t)
			return fraction(i)
		}
		n := fraction(len(s.steps))
		return bar{Left: rank(start) / n, Right: (rank(end) + 1) / n}
	}
	at := func(t time.Duration) fraction { return min(max(fraction(t-s.from)/fraction(s.to-s.from), 0), 1) }
	return bar{at(start), at(end), start < s.from, end > s.to}
}

func (s scale) axis() []string {
	if s.steps != nil {
		return nil
	}
	return []string{offset(s.from), offset(s.from + (s.to-s.from)/2), offset(s.to)}
}

// offset words a time since the start of a chart.
func offset(d time.Duration) string {
	if d >= time.Second {
		return "+" + d.Round(time.Millisecond).String()
	}
	return "+" + strconv.FormatFloat(float64(d.Microseconds())/1000, 'f', -1, 64) + "ms"
}
