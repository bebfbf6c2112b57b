package analyzer_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

func TestWorkloadDividesRequestsByHowTheyWereSent(t *testing.T) {
	const history = `A tools/call 0-9 dropped tool:add #1
B tools/call 5-12 ok tool:add #1
C tools/call 11-15 ok tool:add #2
D tools/call 20-21 ok tool:add #1
E ping 30-31 ok @0 #3 parallel
F ping 30-31 ok @0 #4 sequential`
	var got []string
	for _, w := range analyzeText(t, history, analyzer.WithWorkload()).Workload {
		got = append(got, fmt.Sprintf("%d %s%s %s, %d dropped", w.Requests, w.Tool, w.Experiment, w.Overlap, w.Showing[analyzer.DroppedResponse]))
	}
	want := []string{
		"2 add within-session, 1 dropped", "1 parallel within-session, 0 dropped", "1 sequential , 0 dropped",
		"1 add , 0 dropped", "1 add across-sessions, 0 dropped",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
