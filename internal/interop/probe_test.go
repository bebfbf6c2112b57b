package interop_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/internal/demo"
	"github.com/mcpdiag/mcpdiag/internal/interop/realtest"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/probe/scenario"
	"github.com/mcpdiag/mcpdiag/internal/probetest"
	"github.com/mcpdiag/mcpdiag/internal/random"
)

func goSDK(opts mcp.StreamableHTTPOptions) http.Handler {
	s := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	schema := map[string]any{"type": "object", "properties": map[string]any{"region": map[string]any{"type": "string", "x-mcp-header": "Region"}}}
	s.AddTool(&mcp.Tool{Name: "echo", InputSchema: schema}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Session not found"}}}, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &opts)
}

func mcpGo(opts ...server.StreamableHTTPOption) http.Handler {
	s := server.NewMCPServer("test", "1")
	s.AddTool(mcpgo.NewTool("echo"), func(context.Context, mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
		return mcpgo.NewToolResultText("ok"), nil
	})
	return server.NewStreamableHTTPServer(s, opts...)
}

func three(instance func() http.Handler) http.Handler {
	return demo.RoundRobin(instance(), instance(), instance())
}

// withoutSessionID is a gateway that drops the session id of each request.
func withoutSessionID(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Mcp-Session-Id")
		next.ServeHTTP(w, r)
	})
}

func TestProbeOnGoSDKs(t *testing.T) {
	stateful := func() http.Handler { return goSDK(mcp.StreamableHTTPOptions{}) }
	stateless := func() http.Handler { return goSDK(mcp.StreamableHTTPOptions{Stateless: true}) }
	mcpGoStateful := func() http.Handler { return mcpGo(server.WithStateful(true)) }
	const refused = "no-session-affinity session-not-found"
	for name, c := range map[string]struct {
		server http.Handler
		want   string
	}{
		"go-sdk":                  {stateful(), ""},
		"go-sdk JSON":             {goSDK(mcp.StreamableHTTPOptions{JSONResponse: true}), ""},
		"go-sdk event store":      {goSDK(mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}), ""},
		"go-sdk stateless pool":   {three(stateless), ""},
		"go-sdk pool":             {three(stateful), refused},
		"go-sdk, header stripped": {withoutSessionID(stateful()), "session-header-stripped"},
		"mcp-go":                  {mcpGo(), ""},
		"mcp-go stateful":         {mcpGoStateful(), ""},
		"mcp-go stateless":        {mcpGo(server.WithStateLess(true)), ""},
		"mcp-go pool":             {three(mcpGoStateful), refused},
		"mcp-go, header stripped": {withoutSessionID(mcpGoStateful()), "session-header-stripped"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := probetest.Start(t, c.server)
			for _, config := range []probe.Config{{URL: url}, {URL: url, Tool: "echo", Args: []byte(`{"region":"zürich"}`)}} {
				if _, report := probetest.Run(t, config); probetest.Spell(report) != c.want || report.Overall.Unknown > 0 {
					t.Errorf("tool %q: found %q, want %q; %v", config.Tool, probetest.Spell(report), c.want, report.Notices)
				}
			}
		})
	}
}

func TestProbeInEveryRevision(t *testing.T) {
	url := probetest.Start(t, goSDK(mcp.StreamableHTTPOptions{Stateless: true}))
	for _, revision := range probe.Revisions {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			_, report := probetest.Run(t, probe.Config{URL: url, Revision: revision, Concurrency: []int{2}})
			if probetest.Spell(report) != "" || !slices.ContainsFunc(report.Notices, func(n string) bool { return strings.HasPrefix(n, "the probe used MCP revision "+revision) }) {
				t.Errorf("found %q; %v", probetest.Spell(report), report.Notices)
			}
		})
	}
}

// behindNginx serves some instances behind nginx's default round robin, which balances a kept connection too.
func behindNginx(t *testing.T, instances ...http.Handler) string {
	var endpoints []string
	for _, h := range instances {
		endpoints = append(endpoints, probetest.Start(t, h))
	}
	return realtest.NginxPool(t, endpoints, "proxy_set_header Host localhost;")
}

// goSDKShop keeps its carts in its own memory.
func goSDKShop(stateless bool) http.Handler {
	type cart struct {
		ID string `json:"id,omitempty"`
	}
	var carts sync.Map
	s := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "create"}, func(context.Context, *mcp.CallToolRequest, cart) (*mcp.CallToolResult, cart, error) {
		c := cart{random.Text()}
		carts.Store(c, true)
		return nil, c, nil
	})
	mcp.AddTool(s, &mcp.Tool{Name: "get"}, func(_ context.Context, _ *mcp.CallToolRequest, c cart) (*mcp.CallToolResult, cart, error) {
		if _, found := carts.Load(c); !found {
			return nil, c, errors.New("no such cart")
		}
		return nil, c, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, &mcp.StreamableHTTPOptions{Stateless: stateless})
}

func TestProbeBehindNginx(t *testing.T) {
	carts, err := scenario.Parse([]byte(`{"steps": [
		{"tool": "create", "save": {"cart": "/structuredContent/id"}},
		{"tool": "get", "args": {"id": "${cart}"}, "contains": "${cart}"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		instances int
		stateless bool
		scenario  *scenario.Scenario
		want      string
	}{
		"one instance":       {1, false, carts, ""},
		"sessions in a pool": {3, false, nil, "no-session-affinity session-not-found"},
		"handles in a pool":  {2, true, carts, "no-session-affinity tool-error"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var instances []http.Handler
			for range c.instances {
				instances = append(instances, goSDKShop(c.stateless))
			}
			_, report := probetest.Run(t, probe.Config{URL: behindNginx(t, instances...), Scenario: c.scenario})
			if probetest.Spell(report) != c.want {
				t.Errorf("found %q, want %q; %v", probetest.Spell(report), c.want, report.Notices)
			}
		})
	}
}
