package decode_test

import (
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/decode"
)

// An archive shows every request of its client, and whether that client is a web page.
func TestHARTellsAPageFromAnotherClient(t *testing.T) {
	const archive = `{"log":{"version":"1.2","entries":[
	{"startedDateTime":"2027-01-04T10:00:00Z","time":5,
	 "request":{"method":"POST","url":"http://localhost/mcp","headers":[HEADER],"postData":{"text":"{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"initialize\"}"}},
	 "response":{"status":200,"headers":[{"name":"mcp-session-id","value":"session-1"},{"name":"content-type","value":"application/json"}],
	  "content":{"text":"{\"jsonrpc\":\"2.0\",\"id\":0,\"result\":{}}"}}},
	{"startedDateTime":"2027-01-04T10:00:01Z","time":5,
	 "request":{"method":"POST","url":"http://localhost/mcp","headers":[HEADER],"postData":{"text":"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\"}"}},
	 "response":{"status":400,"content":{"text":"Bad Request: Missing session ID"}}}]}}`
	for header, want := range map[string]analyzer.Diagnosis{
		`{"name":"user-agent","value":"node"}`:            {Cause: analyzer.ClientSkippedInitialize, Confidence: analyzer.Confirmed},
		`{"name":"origin","value":"https://app.example"}`: {Cause: analyzer.CORSBlocksSession, Confidence: analyzer.Suspected},
	} {
		var in decode.Reader
		in.Read("run.har", strings.NewReader(strings.ReplaceAll(archive, "HEADER", header)))
		report := analyzer.Analyze(in.History())
		if report.Diagnosis == nil || *report.Diagnosis != want {
			t.Errorf("%s: %s", header, report.Headline)
		}
	}
}
