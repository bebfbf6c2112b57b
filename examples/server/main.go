// Server is a minimal MCP server with a wrapped session store and handler. It
// sends its spans to "mcpdiag collect" on localhost:4318, or to where
// OTEL_EXPORTER_OTLP_ENDPOINT says, and flushes them on Ctrl-C.
//
//	go run ./cmd/mcpdiag collect
//	go run ./examples/server
//	curl -i localhost:8080/mcp -d '{"jsonrpc":"2.0","id":1,"method":"initialize"}'
//	curl -i localhost:8080/mcp -d '{"jsonrpc":"2.0","id":2,"method":"tools/list"}' -H 'Mcp-Session-Id: ID'
package main

import (
	"cmp"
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

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/httpmw"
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
	var opts []otlptracehttp.Option
	if cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")) == "" {
		opts = append(opts, otlptracehttp.WithInsecure()) // the default is localhost:4318 over TLS
	}
	exporter, err := otlptracehttp.New(ctx, opts...)
	if err != nil {
		return err
	}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	otel.SetTracerProvider(tracers)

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
	return errors.Join(err, server.Shutdown(ctx), tracers.Shutdown(ctx))
}
