package diagtest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/analyzer/diagtest"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/internal/storetest"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// notes is an MCP server whose tool replaces the note in its session with one built on it.
type notes struct {
	store  storewrap.Store
	locked bool
	mu     sync.Mutex
}

func newNotes(locked bool, opts ...storewrap.Option) *notes {
	return &notes{store: storewrap.Wrap(new(storetest.Memory), opts...), locked: locked}
}

func (n *notes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var message struct {
		ID     json.RawMessage
		Method string
	}
	if json.NewDecoder(r.Body).Decode(&message) != nil || message.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	reply := `"result":{}`
	switch message.Method {
	case "initialize":
		session := random.Text()
		_ = n.store.Write(r.Context(), session, []byte(random.Text()), 0)
		w.Header().Set("Mcp-Session-Id", session)
		reply = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"notes","version":"1"}}`
	case "tools/list":
		_, _, _ = n.store.Read(r.Context(), r.Header.Get("Mcp-Session-Id"))
		reply = `"result":{"tools":[{"name":"note","inputSchema":{"type":"object"}}]}`
	case "tools/call":
		n.note(r.Context(), r.Header.Get("Mcp-Session-Id"))
		reply = `"result":{"content":[{"type":"text","text":"noted"}]}`
	case "server/discover":
		reply = `"error":{"code":-32601,"message":"Method not found"}`
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, message.ID, reply)
}

func (n *notes) note(ctx context.Context, session string) {
	if n.locked {
		n.mu.Lock()
		defer n.mu.Unlock()
	}
	old, _, _ := n.store.Read(ctx, session)
	time.Sleep(time.Millisecond)
	_ = n.store.Write(ctx, session, append(old[:min(len(old), 8)], random.Text()...), 0)
}

// observed is a test that keeps its failure to itself.
type observed struct {
	testing.TB
	failure string
}

func (o *observed) Error(args ...any)                 { o.failure = fmt.Sprint(args...) }
func (o *observed) Fatalf(format string, args ...any) { o.Fatal(fmt.Sprintf(format, args...)) }
func (o *observed) Fatal(args ...any) {
	o.Error(args...)
	runtime.Goexit()
}

// failureOf returns what Run fails a test with.
func failureOf(t *testing.T, handler http.Handler, load diagtest.Load) string {
	o, done := &observed{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		diagtest.Run(o, handler, load)
	}()
	<-done
	return o.failure
}

var noting = diagtest.Load{Tool: "note", Calls: 64}

func TestHealthyHandlerPasses(t *testing.T) {
	r := diagtest.Run(t, httpmw.NewHandler(newNotes(true)), noting)
	if r.Summary.StoreOps < 4*noting.Calls || len(r.Findings) > 0 {
		t.Errorf("%d store calls, findings %v", r.Summary.StoreOps, r.Findings)
	}
	diagtest.Run(t, httpmw.NewHandler(newNotes(true)), diagtest.Load{})
	diagtest.Run(t, httpmw.NewHandler(newNotes(true)), diagtest.Load{Scenario: `{"steps":[{"tool":"note","contains":"noted"}]}`, Calls: 16})
}

func TestSilentRaceFailsWithItsWitness(t *testing.T) {
	provider := sdktrace.NewTracerProvider()
	own := noting
	own.TracerProvider = provider
	for name, failure := range map[string]string{
		"the global provider": failureOf(t, httpmw.NewHandler(newNotes(false)), noting),
		"compact spans":       failureOf(t, httpmw.NewHandler(newNotes(false), httpmw.WithCompactSpans()), noting),
		"its own provider":    failureOf(t, httpmw.NewHandler(newNotes(false, storewrap.WithTracerProvider(provider)), httpmw.WithTracerProvider(provider)), own),
	} {
		if !strings.Contains(failure, string(analyzer.LostUpdate)+" (confirmed)") || !strings.Contains(failure, "<--") {
			t.Errorf("%s: %s", name, failure)
		}
	}
}

func TestUnseenRaceDoesNotPass(t *testing.T) {
	unheard := sdktrace.NewTracerProvider()
	for name, handler := range map[string]http.Handler{
		"sampling by key":           httpmw.NewHandler(newNotes(false), httpmw.WithKeySampling(0.1)),
		"no middleware":             newNotes(false),
		"a store on another tracer": httpmw.NewHandler(newNotes(false, storewrap.WithTracerProvider(unheard))),
		"both on another tracer":    httpmw.NewHandler(newNotes(false, storewrap.WithTracerProvider(unheard)), httpmw.WithTracerProvider(unheard)),
	} {
		if failureOf(t, handler, noting) == "" {
			t.Errorf("%s: the test passed", name)
		}
	}
}

func TestWhatCannotRunFails(t *testing.T) {
	for want, failure := range map[string]string{
		"404":            failureOf(t, http.NotFoundHandler(), noting),
		"JSON object":    failureOf(t, newNotes(true), diagtest.Load{Tool: "note", Args: "[]"}),
		"leave out Tool": failureOf(t, newNotes(true), diagtest.Load{Tool: "note", Scenario: "{}"}),
	} {
		if !strings.Contains(failure, want) {
			t.Errorf("got %q, want %s", failure, want)
		}
	}
}

func TestParallelTestIsRefused(t *testing.T) {
	t.Parallel()
	if failure := failureOf(t, newNotes(true), noting); !strings.Contains(failure, "parallel") {
		t.Errorf("got %q", failure)
	}
}
