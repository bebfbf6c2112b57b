package httpmw_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// The memory of a request is used again. What a handler holds on to must not reach the next request.
func TestWhatOutlivesARequestLeavesOthersAlone(t *testing.T) {
	for _, opts := range [][]httpmw.Option{nil, {httpmw.WithCompactSpans()}, {httpmw.WithKeySampling(1)}} {
		g := newRig(t)
		var stragglers sync.WaitGroup
		h := g.observe(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/mcp" {
				g.working(answer(http.StatusOK, jsonType, reply))(w, r)
				return
			}
			stragglers.Add(1)
			go func() {
				defer stragglers.Done()
				_, _ = io.Copy(io.Discard, r.Body)
				saveAndReload(r.Context(), g.store, "another key of some length")
				trace.SpanFromContext(r.Context()).AddEvent("late")
			}()
		}), opts...)
		for range 300 {
			h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/other", strings.NewReader(notification)))
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(call))
			r.Header.Set("Mcp-Session-Id", session)
			h.ServeHTTP(w, r)
			equal(t, "header", w.Header().Get("X-Mcp-Diag"), staleLine)
		}
		stragglers.Wait()
		answered := 0
		for _, span := range g.spans.Ended() {
			if all := spantest.Attributes(span); all["mcp.method.name"] == "tools/call" && all["mcpdiag.outcome"] == "ok" {
				answered++
			}
		}
		equal(t, "answered calls", answered, 300)
	}
	httpmw.NewHandler(nil) // calls with no request follow the last handler's sample
}

// With no tracer the calls are not timed, and their order must still tell an overlap from a stale read.
func TestUntimedCallsKeepTheirOrder(t *testing.T) {
	var store storewrap.Store
	reads := 0
	store = storewrap.Wrap(storewrap.Funcs{
		WriteFunc: replica.WriteFunc,
		ReadFunc: func(ctx context.Context, key string) ([]byte, bool, error) {
			if reads++; reads == 2 {
				_ = store.Write(ctx, key, full, time.Hour)
			}
			return idle, true, nil
		},
	})
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", nil)
	r.Header.Set("Mcp-Session-Id", session)
	httpmw.NewHandler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for range 3 {
			_, _, _ = store.Read(r.Context(), session)
		}
	})).ServeHTTP(w, r)
	equal(t, "header", w.Header().Get("X-Mcp-Diag"), "read(id)=142B write(id)=42533B read(id)=142B[overlap] read(id)=142B[stale]")
}
