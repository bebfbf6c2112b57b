package goredis_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

func TestHealthyTraceIsCleanAndKeepsSecrets(t *testing.T) {
	const password, value, requests = "secret-password", "secret-value", 8
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(t, "--requirepass", password).Addr, Password: password})
	defer client.Close()
	spans := spantest.New(t)
	client.AddHook(goredis.NewHook(storewrap.WithTracerProvider(spans.Provider)))
	handler := httpmw.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, own := r.Context(), "secret-key:"+random.Text()
		// An old value comes back, by a command that does not show it.
		client.Set(ctx, own, value+"!", 0)
		client.Set(ctx, own, value, 0)
		client.Append(ctx, own, "!")
		client.Get(ctx, own)
		// Of the requests that race for the session's key, one wins.
		client.Get(ctx, sid)
		client.SetNX(ctx, sid, own, 0)
		client.Get(ctx, sid)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"result":{}}`)
	}), httpmw.WithTracerProvider(spans.Provider))

	headers := make([]http.Header, requests)
	var group sync.WaitGroup
	for i := range headers {
		group.Add(1)
		go func() {
			defer group.Done()
			r, w := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)), httptest.NewRecorder()
			r.Header.Set("Mcp-Session-Id", sid)
			handler.ServeHTTP(w, r)
			headers[i] = w.Header()
		}()
	}
	group.Wait()

	if report := spans.Analyze(t); len(report.Findings) > 0 || report.Summary.StoreOps != requests*6+1 {
		t.Errorf("%d calls, and the findings %+v", report.Summary.StoreOps, report.Findings)
	}
	shown := fmt.Sprintln(headers)
	for _, s := range spans.Spans() {
		shown += fmt.Sprintln(s.Name(), s.Status(), s.Events())
		for _, kv := range s.Attributes() {
			shown += fmt.Sprintln(kv.Value.AsInterface())
		}
	}
	if strings.Contains(shown, "secret") || strings.Contains(shown, sid) {
		t.Errorf("a secret is in a span or header:\n%s", shown)
	}
}
