//go:build go1.25

package collect_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/collect"
)

// pipes is a listener without a network, so that a test's clock can run ahead.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }

func TestSlowPeersAreLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, server := make(pipes), &http.Server{Handler: collect.NewHandler(io.Discard, func(error) {})}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		send := func(path, body string) net.Conn {
			client, peer := net.Pipe()
			listener <- peer
			fmt.Fprintf(client, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: %s\r\nContent-Length: 2\r\n\r\n%s", path, jsonType, body)
			return client
		}
		status := func(conn net.Conn) int {
			defer conn.Close()
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if err != nil {
				return 0
			}
			defer response.Body.Close()
			return response.StatusCode
		}
		deaf, astray := send(collect.Path, "{}"), send("/v1/logs", "{")
		var stalled []net.Conn
		for range 10 {
			stalled = append(stalled, send(collect.Path, "{"))
		}
		for _, conn := range stalled {
			if got := status(conn); got != http.StatusServiceUnavailable {
				t.Errorf("a stalled upload got %d", got)
			}
		}
		if got := status(astray); got != http.StatusNotFound {
			t.Errorf("a stalled upload to another path got %d", got)
		}
		if got := status(send(collect.Path, "{}")); got != http.StatusOK {
			t.Errorf("the next upload got %d", got)
		}
		if time.Sleep(time.Minute); status(deaf) != 0 {
			t.Error("a peer that does not read was waited for")
		}
	})
}
