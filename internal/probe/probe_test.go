package probe_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/demo"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

func TestPlanIsHarmless(t *testing.T) {
	t.Parallel()
	m := new(mock)
	run(t, probe.Config{URL: start(t, m)})
	// 0.97^152 < 0.01
	if m.count("tools/call") > 0 || m.open() > 0 || m.peak > 4 || m.count("tools/list") < 152 {
		t.Errorf("calls %v, %d sessions left open", m.methods, m.open())
	}
}

func TestDemoScenarios(t *testing.T) {
	want := map[string]string{
		"stale-read": "stale-read", "race": "concurrent-overwrite", "failed-write": "failed-write",
		"html-errors": "non-json-response", "pool": "no-session-affinity",
	}
	for _, s := range demo.Scenarios {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			live, err := s.Start("127.0.0.1:0", nil, false)
			if err != nil {
				t.Fatal(err)
			}
			_, report := run(t, probe.Config{URL: live.URL})
			if _, err := live.Stop(); err != nil {
				t.Fatal(err)
			}
			if got, _, _ := strings.Cut(spell(report), " "); got != want[s.Name] {
				t.Errorf("found %q, want %s first", spell(report), want[s.Name])
			}
		})
	}
}

func TestTwoViewsCountOnce(t *testing.T) {
	t.Parallel()
	spans := spantest.New(t)
	server := sometimes(func(w http.ResponseWriter, _ *call) bool { return respond(w, 202, jsonType, "") })
	result, alone := run(t, probe.Config{URL: start(t, httpmw.NewHandler(server, httpmw.WithTracerProvider(spans.Provider))), Revision: "2025-11-25"})
	both := bytes.NewBuffer(spans.OTLP(t))
	if err := result.Save(both); err != nil {
		t.Fatal(err)
	}
	together := spantest.Analyze(t, both.Bytes())
	if spell(together) != spell(alone) || together.Summary.Requests != alone.Summary.Requests || together.Overall.Failed != alone.Overall.Failed {
		t.Errorf("together %q %+v, alone %q %+v", spell(together), together.Overall, spell(alone), alone.Overall)
	}
}

func TestStopsEarly(t *testing.T) {
	down := httptest.NewServer(nil)
	down.Close()
	var requests atomic.Int32
	always := func(status int) string {
		return start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			respond(w, status, "text/html", "<h1>No</h1>")
		}))
	}
	silent := start(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		decode(r)
		<-r.Context().Done()
	}))
	for url, want := range map[string]string{
		down.URL: "no answer from", always(403): "--header", always(404): "endpoint?", silent: "nothing came back", "localhost": "must look like",
	} {
		requests.Store(0)
		if _, err := probe.Run(context.Background(), probe.Config{URL: url, Timeout: 200 * time.Millisecond}); err == nil || !strings.Contains(err.Error(), want) || requests.Load() > 4 {
			t.Errorf("after %d requests: %v, want %q", requests.Load(), err, want)
		}
	}
}

func TestCredentialsWantedAfterTheHandshake(t *testing.T) {
	t.Parallel()
	m := &mock{before: func(w http.ResponseWriter, c *call) bool {
		return c.ID != nil && respond(w, 401, jsonType, `{"error":"invalid_token"}`)
	}}
	result, report := run(t, probe.Config{URL: start(t, m)})
	if result.Stopped == nil || spell(report) != "" || m.count("tools/list") != 1 || m.open() > 0 {
		t.Errorf("stopped: %v; found %q after %v", result.Stopped, spell(report), m.methods)
	}
}

func TestEndlessStreamIsGivenUp(t *testing.T) {
	t.Parallel()
	m := &mock{before: func(w http.ResponseWriter, c *call) bool {
		for c.ID != nil && c.request.Context().Err() == nil {
			w.Header().Set("Content-Type", streamType)
			_, _ = w.Write([]byte(": still here\n\n"))
			w.(http.Flusher).Flush()
			time.Sleep(10 * time.Millisecond)
		}
		return c.ID != nil
	}}
	result, report := run(t, probe.Config{URL: start(t, m), Timeout: 500 * time.Millisecond})
	if result.Stopped == nil || spell(report) != "error-response" || m.open() > 0 {
		t.Errorf("stopped: %v; found %q; %d sessions left", result.Stopped, spell(report), m.open())
	}
}

func TestInterruptDeletesSessions(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(context.Background())
	m := sometimes(func(http.ResponseWriter, *call) bool { cancel(); return false })
	result, err := probe.Run(ctx, probe.Config{URL: start(t, m)})
	if err != nil || result.Stopped == nil || spell(result.Report()) != "" || m.open() > 0 {
		t.Errorf("%v; %d sessions left", err, m.open())
	}
}

func TestBacksOff(t *testing.T) {
	t.Parallel()
	var refusedAt, retriedAt atomic.Int64
	m := &mock{before: func(w http.ResponseWriter, c *call) bool {
		if c.Method == "tools/list" && c.nth == 3 {
			refusedAt.Store(time.Now().UnixNano())
			w.Header().Set("Retry-After", "1")
			return respond(w, 429, "text/html", "<h1>Slow down</h1>")
		}
		if c.nth == 4 {
			retriedAt.Store(time.Now().UnixNano())
		}
		return false
	}}
	_, report := run(t, probe.Config{URL: start(t, m), Calls: 5})
	if waited := time.Duration(retriedAt.Load() - refusedAt.Load()); waited < time.Second || spell(report) != "" || m.count("tools/list") != 6 {
		t.Errorf("waited %s; found %q in %v", waited, spell(report), m.methods)
	}
}

