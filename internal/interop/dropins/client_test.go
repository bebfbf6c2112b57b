package dropins

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// client speaks MCP on one session.
type client struct {
	t        *testing.T
	ctx      context.Context
	endpoint string
	header   http.Header
	ids      *atomic.Int64
}

type reply struct {
	status int
	header http.Header
	body   string
}

func connect(t *testing.T, endpoint string) client {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	c := client{t, ctx, endpoint, http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}, new(atomic.Int64)}
	r := c.post(c.request("initialize", `{"protocolVersion":"2025-06-18","capabilities":{"elicitation":{}},"clientInfo":{"name":"test","version":"1"}}`))
	if r.header.Get("Mcp-Session-Id") == "" {
		t.Fatalf("initialize: %+v", r)
	}
	c = c.with("Mcp-Session-Id", r.header.Get("Mcp-Session-Id"))
	c.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return c
}

func (c client) session() string { return c.header.Get("Mcp-Session-Id") }

func (c client) with(name, value string) client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	return c
}

func (c client) request(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, c.ids.Add(1), method, params)
}

func (c client) toolCall(tool, arguments string) string {
	return c.request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

func (c client) open(body string) (*http.Response, error) {
	r, err := http.NewRequestWithContext(c.ctx, http.MethodPost, c.endpoint, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header = c.header.Clone()
	return http.DefaultClient.Do(r)
}

// post returns a reply with no status if the exchange failed.
func (c client) post(body string) reply {
	response, err := c.open(body)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{body: err.Error()}
	}
	return reply{response.StatusCode, response.Header, string(data)}
}

func (c client) call(tool string) reply { return c.post(c.toolCall(tool, "{}")) }

// want calls a tool, and checks the text of its result.
func (c client) want(tool, text string) reply {
	c.t.Helper()
	r := c.call(tool)
	if !r.says(text) {
		c.t.Errorf("%s: want %q, got %+v", tool, text, r)
	}
	return r
}

func (r reply) says(text string) bool { return strings.Contains(r.body, `"text":"`+text+`"`) }

// calls returns the last copy of X-Mcp-Diag, which is the complete one.
func (r reply) calls() string {
	if _, comment, found := strings.Cut(r.body, ": X-Mcp-Diag: "); found {
		return strings.TrimSpace(comment)
	}
	return r.header.Get("X-Mcp-Diag")
}

// awaitQuestion reads a stream up to the server's request, and returns its id as JSON.
func awaitQuestion(t *testing.T, stream *bufio.Reader) string {
	for {
		line, err := stream.ReadString('\n')
		if err != nil {
			t.Fatalf("the server asked nothing: %v", err)
		}
		var message struct {
			ID     json.RawMessage
			Method string
		}
		if json.Unmarshal([]byte(strings.TrimPrefix(line, "data:")), &message) == nil && message.Method == "elicitation/create" {
			return string(message.ID)
		}
	}
}
