package proxy_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/internal/proxy"
)

// BenchmarkRoundTrip sets the proxy beside a plain httputil.ReverseProxy. Client and server are included.
func BenchmarkRoundTrip(b *testing.B) {
	for size, n := range map[string]int{"100B": 100, "42KB": 42_533, "10MB": 10 << 20} {
		reply := []byte(`{"id":1,"result":{"text":"` + strings.Repeat("x", n) + `"}}`)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(reply)
		}))
		b.Cleanup(server.Close)
		target, _ := url.Parse(server.URL)
		ours, err := proxy.New(proxy.Config{Target: server.URL, Tracers: sdktrace.NewTracerProvider()})
		if err != nil {
			b.Fatal(err)
		}
		reverse := httputil.NewSingleHostReverseProxy(target)
		plain := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex() // or a quick reply may be cut off
			reverse.ServeHTTP(w, r)
		})
		for name, handler := range map[string]http.Handler{"plain": plain, "mcpdiag": ours} {
			b.Run(size+"/"+name, func(b *testing.B) {
				front := httptest.NewServer(handler)
				defer front.Close()
				b.ResetTimer()
				for range b.N {
					response, err := http.Post(front.URL, "application/json", strings.NewReader(`{"id":1,"method":"tools/call"}`))
					if err != nil {
						b.Fatal(err)
					}
					if got, _ := io.Copy(io.Discard, response.Body); response.Body.Close() != nil || got != int64(len(reply)) {
						b.Fatalf("%d of %d bytes", got, len(reply))
					}
				}
			})
		}
	}
}
