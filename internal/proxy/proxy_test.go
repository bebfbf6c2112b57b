package proxy_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/demo"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/proxy"
	"github.com/mcpdiag/mcpdiag/internal/serve"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

func start(t *testing.T, h http.Handler) *serve.Server {
	server, err := serve.Start("0", h)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return server
}

func startProxy(t *testing.T, target string, jsonErrors bool) (*serve.Server, *spantest.Recorder) {
	spans := spantest.New(t)
	h, err := proxy.New(target, jsonErrors, httpmw.WithTracerProvider(spans.Provider))
	if err != nil {
		t.Fatal(err)
	}
	return start(t, h), spans
}

// post returns the response with its body read.
func post(t *testing.T, url, host string) (status int, header http.Header, body string) {
	request, _ := http.NewRequest(http.MethodPost, url, strings.NewReader(`{"jsonrpc":"2.0","id":7,"method":"tools/list"}`))
	request.Host = host
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, response.Header, string(text)
}

func TestDiagnosesFromTheUpstreamHeaders(t *testing.T) {
	for name, want := range map[string]analyzer.Kind{"stale-read": analyzer.StaleRead, "pool": analyzer.NoSessionAffinity} {
		for _, s := range demo.Scenarios {
			if s.Name != name {
				continue
			}
			live, err := s.Start("0", nil, false)
			if err != nil {
				t.Fatal(err)
			}
			front, spans := startProxy(t, live.URL, true)
			result, err := probe.Run(context.Background(), probe.Config{URL: front.URL + "/mcp", Calls: 60})
			if err != nil {
				t.Fatal(err)
			}
			front.Stop()
			_, _ = live.Stop()
			for view, report := range map[string]*analyzer.Report{"proxy": spans.Analyze(t), "client": result.Report()} {
				if d := report.Diagnosis; d == nil || d.Cause != want || report.Summary.StoreOps == 0 {
					t.Errorf("%s, as the %s saw it: %+v", name, view, report.Findings)
				}
			}
		}
	}
}

func TestHosts(t *testing.T) {
	upstream := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Mcp-Diag", "read (id)=0B[mine]")
		http.Redirect(w, r, "http://"+r.Host+r.URL.Path+"/?"+r.URL.RawQuery, http.StatusTemporaryRedirect)
	}))
	front, _ := startProxy(t, upstream.URL+"/mcp?key=1", false)
	if _, h, _ := post(t, front.URL, "localhost"); h.Get("Location") != "/mcp/?key=1" || h.Get("X-Mcp-Diag") != "read (id)=0B[mine]" || h.Get("X-Mcp-Diag-Instance") != "" {
		t.Errorf("header %v", h)
	}
	if status, _, _ := post(t, front.URL, "rebound.example"); status != http.StatusForbidden {
		t.Errorf("a foreign Host got %d", status)
	}
}

func TestJSONErrors(t *testing.T) {
	upstream := start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }))
	front, spans := startProxy(t, upstream.URL, true)
	if status, _, body := post(t, front.URL, ""); status != http.StatusOK || !strings.Contains(body, `"id":7,"error"`) {
		t.Errorf("a drop became %d %s", status, body)
	}
	upstream.Stop()
	if status, h, body := post(t, front.URL, ""); status != http.StatusBadGateway || h.Get("Content-Type") != "application/json" {
		t.Errorf("a dead target gave %d %s", status, body)
	}
	front.Stop()
	if n := spans.Analyze(t).Count(analyzer.DroppedResponse); n != 1 {
		t.Errorf("%d drops were recorded", n)
	}
}

func TestEndlessStreamEndsWithTheProxy(t *testing.T) {
	upstream := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, ": open\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	front, spans := startProxy(t, upstream.URL, false)
	response, err := http.Post(front.URL, "application/json", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call"}`))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if line, _ := bufio.NewReader(response.Body).ReadString('\n'); line != ": open\n" {
		t.Errorf("read %q", line)
	}
	front.Stop()
	if report := spans.Analyze(t); report.Summary.Requests != 1 || len(report.Findings) > 0 {
		t.Errorf("%+v in %+v", report.Findings, report.Summary)
	}
}
