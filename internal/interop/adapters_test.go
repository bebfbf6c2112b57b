package interop_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

// TestInterop runs the clients of both Go SDKs against wrapped servers of both.
func TestInterop(t *testing.T) {
	for _, base := range []mode{
		{sdk: "go-sdk"},
		{sdk: "go-sdk", events: true},
		{sdk: "go-sdk", events: true, comment: true},
		{sdk: "go-sdk", json: true},
		{sdk: "go-sdk", json: true, events: true},
		{sdk: "go-sdk", stateless: true},
		{sdk: "go-sdk", stateless: true, json: true},
		{sdk: "go-sdk", stateless: true, legacy: true, events: true},
		{sdk: "mcp-go"},
		{sdk: "mcp-go", legacy: true},
		{sdk: "mcp-go", legacy: true, events: true, comment: true},
		{sdk: "mcp-go", legacy: true, stateless: true},
	} {
		for name, connect := range clients {
			for _, jsonErrors := range []bool{false, true} {
				m := base
				m.jsonErrors = jsonErrors
				// Wrapped or not, a stateful go-sdk server's answer to server/discover stops the mcp-go client.
				m.legacy = m.legacy || name == "mcp-go" && m.sdk == "go-sdk" && !m.stateless
				t.Run(fmt.Sprintf("%s client,%+v", name, m), func(t *testing.T) { interop(t, m, connect) })
			}
		}
	}
}

func interop(t *testing.T, m mode, connect connector) {
	spans := spantest.New(t)
	wrapped := m.handler(spans.Provider, httpmw.WithToken(token))
	var mu sync.Mutex
	var shown strings.Builder
	secrets := []string{secretKey, secretValue}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set(httpmw.TokenHeader, token)
		wrapped.ServeHTTP(w, r)
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(&shown, w.Header()[diag.HeaderName], w.Header()[http.TrailerPrefix+diag.HeaderName])
		if id := r.Header.Get("Mcp-Session-Id"); id != "" {
			secrets = append(secrets, id)
		}
	}))
	defer site.Close()

	progress := make(chan struct{}, 1)
	c := connect(t, site.URL, m.legacy, func() { progress <- struct{}{} })
	expect := func(tool, want string) {
		if got, err := c.call(tool); got != want || err != nil {
			t.Errorf("%s = %q, %v; want %q", tool, got, err, want)
		}
	}
	var group sync.WaitGroup
	for _, tool := range savers {
		group.Add(1)
		go func() {
			defer group.Done()
			expect(tool, secretValue+tool)
		}()
	}
	group.Wait()
	if !m.json { // a JSON response has no room for the server's own messages
		expect("progress", "done")
		<-progress
		if !m.stateless && (m.sdk == "go-sdk" || m.legacy) {
			expect("ask", "accept")
		}
	}
	c.close()
	site.Close()

	report := spans.Analyze(t)
	if len(report.Errors()) > 0 {
		t.Errorf("errors in a healthy trace: %+v", report.Errors())
	}
	stubs := tracetest.SpanStubsFromReadOnlySpans(spans.Spans())
	checkAttribution(t, m, stubs)
	if !m.comment && !strings.Contains(shown.String(), "write(") {
		t.Errorf("no header or trailer shows a write:\n%s", &shown)
	}
	for _, s := range stubs {
		fmt.Fprintln(&shown, s.Name, s.Status, s.Events)
		for _, kv := range s.Attributes {
			fmt.Fprintln(&shown, kv.Value.AsInterface())
		}
	}
	for _, secret := range secrets {
		if strings.Contains(shown.String(), secret) {
			t.Errorf("%q is in a span or header", secret)
		}
	}
}

const token = "the operator's"

// checkAttribution finds under each saver's request its own write and read, and its own response's append.
func checkAttribution(t *testing.T, m mode, spans tracetest.SpanStubs) {
	get := func(s tracetest.SpanStub, key attribute.Key) attribute.Value {
		set := attribute.NewSet(s.Attributes...)
		value, _ := set.Value(key)
		return value
	}
	toolOf := map[trace.SpanID]string{}
	for _, s := range spans {
		toolOf[s.SpanContext.SpanID()] = get(s, "gen_ai.tool.name").AsString()
	}
	calls, appends := map[string]int{}, map[string]int{}
	for _, s := range spans {
		switch tool := toolOf[s.Parent.SpanID()]; {
		case get(s, attr.Key).AsString() == pseudonymOf(secretKey+tool):
			calls[tool]++
		case get(s, attr.Append).AsBool() && get(s, attr.Size).AsInt64() > 0:
			appends[tool]++
		}
	}
	for _, tool := range savers {
		if calls[tool] != 2 {
			t.Errorf("%s has %d of its 2 store calls", tool, calls[tool])
		}
		if m.events && m.sdk == "go-sdk" && appends[tool] != 1 {
			t.Errorf("%s has %d appends, want that of its response", tool, appends[tool])
		}
	}
	if m.events && !m.json && appends["progress"] != 2 {
		t.Errorf("progress has %d appends, want its notification and its response", appends["progress"])
	}
}

func TestPoolWithoutAffinity(t *testing.T) {
	for _, m := range []mode{{sdk: "go-sdk"}, {sdk: "go-sdk", jsonErrors: true}, {sdk: "go-sdk", events: true}, {sdk: "mcp-go"}} {
		t.Run(fmt.Sprintf("%+v", m), func(t *testing.T) {
			spans := spantest.New(t)
			pool := make([]http.Handler, 3)
			for i := range pool {
				pool[i] = m.handler(spans.Provider, httpmw.WithSource(diag.NewSource()))
			}
			var turn atomic.Int64
			site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				pool[turn.Add(1)%3].ServeHTTP(w, r)
			}))
			defer site.Close()
			for range 6 {
				session, err := mcp.NewClient(&mcp.Implementation{Name: "client"}, nil).Connect(context.Background(),
					&mcp.StreamableClientTransport{Endpoint: site.URL, DisableStandaloneSSE: true}, &mcp.ClientSessionOptions{ProtocolVersion: legacyVersion})
				if err == nil {
					_, err = session.CallTool(context.Background(), &mcp.CallToolParams{Name: savers[0]})
					_ = session.Close()
				}
				if !errors.Is(err, mcp.ErrSessionMissing) {
					t.Errorf("the client got %v, want ErrSessionMissing", err)
				}
			}
			site.Close()
			if report := spans.Analyze(t); report.Diagnosis == nil || report.Diagnosis.Cause != "no-session-affinity" {
				t.Errorf("diagnosis %+v, from %+v", report.Diagnosis, report.Errors())
			}
		})
	}
}

func TestClientLearnsThatItsSessionIsGone(t *testing.T) {
	m := mode{sdk: "go-sdk", jsonErrors: true}
	provider := spantest.New(t).Provider
	before, after := m.handler(provider), m.handler(provider)
	var restarted atomic.Bool
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if restarted.Load() {
			after.ServeHTTP(w, r)
		} else {
			before.ServeHTTP(w, r)
		}
	}))
	defer site.Close()
	c := connectGoSDK(t, site.URL, true, nil)
	defer c.close()
	restarted.Store(true)
	if _, err := c.call(savers[0]); !errors.Is(err, mcp.ErrSessionMissing) {
		t.Errorf("got %v, want ErrSessionMissing", err)
	}
}

func pseudonymOf(name string) string {
	key := capture.NewStore(new(capture.StoreConfig)).Key(name)
	e := diag.Entry{Op: diag.Op{Key: key.ID}}
	capture.NewRecorder(nil, false).Publish(&key, "", &e)
	return e.Key.String()
}
