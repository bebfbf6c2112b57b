package collect_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

const protobufType, jsonType = "application/x-protobuf", "application/json"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func requests(n int) []sdktrace.ReadOnlySpan {
	stubs := make(tracetest.SpanStubs, n)
	for i := range stubs {
		stubs[i] = tracetest.SpanStub{
			Name: "ping", StartTime: time.Unix(1.8e9, 0), EndTime: time.Unix(1.8e9, 1e6),
			SpanContext: trace.SpanContext{}.WithTraceID(trace.TraceID{1}).WithSpanID(trace.SpanID{1, byte(i), byte(i >> 8)}),
			Attributes: []attribute.KeyValue{
				attribute.String("mcp.method.name", "ping"), attribute.String("mcpdiag.outcome", "ok"), attribute.Int("mcpdiag.seq", i+1),
				attribute.String("mcpdiag.instance", "0a0b0c0d"), attribute.String("mcp.session.id", "57acda875e57a32c"), attribute.Int("http.response.status_code", 200),
			},
		}
	}
	return stubs.Snapshots()
}

// disk is a file that can be full for some writes.
type disk struct {
	mu   sync.Mutex
	full int
	data []byte
}

func (d *disk) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.full--; d.full >= 0 {
		return 0, errors.New("no space left on device")
	}
	d.data = append(d.data, p...)
	return len(p), nil
}

func post(handler http.Handler, media, encoding string, body io.Reader) *httptest.ResponseRecorder {
	request, w := httptest.NewRequest(http.MethodPost, collect.Path, body), httptest.NewRecorder()
	request.Header.Set("Content-Type", media)
	request.Header.Set("Content-Encoding", encoding)
	handler.ServeHTTP(w, request)
	return w
}

func TestBodies(t *testing.T) {
	var megabyte bytes.Buffer
	packer := gzip.NewWriter(&megabyte)
	must(packer.Write(make([]byte, 1<<20)))
	must(0, packer.Close())
	const line = `{"resourceSpans":[{}]}` + "\n"
	for name, c := range map[string]struct {
		media, encoding, body string
		status                int
		stored                string
	}{
		"indented":         {jsonType + "; charset=utf-8", "", "{\"x\": 1,\n\"resource_spans\": [\r\n{}\n]}\n", 200, line},
		"empty JSON":       {jsonType, "", "{}", 200, ""},
		"empty protobuf":   {protobufType, "", "", 200, ""},
		"unknown field":    {protobufType, "", "\x10\x01", 200, ""},
		"two documents":    {jsonType, "", line + line, 400, ""},
		"not a list":       {jsonType, "", `{"resourceSpans":"CANARY"}`, 400, ""},
		"cut JSON":         {jsonType, "", `{"resourceSpans":["CANARY`, 400, ""},
		"cut protobuf":     {protobufType, "", "\x0a\x7fCANARY", 400, ""},
		"not gzip":         {jsonType, "gzip", line, 400, ""},
		"other encoding":   {jsonType, "br", line, 415, ""},
		"a web page's":     {"text/plain", "", line, 415, ""},
		"expands too much": {protobufType, "gzip", strings.Repeat(megabyte.String(), 65), 413, ""},
	} {
		var out disk
		w := post(collect.NewHandler(&out, func(error) {}), c.media, c.encoding, strings.NewReader(c.body))
		if w.Code != c.status || string(out.data) != c.stored || strings.Contains(w.Body.String(), "CANARY") {
			t.Errorf("%s: %d %q, stored %q", name, w.Code, w.Body, out.data)
		}
	}
}

type capture struct {
	otlptrace.Client
	data tracepb.TracesData
}

func (c *capture) UploadTraces(_ context.Context, batch []*tracepb.ResourceSpans) error {
	c.data.ResourceSpans = batch
	return nil
}

func BenchmarkBatch(b *testing.B) {
	var c capture
	must(0, otlptrace.NewUnstarted(&c).ExportSpans(context.Background(), requests(512)))
	for media, body := range map[string][]byte{protobufType: must(proto.Marshal(&c.data)), jsonType: must(otlpfile.Line(&c.data))} {
		b.Run(media, func(b *testing.B) {
			handler := collect.NewHandler(io.Discard, func(error) {})
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			b.ResetTimer()
			for range b.N {
				if w := post(handler, media, "", bytes.NewReader(body)); w.Code != http.StatusOK {
					b.Fatal(w.Code)
				}
			}
		})
	}
}
