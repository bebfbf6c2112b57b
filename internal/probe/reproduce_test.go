package probe_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

// dropsToolCalls is a server of 2026-07-28 whose tool wants an argument repeated in a header.
func dropsToolCalls(w http.ResponseWriter, r *http.Request) {
	var request struct {
		ID     json.RawMessage
		Method string
	}
	_ = json.NewDecoder(r.Body).Decode(&request)
	if request.Method == "tools/call" && r.Header.Get("Mcp-Param-Key") == "CANARY" {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", jsonType)
	_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":`+string(request.ID)+`,"result":{"resultType":"complete","ttlMs":0,"cacheScope":"private","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},`+
		`"tools":[{"name":"t","inputSchema":{"properties":{"key":{"x-mcp-header":"Key"}}}}]}}`)
}

func TestSecretsReachNoReportOrSavedRun(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(dropsToolCalls))
	defer server.Close()
	t.Setenv("ARGS", `{"key":"CANARY"}`)
	for _, url := range []string{
		server.URL + "/mcp?key=CANARY", server.URL + "/mcp#CANARY", server.URL + "/CANARY/mcp",
		strings.Replace(server.URL, "//", "//CANARY:CANARY@", 1),
	} {
		result, report := run(t, probe.Config{URL: url, Calls: 4, Tool: "t", Args: []byte("env:ARGS")})
		var kept bytes.Buffer
		if err := json.NewEncoder(&kept).Encode(report); err != nil || result.Save(&kept) != nil {
			t.Fatal(err)
		}
		if text := kept.String(); strings.Contains(text, "CANARY") || !strings.Contains(text, "# set MCP_URL, MCP_PARAM_KEY, MCP_ARGS first") {
			t.Errorf("%s:\n%s", url, text)
		}
	}
}

func TestSettlingCommandHoldsNoSecret(t *testing.T) {
	t.Parallel()
	url := start(t, sometimes(func(w http.ResponseWriter, _ *call) bool { return respond(w, 202, jsonType, "") }))
	_, report := run(t, probe.Config{URL: url + "?key=CANARY", Calls: 40, Flags: []probe.Flag{
		{Name: "args", Value: `{"key":"CANARY"}`}, {Name: "tool", Value: "it's"}, {Name: "quiet", Value: "true", IsSwitch: true},
		{Name: "header", Value: "X-Key: CANARY"}, {Name: "header", Value: "A: env:B"}, {Name: "header", Value: "@file"},
	}})
	const want = `
mcpdiag probe "$MCP_URL" --args "$MCP_ARGS" --tool 'it'"'"'s' --quiet --header 'X-Key: '"$MCP_X_KEY" --header 'A: env:B' --header @file --redis "$REDIS_URL"`
	settle := report.Findings[0].Advice.Settle
	if !strings.HasSuffix(settle, want) || strings.Contains(settle, "CANARY") || strings.Contains(settle, "Run the probe again with a --redis") {
		t.Error(settle)
	}
}

func TestCommandsSayWhatFailureLooksLike(t *testing.T) {
	t.Parallel()
	for want, fail := range map[string]func(http.ResponseWriter, *call) bool{
		"HTTP 202 with no reply after it": func(w http.ResponseWriter, _ *call) bool { return respond(w, 202, jsonType, "") },
		"HTTP 500 with the JSON-RPC error -32603": func(w http.ResponseWriter, _ *call) bool {
			return respond(w, 500, jsonType, `{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"no"}}`)
		},
		"HTTP 200 with no JSON reply after it": func(w http.ResponseWriter, _ *call) bool { return respond(w, 200, "text/html", "<html>") },
	} {
		_, report := run(t, probe.Config{URL: start(t, sometimes(fail)), Calls: 40})
		if len(report.Findings) == 0 {
			t.Errorf("%s: no finding", want)
		}
		for _, f := range report.Findings {
			if !strings.Contains(f.Advice.Reproduce, "\n# Failure: "+want) {
				t.Errorf("%s: want %q in\n%s", f.Kind, want, f.Advice.Reproduce)
			}
		}
	}
}

func TestCommandsSendLargeArguments(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl")
	args := `{"text":"` + strings.Repeat("x", 150_000) + `"}`
	url := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > int64(len(args)) {
			_, _ = io.Copy(io.Discard, r.Body)
			respond(w, http.StatusRequestEntityTooLarge, "text/html", "<html>")
			return
		}
		dropsToolCalls(w, r)
	}))
	_, report := run(t, probe.Config{URL: url, Calls: 4, Tool: "t", Args: []byte(args)})
	shell := exec.Command("sh")
	shell.Stdin = strings.NewReader("MCP_ARGS='" + args + "'\n" + report.Findings[0].Advice.Reproduce)
	output, err := shell.CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("HTTP/1.1 413")) {
		t.Errorf("%v: %s", err, output)
	}
}
