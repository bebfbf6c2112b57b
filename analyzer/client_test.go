package analyzer_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

func TestOnlyATimerIsNamedForCutCalls(t *testing.T) {
	// Each call is the millisecond at which it began, and that at which its silent stream broke.
	for name, c := range map[string]struct {
		calls [][2]time.Duration
		want  string
	}{
		"one accident":              {[][2]time.Duration{{0, 7400}}, "error-response"},
		"a crash that ends several": {[][2]time.Duration{{0, 7400}, {10, 7400}, {2000, 7400}}, "error-response"},
		"accidents, two alike":      {[][2]time.Duration{{0, 7400}, {9000, 16400}, {20000, 22500}, {30000, 45300}, {50000, 81600}}, "error-response"},
		"one cut at a round time":   {[][2]time.Duration{{0, 60002}}, "stream-cut suspected"},
		"cuts after the same time":  {[][2]time.Duration{{0, 7400}, {9000, 16410}}, "stream-cut suspected"},
	} {
		var h diag.History
		for i, call := range c.calls {
			start, lasted := call[0]*time.Millisecond, (call[1]-call[0])*time.Millisecond
			h.AddRequest(diag.Request{
				Start: epoch.Add(start), End: epoch.Add(start + lasted), Span: [8]byte{byte(i + 1)},
				Method: "tools/call", Tool: "export", ID: "1", Verb: diag.POST, Flags: diag.ClientView, Client: diag.ClientOf(http.Header{}),
				Status: http.StatusOK, Content: diag.EventStream, Outcome: diag.Error, Reason: diag.NoResponse,
				Stream: &diag.Stream{Lasted: lasted, Silence: lasted, Ending: diag.Broken},
			}, nil)
		}
		if findings := analyzer.Analyze(&h).Findings; len(findings) != 1 || spell(findings[0]) != c.want {
			t.Errorf("%s: %+v, want %s", name, findings, c.want)
		}
	}
}
