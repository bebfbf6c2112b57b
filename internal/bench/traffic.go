package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

const (
	listCall  = `{"jsonrpc":"2.0","id":%d,"method":"tools/list","params":{}}`
	listReply = `{"jsonrpc":"2.0","id":%d,"result":{"tools":[`
	tool      = `{"name":"search_orders","description":"Finds orders by customer, state and date.","inputSchema":{"type":"object","properties":{"query":{"type":"string"},"limit":{"type":"integer"}},"required":["query"]}}`
	toolCall  = `{"method":"tools/call","params":{"name":"search_orders","arguments":{"query":"unpaid orders of ACME since March","limit":20},"_meta":{"progressToken":%d}},"jsonrpc":"2.0","id":%[1]d}`
	toolReply = `{"jsonrpc":"2.0","id":%d,"result":{"content":[{"type":"text","text":"Found 2 orders:\n1. \"A-1041\", 12 March, 480.00 EUR, unpaid\n2. \"A-1077\", 2 April, 1,250.00 EUR, unpaid"}],"isError":false}}`
)

var idleBlob, fullBlob = bytes.Repeat([]byte("i"), 142), bytes.Repeat([]byte("f"), 42533)

// traffic is requests of 64 sessions, tools/list and tools/call in turn.
type traffic struct {
	exchanges []exchange
	current   *exchange
}

type exchange struct {
	request     *http.Request
	call, reply []byte
}

func newTraffic() *traffic {
	t := new(traffic)
	for id := range 64 {
		e := exchange{call: fmt.Appendf(nil, toolCall, id), reply: fmt.Appendf(nil, toolReply, id)}
		if id%2 == 0 {
			e.call = fmt.Appendf(nil, listCall, id)
			e.reply = append(fmt.Appendf(nil, listReply, id), strings.Repeat(tool+",", 205)+tool+"]}}"...)
		}
		e.request = httptest.NewRequest(http.MethodPost, "/mcp", bytes.NewReader(e.call))
		e.request.Header = http.Header{
			"Accept": {"application/json, text/event-stream"}, "Content-Type": {"application/json"}, "User-Agent": {"node"},
			"Mcp-Protocol-Version": {"2025-11-25"}, "Mcp-Session-Id": {random.Text() + "0123456789"},
		}
		t.exchanges = append(t.exchanges, e)
	}
	return t
}

// server reads the body, loads, saves and reloads the session, and replies.
func (t *traffic) server(store storewrap.Store) http.Handler {
	var body bytes.Buffer
	contentType := []string{"application/json"}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, key := r.Context(), r.Header["Mcp-Session-Id"][0]
		body.Reset()
		_, _ = body.ReadFrom(r.Body)
		_, _, _ = store.Read(ctx, key)
		_ = store.Write(ctx, key, fullBlob, time.Hour)
		_, _, _ = store.Read(ctx, key)
		w.Header()["Content-Type"] = contentType
		_, _ = w.Write(t.current.reply)
	})
}

func (t *traffic) send(h http.Handler, n int) error {
	w, body := &sink{header: http.Header{}}, new(bytes.Reader)
	closer := io.NopCloser(body)
	for i := range n {
		t.current = &t.exchanges[i%len(t.exchanges)]
		clear(w.header)
		body.Reset(t.current.call)
		w.written, t.current.request.Body = 0, closer
		if h.ServeHTTP(w, t.current.request); w.written != len(t.current.reply) {
			return errors.New("a reply was cut")
		}
	}
	return nil
}

// blobStore copies nothing. A read returns the last write once, and then the idle session.
type blobStore struct {
	storewrap.Funcs
	written []byte
}

func (s *blobStore) Read(context.Context, string) (value []byte, found bool, err error) {
	value, s.written = s.written, nil
	if value == nil {
		value = idleBlob
	}
	return value, true, nil
}

func (s *blobStore) Write(_ context.Context, _ string, value []byte, _ time.Duration) error {
	s.written = value
	return nil
}

// sink discards a response. It has the methods of net/http's HTTP/1.1 writer,
// since middleware pays for each one that it keeps.
type sink struct {
	header  http.Header
	written int
}

func (s *sink) Header() http.Header                        { return s.header }
func (s *sink) Write(p []byte) (int, error)                { s.written += len(p); return len(p), nil }
func (*sink) WriteString(string) (int, error)              { return 0, errors.ErrUnsupported }
func (*sink) WriteHeader(int)                              {}
func (*sink) Flush()                                       {}
func (*sink) FlushError() error                            { return nil }
func (*sink) CloseNotify() <-chan bool                     { return nil }
func (*sink) EnableFullDuplex() error                      { return nil }
func (*sink) SetReadDeadline(time.Time) error              { return nil }
func (*sink) SetWriteDeadline(time.Time) error             { return nil }
func (*sink) ReadFrom(io.Reader) (int64, error)            { return 0, errors.ErrUnsupported }
func (*sink) Hijack() (net.Conn, *bufio.ReadWriter, error) { return nil, nil, errors.ErrUnsupported }
