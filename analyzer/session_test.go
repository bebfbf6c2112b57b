package analyzer_test

import (
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

func TestASessionShowsEveryFindingThatItHasAPartIn(t *testing.T) {
	const history = `times 8
S tools/call 0-5 ok #3
S write 1-2 empty key:cart
A tools/call 10-20 ok #1
B tools/call 10-25 ok #2
A read 11-12 empty key:cart
B read 13-14 empty key:cart
A write 15-16 200 key:cart
B write 18-19 300 key:cart
C tools/call 30-35 ok #4
C read 31-32 300 key:cart`
	for session, want := range map[diag.ID]string{1: "A guilty, A write missed", 2: "B write guilty", 4: ""} {
		r := analyzeText(t, history, analyzer.WithSession(session))
		got := marks(r.Timeline)
		if got != want || (r.Count(analyzer.LostUpdate) == 1) != (want != "") || (r.Verdict == analyzer.Fault) != (want != "") {
			t.Errorf("session %d: %s with the marks %q, want %q", session, r.Headline, got, want)
		}
	}
}
