package clients_test

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	markclient "github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	mark "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/interop/realtest"
	"github.com/mcpdiag/mcpdiag/internal/probetest"
	"github.com/mcpdiag/mcpdiag/internal/proxy"
	"github.com/mcpdiag/mcpdiag/internal/serve"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

var peer = &mcp.Implementation{Name: "test", Version: "1"}

// newServer returns a stateful go-sdk server. Its tool "work" answers at once and "slow" soon.
// "silent" says nothing until it is cancelled, and "chatty" reports progress for two seconds.
func newServer() http.Handler {
	s := mcp.NewServer(peer, nil)
	for name, steps := range map[string]int{"work": 0, "slow": 4, "silent": 40, "chatty": 20} {
		mcp.AddTool(s, &mcp.Tool{Name: name}, func(ctx context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			for i := 0; i < steps && ctx.Err() == nil; i++ {
				if name == "chatty" {
					_ = r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: float64(i)})
				}
				time.Sleep(100 * time.Millisecond)
			}
			return nil, nil, nil
		})
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, nil)
}

// through lets a client use the target through the proxy, and returns the proxy's report.
func through(t *testing.T, target string, client func(t *testing.T, url string)) *analyzer.Report {
	t.Helper()
	spans := spantest.New(t)
	handler, err := proxy.New(proxy.Config{Target: target, Tracers: spans.Provider})
	if err != nil {
		t.Fatal(err)
	}
	front, err := serve.Start("0", handler)
	if err != nil {
		t.Fatal(err)
	}
	defer front.Stop()
	client(t, front.URL)
	handler.Drain()
	front.Stop()
	handler.Close()
	return spans.Analyze(t)
}

// want checks the report's verdict and its findings, as [probetest.Spell] lists them.
func want(t *testing.T, report *analyzer.Report, verdict analyzer.Verdict, findings string) {
	t.Helper()
	if got := probetest.Spell(report); got != findings || report.Verdict != verdict {
		t.Errorf("%s with %q, want %s with %q: %s", report.Verdict, got, verdict, findings, report.Headline)
	}
}

// typeScript returns a client that behaves in one of the ways of client.mjs, and whose steps must end so, in any order.
func typeScript(way, steps string) func(*testing.T, string) {
	return func(t *testing.T, url string) {
		var stderr bytes.Buffer
		cmd := realtest.NodeCommand(t, "testdata/client.mjs", url, way)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if got := strings.Join(slices.Sorted(strings.FieldsSeq(string(out))), " "); err != nil || got != steps {
			t.Errorf("the client printed %q, want %q: %v\n%s", got, steps, err, &stderr)
		}
	}
}

func connectGoSDK(t *testing.T, url string) *mcp.ClientSession {
	t.Helper()
	session, err := mcp.NewClient(peer, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return session
}

func callGoSDK(t *testing.T, session *mcp.ClientSession, tool string) error {
	_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Meta: mcp.Meta{"progressToken": tool}})
	return err
}

func startMCPGo(t *testing.T, url string, options ...markclient.ClientOption) *markclient.Client {
	t.Helper()
	link, err := transport.NewStreamableHTTP(url)
	if err != nil {
		t.Fatal(err)
	}
	c := markclient.NewClient(link, options...)
	if err := c.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return c
}

func initializeMCPGo(t *testing.T, c *markclient.Client) error {
	_, err := c.Initialize(t.Context(), mark.InitializeRequest{Params: mark.InitializeParams{ClientInfo: mark.Implementation{Name: "client", Version: "1"}}})
	return err
}

func callMCPGo(t *testing.T, c *markclient.Client, tool string) error {
	_, err := c.CallTool(t.Context(), mark.CallToolRequest{Params: mark.CallToolParams{Name: tool}})
	return err
}
