package probe_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/probe"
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
	_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":`+string(request.ID)+`,"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},`+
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
