package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

func TestHeadersShowAndSpansAreFlushedOnExit(t *testing.T) {
	var names []string
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var data tracepb.TracesData
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, &data); err != nil {
			t.Error(err)
			return
		}
		for _, span := range data.ResourceSpans[0].ScopeSpans[0].Spans {
			names = append(names, span.Name)
		}
	}))
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000") // so only the flush exports
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, interrupt := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- run(ctx, listener) }()

	session := ""
	for _, step := range []struct{ body, header string }{
		{`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`, "write(id)=2B"},
		{`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`, "read(id)=2B"},
	} {
		r, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, "http://"+listener.Addr().String()+"/mcp", strings.NewReader(step.body))
		r.Header.Set("Mcp-Session-Id", session)
		resp, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if session = resp.Header.Get("Mcp-Session-Id"); resp.StatusCode != http.StatusOK || resp.Header.Get("X-Mcp-Diag") != step.header {
			t.Errorf("%s: %s %v", step.body, resp.Status, resp.Header)
		}
	}
	interrupt()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
	collector.Close()
	if want := []string{"store write", "initialize", "store read", "tools/list"}; !slices.Equal(names, want) {
		t.Errorf("exported %q", names)
	}
}
