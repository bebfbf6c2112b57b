package probe_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/probe"
)

func TestCommandsForTheFindingsOfAProxy(t *testing.T) {
	const plain, caution = "http://localhost:8080/mcp", "# This calls the tool again and again. Run it only if that does no harm.\n"
	for name, c := range map[string]struct {
		url        string
		authorized bool
		kind       analyzer.Kind
		lane       analyzer.Lane
		want       string
	}{
		"a refused session needs no tool": {
			plain, false, analyzer.NoSessionAffinity, analyzer.Lane{Method: "tools/call", Tool: "pay", Outcome: "session-not-found"},
			"mcpdiag probe " + plain + "\n# Failure: the report names no-session-affinity.\n",
		},
		"a timer": {
			plain, false, analyzer.StreamCut, analyzer.Lane{Method: "tools/call", Tool: "export", Start: time.Hour, End: time.Hour + time.Minute},
			"# set MCP_ARGS first\n" + caution + "mcpdiag probe " + plain + ` --hold 1m18s --slow-tool export --slow-args "$MCP_ARGS"` +
				"\n# Failure: the report names stream-cut.\n",
		},
		"secrets and a client's text stay out": {
			"https://me:CANARY@example.com/mcp?key=CANARY", true, analyzer.DroppedResponse, analyzer.Lane{Method: "tools/call", Tool: "a\nb; c"},
			"# set MCP_URL, MCP_AUTHORIZATION, MCP_TOOL, MCP_ARGS first\n" + caution +
				`mcpdiag probe "$MCP_URL" --header 'Authorization: '"$MCP_AUTHORIZATION" --tool "$MCP_TOOL" --args "$MCP_ARGS"` +
				"\n# Failure: the report names dropped-response or its cause.\n",
		},
		"a client that gave up": {
			plain, false, analyzer.ErrorResponse, analyzer.Lane{Method: "tools/call", Tool: "export", Status: 200, Outcome: "error"},
			"mcpdiag proxy --target " + plain + "\n# Use the same client through it, and press Ctrl-C.\n# Failure: the report names error-response or its cause.\n",
		},
		"a fault of the client": {
			plain, true, analyzer.ClientIgnores404, analyzer.Lane{Method: "ping", Outcome: "session-not-found"},
			"mcpdiag proxy --target " + plain + "\n# Use the same client through it, and press Ctrl-C.\n# Failure: the report names client-ignores-404.\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			target, _ := url.Parse(c.url)
			report := &analyzer.Report{Findings: []analyzer.Finding{{Kind: c.kind, Witness: []analyzer.Lane{c.lane}}}}
			probe.Observed{URL: target, Authorized: c.authorized}.Suggest(report)
			if got := report.Findings[0].Advice.Reproduce; got != c.want {
				t.Errorf("got\n%swant\n%s", got, c.want)
			}
		})
	}
}
