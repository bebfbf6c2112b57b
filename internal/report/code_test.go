package report_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

func TestWitnessShowsTheStatusAndTheCode(t *testing.T) {
	const har = `{"log":{"version":"1.2","entries":[{"startedDateTime":"2027-01-04T10:00:00Z","time":5,
		"request":{"method":"POST","url":"http://localhost/mcp","postData":{"text":"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\"}"}},
		"response":{"status":500,"content":{"mimeType":"application/json",
			"text":"{\"jsonrpc\":\"2.0\",\"id\":1,\"error\":{\"code\":-32603,\"message\":\"no\"}}"}}}]}}`
	var in decode.Reader
	in.Read("run.har", strings.NewReader(har))
	r := analyzer.Analyze(in.History())
	if len(r.Findings) != 1 || !strings.Contains(r.Findings[0].Message, "(HTTP 500, JSON-RPC -32603)") {
		t.Fatalf("findings: %+v", r.Findings)
	}
	if lane := r.Findings[0].Witness[0]; lane.Status != http.StatusInternalServerError || lane.Code != -32603 {
		t.Errorf("lane: %+v", lane)
	}
	var text bytes.Buffer
	if err := report.JUnit(&text, r, func(analyzer.Finding) bool { return true }); err != nil || !strings.Contains(text.String(), "500 error -32603") {
		t.Errorf("%v\n%s", err, &text)
	}
}
