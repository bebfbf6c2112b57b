package analyzer_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

func TestWordsFitTheFailure(t *testing.T) {
	const slowCalls = "A tools/call 0-5000 error 200 no-response tool:slow agent:x\nB tools/call 9000-14000 error 200 no-response tool:slow agent:x"
	for name, c := range map[string]struct {
		history     string
		ending      diag.Ending // of every request, after silence throughout
		want, avoid string
	}{
		"a redirect elsewhere":     {"A initialize 0-1 error 307 setup #0", "", "--forwarded-allow-ips", "final URL"},
		"406":                      {"A ping 0-1 error 406", "", "notifications included", "server's log for the error"},
		"413 as a page":            {"A tools/call 0-1 error 413 text/html", "", "client_max_body_size", "--json-errors"},
		"500 to every initialize":  {"A initialize 0-1 error #0", "", "lifespan", "--json-errors"},
		"500 to some":              {"A initialize 0-1 error #0\nB initialize 2-3 ok", "", "server's log", "lifespan"},
		"404 to initialize":        {"A initialize 0-1 error 404 #0", "", "Try / and /mcp", "lifespan"},
		"the client gave up":       {slowCalls, diag.Left, "the client gave up after 5.0 s", "blames the server"},
		"perhaps a write deadline": {slowCalls, diag.Broken, "at most 5.0 s", "gave up"},
		"a gateway's timeout":      {strings.ReplaceAll(slowCalls, "200 no-response", "504"), diag.Closed, "5.0 s of silence", "at most 5.0 s"},
	} {
		f := parseFixture(t, c.history)
		for _, r := range f.requests {
			if c.ending != "" {
				r.Stream = &diag.Stream{Lasted: r.End.Sub(r.Start), Silence: r.End.Sub(r.Start), Ending: c.ending}
			}
		}
		text := ""
		for _, finding := range analyzer.Analyze(f.history(rand.New(rand.NewPCG(1, 0)))).Findings {
			text += finding.Message + "\n" + finding.Advice.Cure + "\n"
			for _, rival := range finding.Excluded {
				text += rival.Because + "\n"
			}
		}
		if !strings.Contains(text, c.want) || strings.Contains(text, c.avoid) {
			t.Errorf("%s: want %q and not %q in\n%s", name, c.want, c.avoid, text)
		}
	}
}

// A symptom leads the report when no cause was found, so its cure must be of use without one.
func TestNoCureLeansOnAnotherFinding(t *testing.T) {
	for _, e := range analyzer.Explanations() {
		if strings.Contains(e.Cure, "the report names") {
			t.Errorf("%s: %s", e.Kind, e.Cure)
		}
	}
}
