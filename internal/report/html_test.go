package report_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

func TestHTMLGroupsLanesByInstance(t *testing.T) {
	wantInOrder(t, written(t, report.HTML, incident(t, "pool-fastmcp")),
		"Witness", "instance 69e384f1", "tools/call #3", "tools/call #6", "instance 06c39967", "404 session-not-found")
}

func TestHTMLShowsNoTimesForUntimedLanes(t *testing.T) {
	r := filled("ping")
	r.Timeline, r.Findings[0].Healthy, r.Findings[0].Witness[0].Untimed = nil, nil, true
	page := written(t, report.HTML, r)
	if !strings.Contains(page, "in order, not to scale") || strings.Contains(page, ", took") {
		t.Error(page)
	}
}

func TestHTMLStaysSmall(t *testing.T) {
	r := filled(strings.Repeat("x", 100_000))
	call := analyzer.Call{Op: "read", Size: 146, End: time.Millisecond}
	lane := analyzer.Lane{Method: "tools/list", Outcome: "ok", End: time.Second, Calls: slices.Repeat([]analyzer.Call{call}, 100)}
	last := lane
	last.Method, last.Outcome = "the/last", "dropped"
	last.Calls = append(slices.Clone(lane.Calls), analyzer.Call{Op: "write", Size: 987654, Role: analyzer.Guilty})
	r.Timeline = append(slices.Repeat([]analyzer.Lane{lane}, 5000), last)
	r.Findings[0].Witness = r.Timeline
	r.InputNotices, r.Levels = slices.Repeat(r.InputNotices, 1000), slices.Repeat(r.Levels, 1000)
	page := written(t, report.HTML, r)
	if len(page) > 300<<10 {
		t.Fatalf("%d bytes", len(page))
	}
	wantInOrder(t, page, "the/last", "987654B", "4993 more requests", "980 more notices", "Session", "the/last", "4941 more requests")
}
