// Server is a minimal MCP server with a wrapped session store and handler. It
// sends its spans to "mcpdiag collect" on localhost:4318, or to where
// OTEL_EXPORTER_OTLP_ENDPOINT says, and flushes them on Ctrl-C. With
// MCPDIAG_SAMPLE=0.1 it sends those of one session in ten.
//
//	go run ./cmd/mcpdiag collect
//	go run ./examples/server
//	curl -i localhost:8080/mcp -d '{"jsonrpc":"2.0","id":1,"method":"initialize"}'
//	curl -i localhost:8080/mcp -d '{"jsonrpc":"2.0","id":2,"method":"tools/list"}' -H 'Mcp-Session-Id: ID'
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/httpmw/otelsetup"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

func main() {
	addr := flag.String("listen", "localhost:8080", "`address` to serve on")
	flag.Parse()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("serving http://%s/mcp", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C does not wait for the flush
	if err := run(ctx, listener); err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends.
func run(ctx context.Context, listener net.Listener) error {
	// A server that has OpenTelemetry already leaves this out.
	stopTracing, err := otelsetup.Start()
	if err != nil {
		return err
	}

	// These two lines are the whole integration.
	store := storewrap.Wrap(new(memoryStore))
	handler := httpmw.NewHandler(app{store})

	mux := http.NewServeMux()
	mux.Handle("POST /mcp", handler)
	server := &http.Server{Handler: mux, ReadTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	// The server stops first, so that the last requests' spans are in the flush.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return errors.Join(err, server.Shutdown(ctx), stopTracing(ctx))
}
