package proxy_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/demo"
	"github.com/mcpdiag/mcpdiag/internal/proxy"
	"github.com/mcpdiag/mcpdiag/internal/serve"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

const never = time.Hour

func callOf(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"work"}}`, id)
}

func resultOf(id int) string { return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":{}}`, id) }

func cancellationOf(id int, reason string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d,"reason":%q}}`, id, reason)
}

const (
	notification = `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`
	question     = `{"jsonrpc":"2.0","id":"q","method":"elicitation/create"}`
	answer       = `{"jsonrpc":"2.0","id":"q","result":{}}`
)

func start(t *testing.T, h http.HandlerFunc) *serve.Server {
	server, err := serve.Start("0", h)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	return server
}

func startDemo(t *testing.T, name string) string {
	i := slices.IndexFunc(demo.Scenarios, func(s demo.Scenario) bool { return s.Name == name })
	live, err := demo.Scenarios[i].Start("0", nil, false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = live.Stop() })
	return live.URL
}

// stream sends text as part of an event stream.
func stream(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

func event(message string) string { return "data: " + message + "\n\n" }

// rig is a running proxy with a client of one session.
type rig struct {
	*proxy.Proxy
	URL    string
	t      *testing.T
	server *serve.Server
	spans  *spantest.Recorder
}

func newRig(t *testing.T, config proxy.Config, tune func(*proxy.Proxy)) *rig {
	spans := spantest.New(t)
	config.Tracers = spans.Provider
	p, err := proxy.New(config)
	if err != nil {
		t.Fatal(err)
	}
	if tune != nil {
		tune(p)
	}
	server := start(t, p.ServeHTTP)
	return &rig{p, server.URL, t, server, spans}
}

// request returns a POST of the message, or a GET if there is none.
func (r *rig) request(ctx context.Context, message string) *http.Request {
	method := http.MethodPost
	if message == "" {
		method = http.MethodGet
	}
	request, _ := http.NewRequestWithContext(ctx, method, r.URL, strings.NewReader(message))
	request.Header.Set("Mcp-Session-Id", "session-1")
	return request
}

type received struct {
	status int
	header http.Header
	body   string
	err    error
}

var plainTransport = &http.Transport{DisableCompression: true, DisableKeepAlives: true}

func do(request *http.Request) received {
	response, err := plainTransport.RoundTrip(request)
	if err != nil {
		return received{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return received{response.StatusCode, response.Header, string(body), err}
}

func (r *rig) post(message string) received { return do(r.request(context.Background(), message)) }

// open sends a message in the background. Leave closes its connection.
func (r *rig) open(message string) (done <-chan received, leave func()) {
	ctx, leave := context.WithCancel(context.Background())
	r.t.Cleanup(leave)
	result := make(chan received, 1)
	go func() { result <- do(r.request(ctx, message)) }()
	return result, leave
}

// listen sends a request, and returns once the first bytes of its stream have come.
func (r *rig) listen(request *http.Request) (leave func()) {
	response, err := plainTransport.RoundTrip(request)
	if err == nil {
		_, err = response.Body.Read(make([]byte, 1))
	}
	if err != nil {
		r.t.Fatal(err)
	}
	leave = func() { _ = response.Body.Close() }
	r.t.Cleanup(leave)
	return leave
}

func (r *rig) stop() {
	r.server.Stop()
	r.Close()
}

func (r *rig) report() *analyzer.Report {
	r.stop()
	return r.spans.Analyze(r.t)
}

// wantCalls stops the proxy, and checks the outcome and reason of each tools/call, in any order.
func (r *rig) wantCalls(want ...string) {
	r.t.Helper()
	r.stop()
	var got []string
	for _, span := range r.spans.Spans() {
		values := map[string]string{}
		for _, kv := range span.Attributes() {
			values[string(kv.Key)] = kv.Value.AsString()
		}
		if values[attr.Method] == "tools/call" {
			got = append(got, strings.TrimSpace(values[attr.Outcome]+" "+values[attr.Reason]))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		r.t.Errorf("recorded %q, want %q", got, want)
	}
}

// wantVerdict stops the proxy, and checks the analyzer's verdict.
func (r *rig) wantVerdict(want string) {
	r.t.Helper()
	if report := r.report(); string(report.Verdict) != want {
		r.t.Errorf("verdict %v, want %s: %+v", report.Verdict, want, report.Findings)
	}
}
