package interop_test

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	markclient "github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	mark "github.com/mark3labs/mcp-go/mcp"
	markserver "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/gosdk"
	"github.com/mcpdiag/mcpdiag/storewrap/mcpgo"
)

const (
	secretKey     = "secret-key-"
	secretValue   = "secret-value-"
	legacyVersion = "2025-11-25"
)

var (
	savers    = []string{"save0", "save1", "save2", "save3"}
	anyObject = map[string]any{"type": "object", "properties": map[string]any{}}
)

// mode is a way to run a wrapped server. With legacy, clients use the handshake.
type mode struct {
	sdk                                                  string
	stateless, json, events, comment, legacy, jsonErrors bool
}

// A tool gets its SDK's ways to report progress and to ask the user.
type tool func(ctx context.Context, progress func() error, ask func() (string, error)) (string, error)

func tools(record storewrap.Option) map[string]tool {
	var values sync.Map
	store := storewrap.Wrap(storewrap.Funcs{
		ReadFunc: func(_ context.Context, key string) ([]byte, bool, error) {
			value, _ := values.Load(key)
			b, found := value.([]byte)
			return b, found, nil
		},
		WriteFunc: func(_ context.Context, key string, value []byte, _ time.Duration) error {
			values.Store(key, value)
			return nil
		},
	}, record)
	all := map[string]tool{
		"progress": func(_ context.Context, progress func() error, _ func() (string, error)) (string, error) {
			return "done", progress()
		},
		"ask": func(_ context.Context, _ func() error, ask func() (string, error)) (string, error) { return ask() },
	}
	for _, name := range savers {
		all[name] = func(ctx context.Context, _ func() error, _ func() (string, error)) (string, error) {
			if err := store.Write(ctx, secretKey+name, []byte(secretValue+name), 0); err != nil {
				return "", err
			}
			value, _, err := store.Read(ctx, secretKey+name)
			return string(value), err
		}
	}
	return all
}

func (m mode) handler(provider trace.TracerProvider, opts ...httpmw.Option) http.Handler {
	serve, observe := m.goSDK, gosdk.NewHandler
	if m.sdk == "mcp-go" {
		serve, observe = m.mcpGo, httpmw.NewHandler
	}
	handler := serve(storewrap.WithTracerProvider(provider))
	if m.jsonErrors {
		handler = httpmw.JSONErrors(handler)
	}
	if m.comment {
		opts = append(opts, httpmw.WithSSEComment())
	}
	return observe(handler, append(opts, httpmw.WithTracerProvider(provider))...)
}

func (m mode) goSDK(record storewrap.Option) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "server"}, nil)
	server.AddReceivingMiddleware(gosdk.Link)
	for name, run := range tools(record) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: anyObject}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			text, err := run(ctx, func() error {
				return req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1})
			}, func() (string, error) {
				answer, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Go on?", RequestedSchema: anyObject})
				if err != nil {
					return "", err
				}
				return answer.Action, nil
			})
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, err
		})
	}
	opts := &mcp.StreamableHTTPOptions{Stateless: m.stateless, JSONResponse: m.json}
	if m.events {
		opts.EventStore = gosdk.WrapEventStore(mcp.NewMemoryEventStore(nil), record)
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, opts)
}

func (m mode) mcpGo(record storewrap.Option) http.Handler {
	server := markserver.NewMCPServer("server", "1", markserver.WithElicitation())
	for name, run := range tools(record) {
		server.AddTool(mark.NewTool(name), func(ctx context.Context, req mark.CallToolRequest) (*mark.CallToolResult, error) {
			text, err := run(ctx, func() error {
				return server.SendNotificationToClient(ctx, "notifications/progress", map[string]any{"progressToken": req.Params.Meta.ProgressToken, "progress": 1})
			}, func() (string, error) {
				answer, err := server.RequestElicitation(ctx, mark.ElicitationRequest{Params: mark.ElicitationParams{Message: "Go on?", RequestedSchema: anyObject}})
				if err != nil {
					return "", err
				}
				return string(answer.Action), nil
			})
			return mark.NewToolResultText(text), err
		})
	}
	var manager markserver.SessionIdManager = &markserver.InsecureStatefulSessionIdManager{}
	if m.stateless {
		manager = &markserver.StatelessGeneratingSessionIdManager{} // the default
	}
	opts := []markserver.StreamableHTTPOption{mcpgo.WithSessionIDManager(manager, record)}
	if m.events {
		opts = append(opts, markserver.WithEventStore(mcpgo.WrapEventStore(markserver.NewInMemoryEventStore(), record)))
	}
	return markserver.NewStreamableHTTPServer(server, opts...)
}

type client struct {
	call  func(tool string) (string, error)
	close func()
}

type connector func(t *testing.T, url string, legacy bool, onProgress func()) client

var clients = map[string]connector{"go-sdk": connectGoSDK, "mcp-go": connectMCPGo}

func connectGoSDK(t *testing.T, url string, legacy bool, onProgress func()) client {
	var opts mcp.ClientSessionOptions
	if legacy {
		opts.ProtocolVersion = legacyVersion
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "client"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { onProgress() },
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept"}, nil
		},
	}).Connect(context.Background(), &mcp.StreamableClientTransport{Endpoint: url}, &opts)
	if err != nil {
		t.Fatal(err)
	}
	return client{func(tool string) (string, error) {
		result, err := session.CallTool(context.Background(), &mcp.CallToolParams{Name: tool, Meta: mcp.Meta{"progressToken": tool}})
		if err != nil {
			return "", err
		}
		return result.Content[0].(*mcp.TextContent).Text, nil
	}, func() { _ = session.Close() }}
}

type accepter struct{}

func (accepter) Elicit(context.Context, mark.ElicitationRequest) (*mark.ElicitationResult, error) {
	return &mark.ElicitationResult{ElicitationResponse: mark.ElicitationResponse{Action: mark.ElicitationResponseActionAccept}}, nil
}

func connectMCPGo(t *testing.T, url string, legacy bool, onProgress func()) client {
	link, err := transport.NewStreamableHTTP(url)
	if err != nil {
		t.Fatal(err)
	}
	opts := []markclient.ClientOption{markclient.WithElicitationHandler(accepter{})}
	if legacy {
		opts = append(opts, markclient.WithProtocolVersion(legacyVersion))
	}
	c := markclient.NewClient(link, opts...)
	c.OnNotification(func(n mark.JSONRPCNotification) {
		if n.Method == "notifications/progress" {
			onProgress()
		}
	})
	if err := c.Start(context.Background()); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Initialize(context.Background(), mark.InitializeRequest{Params: mark.InitializeParams{ClientInfo: mark.Implementation{Name: "client", Version: "1"}}}); err != nil {
		t.Fatal(err)
	}
	return client{func(tool string) (string, error) {
		result, err := c.CallTool(context.Background(), mark.CallToolRequest{Params: mark.CallToolParams{Name: tool, Meta: &mark.Meta{ProgressToken: tool}}})
		if err != nil {
			return "", err
		}
		return result.Content[0].(mark.TextContent).Text, nil
	}, func() { _ = c.Close() }}
}
