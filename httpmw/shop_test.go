package httpmw_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// shop is two instances of an MCP server on one store. Each request's header
// "Act" says how the server behaves, so that faults do not depend on timing.
type shop struct {
	t         *testing.T
	exported  *tracetest.InMemoryExporter
	provider  *sdktrace.TracerProvider
	store     storewrap.Store
	instances []http.Handler
	// traceparent is sent with each request, if it is set.
	traceparent func() string

	mu            sync.Mutex
	random        *rand.Rand
	values, older map[string][]byte
	lastID        int
	bothLoaded    sync.WaitGroup
}

type lagKey struct{}

// newShop gives each instance its options.
func newShop(t *testing.T, sampler sdktrace.Sampler, first, second []httpmw.Option) *shop {
	s := &shop{t: t, exported: tracetest.NewInMemoryExporter(), random: rand.New(rand.NewPCG(1, 2)), values: map[string][]byte{}, older: map[string][]byte{}}
	s.provider = sdktrace.NewTracerProvider(sdktrace.WithSampler(sampler), sdktrace.WithSyncer(s.exported))
	s.store = storewrap.Wrap(s, storewrap.WithTracerProvider(s.provider))
	for _, opts := range [][]httpmw.Option{first, second} {
		own := []httpmw.Option{httpmw.WithTracerProvider(s.provider), httpmw.WithSource(diag.NewSource())}
		s.instances = append(s.instances, httpmw.NewHandler(s, append(own, opts...)...))
	}
	t.Cleanup(func() { httpmw.NewHandler(s) }) // calls with no request follow the last handler's sample
	return s
}

func (s *shop) Read(ctx context.Context, key string) ([]byte, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Value(lagKey{}) != nil {
		return s.older[key], true, nil
	}
	return s.values[key], s.values[key] != nil, nil
}

func (s *shop) Write(_ context.Context, key string, value []byte, _ time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.older[key], s.values[key] = s.values[key], value
	return nil
}

func (s *shop) Delete(ctx context.Context, key string) error { return s.Write(ctx, key, nil, 0) }

func (s *shop) hex(words int) (text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range words {
		text += fmt.Sprintf("%016x", s.random.Uint64())
	}
	return text
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var m struct {
		ID     int
		Method string
	}
	_ = json.NewDecoder(r.Body).Decode(&m)
	ctx, act, key := r.Context(), r.Header.Get("Act"), "session:"+r.Header.Get("Mcp-Session-Id")
	result := "{}"
	if m.Method == "initialize" {
		id := s.hex(2)
		_ = s.store.Write(ctx, "session:"+id, []byte("new"), time.Hour)
		w.Header().Set("Mcp-Session-Id", id)
	} else if _, found, _ := s.store.Read(ctx, key); !found {
		http.Error(w, "Session not found", http.StatusNotFound)
		return
	}
	switch {
	case r.Method == http.MethodDelete:
		_ = s.store.Delete(ctx, key)
		return
	case m.ID == 0:
		w.WriteHeader(http.StatusAccepted)
		return
	case act == "queue" || act == "queue and lag":
		queued := fmt.Appendf(nil, "reply %d", m.ID)
		_ = s.store.Write(ctx, key, queued, time.Hour)
		if act == "queue and lag" {
			ctx = context.WithValue(ctx, lagKey{}, true)
		}
		if reloaded, _, _ := s.store.Read(ctx, key); !bytes.Equal(reloaded, queued) {
			w.WriteHeader(http.StatusAccepted)
			return
		}
	case act == "add" || act == "add and race":
		cart := r.Header.Get("Cart")
		items, _, _ := s.store.Read(ctx, cart)
		if act == "add and race" {
			s.bothLoaded.Done()
			s.bothLoaded.Wait()
		}
		_ = s.store.Write(ctx, cart, fmt.Appendf(bytes.Clone(items), "item %d,", m.ID), 0)
	case act == "await cancellation":
		w.Header().Set("Content-Type", sseType)
		s.send(1, r.Header.Get("Mcp-Session-Id"), `{"jsonrpc":"2.0","method":"notifications/cancelled"}`)
		return
	case act == "busy":
		answer(http.StatusServiceUnavailable, jsonType, `{"error":"busy"}`)(w, r)
		return
	case act == "crash":
		answer(http.StatusInternalServerError, jsonType, `{"error":"oops"}`)(w, r)
		return
	case act == "reject":
		result = `{"isError":true}`
	case act == "trace":
		_, span := s.provider.Tracer("host").Start(ctx, "host's work")
		span.End()
	}
	w.Header().Set("Content-Type", jsonType)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%d,"result":%s}`, m.ID, result)
}

// send posts a body, or sends a DELETE if there is none. Header is pairs of name and value.
func (s *shop) send(instance int, session, body string, header ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", io.NopCloser(strings.NewReader(body)))
	if body == "" {
		r.Method = http.MethodDelete
	}
	r.Header.Set("Mcp-Session-Id", session)
	if s.traceparent != nil {
		r.Header.Set("Traceparent", s.traceparent())
	}
	setHeaders(r.Header, header)
	s.instances[instance%len(s.instances)].ServeHTTP(w, r)
	return w
}

func (s *shop) message(method string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{"name":"shop"}}`, s.lastID, method)
}

func (s *shop) open() (session string) {
	return s.send(0, "", s.message("initialize")).Header().Get("Mcp-Session-Id")
}

func (s *shop) call(instance int, session, act string, header ...string) {
	s.send(instance, session, s.message("tools/call"), append(header, "Act", act)...)
}

// race has both instances load a cart before either saves it.
func (s *shop) race(session, cart string) {
	var done sync.WaitGroup
	s.bothLoaded.Add(2)
	for instance := range 2 {
		done.Add(1)
		go func() {
			defer done.Done()
			s.call(instance, session, "add and race", "Cart", cart)
		}()
	}
	done.Wait()
}

// visits runs a visit for each of 200 sessions, between calls that go well.
func (s *shop) visits(visit func(session, cart string)) {
	for n := range 200 {
		session, cart := s.open(), fmt.Sprint("cart:", n)
		for instance := range 4 {
			s.call(instance, session, "queue")
			s.call(instance, session, "add", "Cart", cart)
		}
		visit(session, cart)
		s.call(1, session, "add", "Cart", cart)
	}
}

func (s *shop) analyze() *analyzer.Report {
	var file bytes.Buffer
	if err := otlpfile.NewExporter(&file).ExportSpans(context.Background(), s.exported.GetSpans().Snapshots()); err != nil {
		s.t.Fatal(err)
	}
	return spantest.Analyze(s.t, file.Bytes(), analyzer.WithSkew(0))
}
