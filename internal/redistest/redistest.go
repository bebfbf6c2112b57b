// Package redistest runs real Redis servers for tests.
package redistest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

const patience = 30 * time.Second

// Server is a redis-server that runs until its test ends.
type Server struct {
	Addr string // host:port on the loopback interface
}

// Start runs redis-server with the extra arguments. Without that program it
// skips the test, or fails it when CI=true.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	program := testenv.Program(t, "redis-server")
	var err error
	// Another process may take the port between its choice and its use.
	for range 3 {
		var server *Server
		if server, err = launch(t, program, args); err == nil {
			return server
		}
	}
	t.Fatal(err)
	return nil
}

func launch(t testing.TB, program string, args []string) (*Server, error) {
	port := testenv.FreePort(t)
	cmd := exec.Command(program, append([]string{
		"--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir(),
		"--save", "", "--repl-diskless-sync-delay", "0",
	}, args...)...)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	kill := func() { _ = cmd.Process.Kill() }
	t.Cleanup(func() {
		kill()
		_ = cmd.Wait()
	})
	defer time.AfterFunc(patience, kill).Stop()

	// The log, unlike a ping, shows that this very process has the port.
	var log strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "Ready to accept connections") {
			go func() { _, _ = io.Copy(io.Discard, output) }() // a full pipe would stall the server
			return &Server{Addr: "127.0.0.1:" + port}, nil
		}
		fmt.Fprintln(&log, lines.Text())
	}
	return nil, fmt.Errorf("redis-server did not start:\n%s", &log)
}

// Client returns a new client, which is closed when the test ends.
func (s *Server) Client(t testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// StartReplica runs a replica of primary, and returns once writes reach it.
func StartReplica(t testing.TB, primary *Server) *Server {
	t.Helper()
	host, port, _ := net.SplitHostPort(primary.Addr)
	replica := Start(t, "--replicaof", host, port)
	from, to := primary.Client(t), replica.Client(t)
	testenv.Await(t, "the replica's first sync", func() bool {
		return strings.Contains(to.Info(context.Background(), "replication").Val(), "master_link_status:up")
	})
	// The primary streams writes only after the replica's first acknowledgement.
	// A message travels the same way, and leaves no key behind.
	subscription := to.Subscribe(context.Background(), "redistest")
	defer subscription.Close()
	messages := subscription.Channel()
	testenv.Await(t, "replication", func() bool {
		from.Publish(context.Background(), "redistest", "")
		return len(messages) > 0
	})
	return replica
}
