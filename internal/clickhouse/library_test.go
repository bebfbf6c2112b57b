package clickhouse_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/clickhouse"
	"github.com/mcpdiag/mcpdiag/internal/clickhouse/clickhousetest"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/internal/storetest"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// The screen fetches any span with an attribute that it does not know. This
// test fails when the library gains one, since the screen would then be of no use.
func TestTheLibrarysSpansStayBehind(t *testing.T) {
	engine := clickhousetest.Start(t)
	for name, options := range map[string][]httpmw.Option{"a span for each call": nil, "compact": {httpmw.WithCompactSpans()}} {
		t.Run(name, func(t *testing.T) {
			spans := spantest.New(t)
			store := storewrap.Wrap(new(storetest.Memory), storewrap.WithTracerProvider(spans.Provider))
			handler := httpmw.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				key := "session:" + r.Header.Get("Mcp-Session-Id")
				value, _, _ := store.Read(r.Context(), key)
				_ = store.Write(r.Context(), key, append(value, 'x'), time.Hour)
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"result":{}}`)
			}), append(options, httpmw.WithTracerProvider(spans.Provider))...)
			for n := range 150 {
				r := httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"add"}}`))
				r.Header.Set("Content-Type", "application/json")
				r.Header.Set("Mcp-Session-Id", fmt.Sprintf("%032d", n%50))
				handler.ServeHTTP(httptest.NewRecorder(), r)
			}
			result := checkEqual(t, engine, clickhousetest.FromOTLP(bytes.NewReader(spans.OTLP(t))), clickhouse.Request{})
			if result.Fetched > result.Spans/2 {
				t.Errorf("fetched %d of %d spans", result.Fetched, result.Spans)
			}
		})
	}
}
