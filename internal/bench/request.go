package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// requestsPerRound is enough for every variant to pay for several collections.
const requestsPerRound = 50_000

// requestGroup measures what instrumentation adds to a request with three
// store calls, on one CPU and with a server's live heap. Garbage collection
// and export are included, and the network is not.
func requestGroup(rounds int) ([]row, error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	liveHeap := make([]byte, 32<<20)
	defer runtime.KeepAlive(liveHeap)

	load := newTraffic()
	untraced := func(h http.Handler) func() error { return func() error { return load.send(h, requestsPerRound) } }
	peer := func(tp trace.TracerProvider) http.Handler {
		return otelhttp.NewHandler(load.server(tracedStore{&blobStore{}, tp.Tracer("app")}), "mcp", otelhttp.WithTracerProvider(tp))
	}
	ours := func(opts ...httpmw.Option) func(trace.TracerProvider) http.Handler {
		return func(tp trace.TracerProvider) http.Handler {
			store := storewrap.Wrap(&blobStore{}, storewrap.WithTracerProvider(tp))
			return httpmw.NewHandler(load.server(store), append(opts, httpmw.WithTracerProvider(tp))...)
		}
	}
	cost, err := measure(rounds,
		variant{"bare", untraced(load.server(&blobStore{}))},
		variant{"header", untraced(httpmw.NewHandler(load.server(storewrap.Wrap(&blobStore{}))))},
		variant{"logged", untraced(httpmw.NewHandler(load.server(storewrap.Wrap(&blobStore{})), httpmw.WithLogger(slog.Default())))},
		variant{"peer", traced(load, peer, 4, false)},
		variant{"spans", traced(load, ours(), 4, false)},
		variant{"peer-otlp", traced(load, peer, 4, true)},
		variant{"spans-otlp", traced(load, ours(), 4, true)},
		variant{"compact-otlp", traced(load, ours(httpmw.WithCompactSpans()), 1, true)},
	)
	if err != nil {
		return nil, err
	}
	added := func(name string) float64 { return (cost[name] - cost["bare"]).Seconds() * 1e6 / requestsPerRound }
	const anchor = "otelhttp and a span per call"
	return []row{
		{"Request, header only", anchor, "µs", added("header"), added("peer"), 4},
		{"Request, header, JSON-RPC sniffed for the log", anchor, "µs", added("logged"), added("peer"), 4},
		{"Request, a span per call", anchor, "µs", added("spans"), added("peer"), 1},
		{"Request, a span per call, OTLP encoded", anchor, "µs", added("spans-otlp"), added("peer-otlp"), 1},
		{"Request, compact, OTLP encoded", anchor, "µs", added("compact-otlp"), added("peer-otlp"), 2},
	}, nil
}

// traced returns a round that samples every request, and checks that each
// one's spans reached the exporter.
func traced(load *traffic, build func(trace.TracerProvider) http.Handler, spansEach int, encode bool) func() error {
	return func() error {
		ctx, exporter := context.Background(), new(countingExporter)
		if encode {
			exporter.next = otlptrace.NewUnstarted(encoder{})
		}
		tp := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter, sdktrace.WithBlocking()))
		if err := errors.Join(load.send(build(tp), requestsPerRound), tp.Shutdown(ctx)); err != nil {
			return err
		}
		want := spansEach * requestsPerRound
		if exporter.spans != want {
			return fmt.Errorf("exported %d spans of %d", exporter.spans, want)
		}
		return nil
	}
}

type countingExporter struct {
	spans int
	next  sdktrace.SpanExporter
}

func (e *countingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.spans += len(spans)
	if e.next == nil {
		return nil
	}
	return e.next.ExportSpans(ctx, spans)
}

func (*countingExporter) Shutdown(context.Context) error { return nil }

// encoder is an OTLP client that stops short of the network.
type encoder struct{}

func (encoder) Start(context.Context) error { return nil }
func (encoder) Stop(context.Context) error  { return nil }
func (encoder) UploadTraces(_ context.Context, spans []*tracepb.ResourceSpans) error {
	_, err := proto.Marshal(&tracepb.TracesData{ResourceSpans: spans})
	return err
}

// tracedStore is what one would write by hand. It takes no fingerprint.
type tracedStore struct {
	storewrap.Store
	tracer trace.Tracer
}

func (s tracedStore) Read(ctx context.Context, key string) ([]byte, bool, error) {
	ctx, span := s.tracer.Start(ctx, "GET", trace.WithSpanKind(trace.SpanKindClient))
	value, found, err := s.Store.Read(ctx, key)
	end(span, "GET", key, value)
	return value, found, err
}

func (s tracedStore) Write(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	ctx, span := s.tracer.Start(ctx, "SET", trace.WithSpanKind(trace.SpanKindClient))
	defer end(span, "SET", key, value)
	return s.Store.Write(ctx, key, value, ttl)
}

func end(span trace.Span, op, key string, value []byte) {
	span.SetAttributes(attribute.String("db.system.name", "redis"), attribute.String("db.operation.name", op),
		attribute.String("store.key", key), attribute.Int("store.size", len(value)))
	span.End()
}
