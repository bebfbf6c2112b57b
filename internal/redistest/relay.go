package redistest

import (
	"io"
	"net"
	"testing"
)

// Relay returns an address that leads to server over a link that the test
// controls. Each connection calls pass, which copies the server's output to the
// client until it ends. What the client sends goes straight through.
func Relay(t testing.TB, server *Server, pass func(client io.Writer, server io.Reader)) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(client, server.Addr, pass)
		}
	}()
	return &Server{Addr: listener.Addr().String()}
}

func forward(client net.Conn, to string, pass func(io.Writer, io.Reader)) {
	defer client.Close()
	server, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	pass(client, server)
}
