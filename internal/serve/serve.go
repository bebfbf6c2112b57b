// Package serve runs the HTTP servers of collect, proxy and demo.
package serve

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"
)

// Grace is how long requests in progress get once a server is told to stop.
const Grace = 2 * time.Second

// Server is a running server.
type Server struct {
	// URL has the address that was bound, and no path.
	URL string

	server *http.Server
	cancel context.CancelFunc
	done   chan struct{}
}

// Listen binds addr. A bare port means loopback.
func Listen(addr string) (net.Listener, error) {
	if !strings.Contains(addr, ":") {
		addr = ":" + addr
	}
	if strings.HasPrefix(addr, ":") {
		addr = "127.0.0.1" + addr
	}
	return net.Listen("tcp", addr)
}

// Start listens on addr. A bare port means loopback, where only requests that
// name a local host are served: others come from a web page, by DNS rebinding.
func Start(addr string, handler http.Handler) (*Server, error) {
	listener, err := Listen(addr)
	if err != nil {
		return nil, err
	}
	bound, ok := listener.Addr().(*net.TCPAddr)
	if ok && bound.IP.IsLoopback() {
		handler = localOnly(handler)
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{URL: "http://" + listener.Addr().String(), cancel: cancel, done: make(chan struct{})}
	s.server = &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() {
		defer close(s.done)
		_ = s.server.Serve(listener) // it returns only when stopped
	}()
	return s, nil
}

func localOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = strings.Trim(r.Host, "[]")
		}
		if !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
			http.Error(w, "mcpdiag listens on loopback and serves only a Host of localhost or a loopback address", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Stop lets requests finish, then cancels those that go on, such as streams,
// and at last closes their connections.
func (s *Server) Stop() {
	defer time.AfterFunc(Grace/2, s.cancel).Stop()
	ctx, cancel := context.WithTimeout(context.Background(), Grace)
	defer cancel()
	_ = s.server.Shutdown(ctx) // Close deals with whatever is left
	_ = s.server.Close()
	s.cancel()
	<-s.done
}
