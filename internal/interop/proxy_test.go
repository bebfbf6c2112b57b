package interop_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/probetest"
	"github.com/mcpdiag/mcpdiag/internal/proxy"
	"github.com/mcpdiag/mcpdiag/internal/serve"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

var peer = &mcp.Implementation{Name: "test", Version: "1"}

// runningProxy is a proxy that lasts until its report is taken.
type runningProxy struct {
	*serve.Server
	proxy *proxy.Proxy
	spans *spantest.Recorder
}

func startProxy(t *testing.T, config proxy.Config) *runningProxy {
	spans := spantest.New(t)
	config.Tracers = spans.Provider
	handler, err := proxy.New(config)
	if err != nil {
		t.Fatal(err)
	}
	front, err := serve.Start("0", handler)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(front.Stop)
	return &runningProxy{front, handler, spans}
}

func (p *runningProxy) report(t *testing.T) *analyzer.Report {
	p.proxy.Drain()
	p.Stop()
	p.proxy.Close()
	return p.spans.Analyze(t)
}

func (p *runningProxy) connect(t *testing.T, options *mcp.ClientOptions) *mcp.ClientSession {
	session, err := mcp.NewClient(peer, options).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: p.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

// serveTools returns the handler of a server with these tools.
func serveTools(options *mcp.StreamableHTTPOptions, tools map[string]func(context.Context, *mcp.CallToolRequest) error) http.Handler {
	s := mcp.NewServer(peer, nil)
	for name, run := range tools {
		mcp.AddTool(s, &mcp.Tool{Name: name}, func(ctx context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			return nil, nil, run(ctx, r)
		})
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s }, options)
}

type toolSet = map[string]func(context.Context, *mcp.CallToolRequest) error

func useTool(ctx context.Context, t *testing.T, session *mcp.ClientSession, name string) {
	if result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name}); err != nil || result.IsError {
		t.Errorf("%s: %+v, %v", name, result, err)
	}
}

func TestProxyBetweenRealPeers(t *testing.T) {
	target := probetest.Start(t, serveTools(&mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}, toolSet{
		"ask": func(ctx context.Context, r *mcp.CallToolRequest) error {
			return r.Session.Ping(ctx, nil) // needs the stream to reach the client unbuffered
		},
		"poll": func(_ context.Context, r *mcp.CallToolRequest) error {
			r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
			return nil
		},
	}))
	front := startProxy(t, proxy.Config{Target: target})
	session := front.connect(t, nil)
	useTool(t.Context(), t, session, "ask")
	useTool(t.Context(), t, session, "poll")
	_ = session.Close()
	if report := front.report(t); len(report.Findings) > 0 || report.Summary.Requests < 7 {
		t.Errorf("%+v in %+v", report.Findings, report.Summary)
	}
	if spans := string(front.spans.OTLP(t)); strings.Contains(spans, "resumable") || strings.Contains(spans, "no-response") {
		t.Errorf("the resumed call has no outcome: %s", spans)
	}
}

// With JSON replies the server's requests travel on the GET stream, and otherwise on the call's own.
func TestSerializeBetweenRealPeers(t *testing.T) {
	for name, jsonReplies := range map[string]bool{"streams": false, "JSON": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var working atomic.Int32
			began, cancelled := make(chan struct{}), make(chan struct{})
			target := probetest.Start(t, serveTools(&mcp.StreamableHTTPOptions{JSONResponse: jsonReplies}, toolSet{
				"work": func(context.Context, *mcp.CallToolRequest) error {
					if working.Add(1) > 1 {
						t.Error("two calls ran at once")
					}
					time.Sleep(time.Millisecond)
					working.Add(-1)
					return nil
				},
				"elicit": func(ctx context.Context, r *mcp.CallToolRequest) error {
					_, err := r.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Sure?"})
					return err
				},
				"sample": func(ctx context.Context, r *mcp.CallToolRequest) error {
					_, err := r.Session.CreateMessage(ctx, &mcp.CreateMessageParams{MaxTokens: 1}) //nolint:staticcheck // older clients still sample
					return err
				},
				"hang": func(ctx context.Context, _ *mcp.CallToolRequest) error {
					close(began)
					<-ctx.Done()
					close(cancelled)
					return ctx.Err()
				},
			}))
			// With this wait, only the proxy's rules can prevent a deadlock.
			front := startProxy(t, proxy.Config{Target: target, Serialize: true, MaxWait: time.Hour})
			var session *mcp.ClientSession
			session = front.connect(t, &mcp.ClientOptions{
				ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					useTool(t.Context(), t, session, "work") // the client needs a call of its own before it can answer
					return &mcp.ElicitResult{Action: "decline"}, nil
				},
				CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) { //nolint:staticcheck // as above
					return &mcp.CreateMessageResult{Content: &mcp.TextContent{Text: "yes"}}, nil //nolint:staticcheck // as above
				},
			})
			var wg sync.WaitGroup
			for _, tool := range strings.Fields("work elicit work sample work work elicit work sample work") {
				wg.Go(func() { useTool(t.Context(), t, session, tool) })
			}
			wg.Wait()

			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-began; cancel() }()
			if _, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "hang"}); err == nil {
				t.Error("the cancelled call succeeded")
			}
			<-cancelled
			useTool(t.Context(), t, session, "work")
			_ = session.Close()
			if report := front.report(t); len(report.Findings) > 0 {
				t.Errorf("%+v", report.Findings)
			}
		})
	}
}

func TestProxyBlamesTheServerForARealClientsTimeout(t *testing.T) {
	cancelled := make(chan struct{})
	target := probetest.Start(t, serveTools(nil, toolSet{"hang": func(ctx context.Context, _ *mcp.CallToolRequest) error {
		<-ctx.Done()
		close(cancelled)
		return ctx.Err()
	}}))
	front := startProxy(t, proxy.Config{Target: target})
	session := front.connect(t, nil)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "hang"}); err == nil {
		t.Error("the call succeeded")
	}
	<-cancelled
	_ = session.Close()
	if report := front.report(t); probetest.Spell(report) != "error-response" {
		t.Errorf("%+v", report.Findings)
	}
}
