package streams_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/internal/interop/realtest"
	"github.com/mcpdiag/mcpdiag/internal/probetest"
)

// setup starts a server, and returns its endpoint.
type setup func(*testing.T) string

// work is what each server's slow tool does. It takes 1.6 s.
func work(report func(step int)) {
	for step := range 8 {
		report(step + 1)
		time.Sleep(200 * time.Millisecond)
	}
}

// goSDK is a server on go-sdk, with the settings that the tests get wrong.
type goSDK struct {
	server       mcp.ServerOptions
	transport    mcp.StreamableHTTPOptions
	writeTimeout time.Duration
	quiet        bool // the tool reports no progress
}

func (g goSDK) start(t *testing.T) string {
	s := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, &g.server)
	tool := &mcp.Tool{Name: "slow", InputSchema: map[string]any{"type": "object"}}
	s.AddTool(tool, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		work(func(step int) {
			if g.quiet {
				return
			}
			_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: float64(step)})
		})
		return &mcp.CallToolResult{Content: []mcp.Content{}}, nil
	})
	listener := httptest.NewUnstartedServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &g.transport))
	listener.Config.WriteTimeout = g.writeTimeout
	listener.Start()
	t.Cleanup(listener.Close)
	return listener.URL + "/mcp"
}

func mcpGo(opts ...server.StreamableHTTPOption) setup {
	return func(t *testing.T) string {
		s := server.NewMCPServer("test", "1")
		s.AddTool(mcpgo.NewTool("slow"), func(ctx context.Context, r mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
			work(func(step int) {
				_ = s.SendNotificationToClient(ctx, "notifications/progress", map[string]any{"progressToken": r.Params.Meta.ProgressToken, "progress": step})
			})
			return mcpgo.NewToolResultText("done"), nil
		})
		return probetest.Start(t, server.NewStreamableHTTPServer(s, append(opts, server.WithStateful(true))...))
	}
}

func typeScript(mode string) setup {
	return func(t *testing.T) string { return realtest.Node(t, "testdata/server.mjs", mode) }
}

func python(t *testing.T) string { return realtest.Python(t, "testdata/server.py") }

func behindNginx(server setup, directives string) setup {
	return func(t *testing.T) string { return realtest.Nginx(t, server(t), "proxy_http_version 1.1; "+directives) }
}
