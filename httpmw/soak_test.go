package httpmw_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

var soakSessions = flag.Int("soak", 5000, "distinct sessions in each soak test")

type exporterFunc func(context.Context) error

func (f exporterFunc) ExportSpans(ctx context.Context, _ []sdktrace.ReadOnlySpan) error {
	return f(ctx)
}
func (exporterFunc) Shutdown(context.Context) error { return nil }

func TestSoak(t *testing.T) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	for name, export := range map[string]func(testEnded <-chan struct{}) error{
		"exporter up":      func(<-chan struct{}) error { return nil },
		"exporter down":    func(<-chan struct{}) error { return errors.New("connection refused") },
		"exporter stalled": func(testEnded <-chan struct{}) error { <-testEnded; return nil },
	} {
		t.Run(name, func(t *testing.T) {
			ended := make(chan struct{})
			defer close(ended)
			// A short queue keeps what it holds below the margin.
			tp := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporterFunc(func(context.Context) error { return export(ended) }),
				sdktrace.WithMaxQueueSize(16), sdktrace.WithMaxExportBatchSize(16)))
			t.Cleanup(func() { _ = tp.Shutdown(context.Background()) })
			send := soakServer(t, tp)
			send(*soakSessions / 2) // in a long soak, this fills the tables of recent keys to their bound
			heap, goroutines := footprint()
			send(*soakSessions)
			heapAfter, goroutinesAfter := footprint()
			t.Logf("%d sessions: heap %d to %d bytes, goroutines %d to %d", *soakSessions, heap, heapAfter, goroutines, goroutinesAfter)
			if heapAfter > heap+128<<10 || goroutinesAfter > goroutines {
				t.Error("the footprint grew")
			}
			runtime.KeepAlive(send)
		})
	}
}

// soakServer returns a function that sends requests, each with a new session, id and method.
func soakServer(t *testing.T, tp *sdktrace.TracerProvider) func(n int) {
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	store := storewrap.Wrap(replica, storewrap.WithTracerProvider(tp), storewrap.WithMeterProvider(meters),
		storewrap.WithBufferWindow(time.Hour), storewrap.WithShadowReads())
	locks, outbox := storewrap.NewLocker(storewrap.LockLimits{Lease: time.Hour}), storewrap.NewOutbox(0)
	h := httpmw.NewHandler(httpmw.JSONErrors(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, id := r.Context(), r.Header.Get("Mcp-Session-Id")
		_, _ = io.Copy(io.Discard, r.Body)
		_ = storewrap.Update(ctx, store, locks, id, 0, func([]byte, bool) ([]byte, error) { return []byte(id), nil })
		_, _, _ = store.Read(ctx, id)
		_ = outbox.Put(ctx, id, id, []byte(`{"id":"`+id+`","result":{}}`))
		queued, _, _ := outbox.Take(ctx, id, id)
		answer(200, jsonType, string(queued))(w, r)
	})), httpmw.WithTracerProvider(tp), httpmw.WithMeterProvider(meters), quiet)
	sent := 0
	return func(n int) {
		for range n {
			sent++
			id := fmt.Sprintf("%032d", sent)
			w := httptest.NewRecorder()
			r, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, "/", strings.NewReader(`{"jsonrpc":"2.0","id":"`+id+`","method":"`+id+`"}`))
			r.Header.Set("Mcp-Session-Id", id)
			if h.ServeHTTP(w, r); !strings.Contains(w.Body.String(), "result") || !strings.Contains(w.Header().Get(diag.HeaderName), "[buf]") {
				t.Fatalf("request %d: %v %s", sent, w.Header(), w.Body)
			}
		}
	}
}

func footprint() (heap uint64, goroutines int) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pools
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc, runtime.NumGoroutine()
}
