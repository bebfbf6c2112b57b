package httpmw_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

const (
	session      = "0123456789abcdef"
	call         = `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"search"}}`
	notification = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	reply        = `{"jsonrpc":"2.0","id":7,"result":{}}`
	progress     = `data: {"jsonrpc":"2.0","method":"notifications/progress"}` + "\n\n"
	replyEvent   = "data: " + reply + "\n\n"
	page         = "<!DOCTYPE html><h1>Secret stack trace</h1>"
	jsonType     = "application/json"
	sseType      = "text/event-stream"
	staleLine    = "read(id)=142B write(id)=42533B read(id)=142B[stale]"

	// patience bounds waits that end at once unless the test is about to fail.
	patience = 30 * time.Second
)

var idle, full = make([]byte, 142), make([]byte, 42533)

// replica takes every write, and goes on answering with the idle session.
var replica = storewrap.Funcs{
	ReadFunc:  func(context.Context, string) ([]byte, bool, error) { return idle, true, nil },
	WriteFunc: func(context.Context, string, []byte, time.Duration) error { return nil },
}

// saveAndReload makes the calls of staleLine.
func saveAndReload(ctx context.Context, store storewrap.Store, key string) {
	_, _, _ = store.Read(ctx, key)
	_ = store.Write(ctx, key, full, time.Hour)
	_, _, _ = store.Read(ctx, key)
}

// answer returns a handler that reads the body and replies. Header is pairs of name and value.
func answer(status int, contentType, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if contentType != "" {
			w.Header().Set("Content-Type", contentType)
		}
		setHeaders(w.Header(), header)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func setHeaders(h http.Header, pairs []string) {
	for i := 0; i < len(pairs); i += 2 {
		if h.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			h.Del(pairs[i])
		}
	}
}

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

// rig is a real server with a tracer, and a store that lags.
type rig struct {
	*testing.T
	http2  bool
	spans  *tracetest.SpanRecorder
	tp     *sdktrace.TracerProvider
	store  storewrap.Store
	server *httptest.Server
	done   chan struct{} // gets a value as each request ends
}

func newRig(t *testing.T) *rig {
	g := &rig{T: t, spans: tracetest.NewSpanRecorder()}
	g.tp = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(g.spans))
	g.store = storewrap.Wrap(replica, storewrap.WithTracerProvider(g.tp))
	return g
}

func overBothProtocols(t *testing.T, name string, test func(*rig)) {
	for _, version := range []int{1, 2} {
		t.Run(strings.TrimSpace(fmt.Sprint(name, " h", version)), func(t *testing.T) {
			g := newRig(t)
			g.http2 = version == 2
			test(g)
		})
	}
}

func (g *rig) observe(h http.Handler, opts ...httpmw.Option) http.Handler {
	return httpmw.NewHandler(h, append(opts, httpmw.WithTracerProvider(g.tp))...)
}

func (g *rig) work(r *http.Request) { saveAndReload(r.Context(), g.store, session) }

// working returns a handler that makes the calls of staleLine, and then runs h.
func (g *rig) working(h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		g.work(r)
		h(w, r)
	}
}

func (g *rig) serve(h http.Handler) *rig {
	done := make(chan struct{}, 64)
	g.done, g.server = done, httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { done <- struct{}{} }()
		h.ServeHTTP(w, r)
	}))
	g.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if g.server.EnableHTTP2 = g.http2; g.http2 {
		g.server.StartTLS()
	} else {
		g.server.Start()
	}
	g.server.Client().Timeout = patience
	g.server.Client().CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	g.server.Client().Transport.(*http.Transport).DisableCompression = true
	g.Cleanup(g.server.Close)
	return g
}

func (g *rig) run(h http.HandlerFunc, opts ...httpmw.Option) *rig {
	return g.serve(g.observe(h, opts...))
}

func (g *rig) request(body io.Reader, header ...string) *http.Request {
	r, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, g.server.URL, body)
	setHeaders(r.Header, append([]string{"Mcp-Session-Id", session}, header...))
	return r
}

// result is a response that has been read, to a request that has ended.
type result struct {
	status          int
	header, trailer http.Header
	body            string
}

func (g *rig) do(r *http.Request) result {
	g.Helper()
	resp, err := g.server.Client().Do(r)
	if err != nil {
		g.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || (resp.ProtoMajor == 2) != g.http2 {
		g.Fatal(resp.Proto, err)
	}
	g.await(g.done)
	return result{resp.StatusCode, resp.Header, resp.Trailer, string(body)}
}

func (g *rig) post(body string, header ...string) result {
	g.Helper()
	return g.do(g.request(strings.NewReader(body), header...))
}

func (g *rig) await(signal <-chan struct{}) {
	select {
	case <-signal:
	case <-time.After(patience):
		g.Error("waited in vain")
	}
}

// span returns the last request span.
func (g *rig) span() sdktrace.ReadOnlySpan {
	g.Helper()
	var last sdktrace.ReadOnlySpan
	for _, span := range g.spans.Ended() {
		if spantest.Attributes(span)["mcpdiag.op"] == "" && span.InstrumentationScope().Name == "mcpdiag" {
			last = span
		}
	}
	if last == nil {
		g.Fatal("no request span")
	}
	return last
}

// expect checks pairs of attribute and value on the request span.
func (g *rig) expect(pairs ...string) {
	g.Helper()
	all := spantest.Attributes(g.span())
	for i := 0; i < len(pairs); i += 2 {
		equal(g, pairs[i], all[pairs[i]], pairs[i+1])
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %.300v\nwant %.300v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
