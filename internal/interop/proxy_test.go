package interop_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/probetest"
	"github.com/mcpdiag/mcpdiag/internal/proxy"
	"github.com/mcpdiag/mcpdiag/internal/serve"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

func TestProxyBetweenRealPeers(t *testing.T) {
	s := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "ask"}, func(ctx context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		return nil, nil, r.Session.Ping(ctx, nil) // needs the stream to reach the client unbuffered
	})
	target := probetest.Start(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, nil))
	spans := spantest.New(t)
	handler, err := proxy.New(target, false, httpmw.WithTracerProvider(spans.Provider))
	if err != nil {
		t.Fatal(err)
	}
	front, err := serve.Start("0", handler)
	if err != nil {
		t.Fatal(err)
	}
	defer front.Stop()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(context.Background(), &mcp.StreamableClientTransport{Endpoint: front.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if result, err := session.CallTool(context.Background(), &mcp.CallToolParams{Name: "ask"}); err != nil || result.IsError {
		t.Fatal(result, err)
	}
	_ = session.Close()
	front.Stop()
	if report := spans.Analyze(t); len(report.Findings) > 0 || report.Summary.Requests < 5 {
		t.Errorf("%+v in %+v", report.Findings, report.Summary)
	}
}