func TestGate(t *testing.T) {
	t.Parallel()
	m := &mock{before: func(w http.ResponseWriter, c *call) bool {
		return c.Method == "tools/call" && c.nth%10 == 0 && respond(w, 200, jsonType, c.result(`{"content":[],"isError":true}`))
	}}
	result, report := run(t, probe.Config{URL: start(t, m), Calls: 40, Tool: "echo"})
	if m.count("tools/call") != 40 || m.count("tools/list") != 0 || result.FailureRate() != 0.1 || report.Count(analyzer.ToolError) != 4 || report.Overall.Failed.Total != 40 {
		t.Errorf("calls %v, rate %v, found %q", m.methods, result.FailureRate(), spell(report))
	}
}

func TestSaturation(t *testing.T) {
	for workers, want := range map[int]string{2: "(saturation)", 1000: ""} {
		free := make(chan struct{}, workers)
		m := &mock{before: func(_ http.ResponseWriter, c *call) bool {
			if c.ID != nil {
				free <- struct{}{}
				time.Sleep(60 * time.Millisecond)
				<-free
			}
			return false
		}}
		_, report := run(t, probe.Config{URL: start(t, m), Concurrency: []int{1, 2, 8}, Calls: 16})
		if spell(report) != want || len(report.Levels) != 3 || want != "" && !strings.Contains(report.Findings[0].Message, "about 2 workers") {
			t.Errorf("%d workers: %+v in %+v", workers, report.Findings, report.Levels)
		}
	}
}

func TestSecretsStayWithTheOrigin(t *testing.T) {
	t.Parallel()
	const secret = "CANARY"
	other := start(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	for _, server := range []http.Handler{http.RedirectHandler(other+"?"+secret, http.StatusTemporaryRedirect), pool(nil)} {
		url := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != secret {
				t.Error("the header was not sent")
			}
			server.ServeHTTP(w, r)
		}))
		result, report := run(t, probe.Config{URL: url + "?key=" + secret, Header: http.Header{"Authorization": {secret}}, Calls: 9})
		text, _ := json.Marshal(report)
		all := bytes.NewBuffer(text)
		if err := result.Save(all); err != nil || len(report.Errors()) == 0 || strings.Contains(all.String(), secret) {
			t.Errorf("%v: %s", err, text)
		}
	}
}

func TestReproduceRunsInAShell(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl")
	const args = `{"q":"it's $(touch pwned) ` + "`touch pwned`" + `"}`
	m := &mock{before: func(w http.ResponseWriter, c *call) bool {
		intact := strings.Contains(string(c.Params), args) && c.request.Header.Get("X-Key") == "k" &&
			c.request.Header.Get("Mcp-Protocol-Version") == "2025-06-18"
		return intact && c.nth%2 == 0 && respond(w, 202, jsonType, "")
	}}
	_, report := run(t, probe.Config{URL: start(t, m), Calls: 8, Tool: "a'b", Args: []byte(args), Header: http.Header{"X-Key": {"k"}}})
	shell := exec.Command("sh", "-c", report.Findings[0].Advice.Reproduce)
	shell.Dir, shell.Env = t.TempDir(), append(os.Environ(), "MCP_X_KEY=k", "MCP_ARGS="+args)
	out, err := shell.CombinedOutput()
	if made, _ := os.ReadDir(shell.Dir); err != nil || len(made) > 0 || strings.Count(string(out), " 202 ") != 15 {
		t.Errorf("%v, made %v:\n%s\n%s", err, made, shell.Args[2], out)
	}
}

func TestParseHeaders(t *testing.T) {
	folder := t.TempDir()
	file := func(name, text string) string {
		path := filepath.Join(folder, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return "@" + path
	}
	t.Setenv("TOKEN", "from env")
	h, err := probe.ParseHeaders([]string{"a: typed", "A: env:TOKEN", "A: " + file("value", "from file\r\n"), file("list", "\ufeff# keys\r\nA: listed\r\n\r\n")})
	if want := []string{"typed", "from env", "from file", "listed"}; err != nil || !slices.Equal(h["A"], want) {
		t.Errorf("%v, %v", h, err)
	}
	for _, spec := range []string{"Bearer CANARY", "A: CANARY\nB: b", "A: env:CANARY", "A: @CANARY", file("bad", "CANARY")} {
		if _, err := probe.ParseHeaders([]string{spec}); err == nil || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%q: %v", spec, err)
		}
	}
}

func TestTokenInThePathIsNotPrinted(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.Handle("/mcp/CANARY7/", pool(nil))
	_, report := run(t, probe.Config{URL: start(t, mux) + "/CANARY7", Calls: 9})
	if text, _ := json.Marshal(report); !bytes.Contains(text, []byte("/mcp/*** redirects")) || bytes.Contains(text, []byte("CANARY")) {
		t.Errorf("%s", text)
	}
}

func TestSessionsAreDeletedOnceTheStoreKnowsThem(t *testing.T) {
	t.Parallel()
	m := new(mock)
	var refusals sync.Map // by session
	run(t, probe.Config{Calls: 1, URL: start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count, _ := refusals.LoadOrStore(r.Header.Get("Mcp-Session-Id"), new(atomic.Int32))
		if r.Method == http.MethodDelete && count.(*atomic.Int32).Add(1) <= 10 {
			respond(w, 404, "text/plain", "session not found")
			return
		}
		m.ServeHTTP(w, r)
	}))})
	if m.count("initialize") == 0 || m.open() > 0 {
		t.Errorf("%d of %d sessions were left open", m.open(), m.count("initialize"))
	}
}
