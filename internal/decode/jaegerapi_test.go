package decode_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
)

// cappedJaeger answers with at most limit of the traces that have a span in the window.
func cappedJaeger(t *testing.T, s spans, limit int) string {
	traces := byTrace(s)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, to := must(strconv.ParseInt(r.FormValue("start"), 10, 64)), must(strconv.ParseInt(r.FormValue("end"), 10, 64))
		within := func(span tracetest.SpanStub) bool {
			return from <= span.StartTime.UnixMicro() && span.StartTime.UnixMicro() <= to
		}
		var found []spans
		for _, members := range traces {
			if len(found) < limit && r.URL.Path == "/base/api/traces" && r.FormValue("service") == "mcp" && slices.ContainsFunc(members, within) {
				found = append(found, members)
			}
		}
		_, _ = w.Write(jaeger(slices.Concat(found...)))
	}))
	t.Cleanup(server.Close)
	return server.URL + "/base"
}

func readJaeger(url, service string, s spans) (*decode.Reader, error) {
	var r decode.Reader
	return &r, r.ReadJaeger(context.Background(), url, service, s[0].StartTime.Add(-time.Hour), s[0].StartTime.Add(time.Hour))
}

func TestJaegerCoversTheWindow(t *testing.T) {
	s := incident("replica-stall")[:150]
	for _, limit := range []int{4, 20, 1000} {
		r, err := readJaeger(cappedJaeger(t, s, limit), "mcp", s)
		if err != nil || r.Damage != nil {
			t.Fatalf("limit %d: %v, damage %v", limit, err, r.Damage)
		}
		wantDigest(t, analyzer.Analyze(r.History()), digest(analyze(t, otlpLine(s))))
	}
}

func TestJaegerSaysWhatItMissed(t *testing.T) {
	s := incident("pool-fastmcp")[:10]
	if r, err := readJaeger(cappedJaeger(t, s, 5), "other", s); err != nil || !told(r, "no traces") {
		t.Errorf("an unknown service: %v, notices %q", err, r.Notices)
	}
	for i := range s {
		s[i].StartTime = s[0].StartTime
	}
	r, err := readJaeger(cappedJaeger(t, s, 5), "mcp", s)
	if err != nil || !strings.Contains(fmt.Sprint(r.Damage), "part of the window") || r.History().Spans == 0 {
		t.Errorf("a crowded microsecond: %v, damage %v", err, r.Damage)
	}
}

func TestJaegerErrors(t *testing.T) {
	s := threeCalls()
	for want, handler := range map[string]http.HandlerFunc{
		"HTTP 404":             http.NotFound,
		"not from Jaeger":      func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>", canary) },
		"jaeger at 127.0.0.1:": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		server := httptest.NewServer(handler)
		_, err := readJaeger(strings.Replace(server.URL, "//", "//"+canary+":"+canary+"@", 1), "mcp", s)
		if server.Close(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), canary) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := readJaeger("no URL", "mcp", s); err == nil {
		t.Error("a bad URL was taken")
	}
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func TestRealJaeger(t *testing.T) {
	if _, err := exec.LookPath("jaeger-all-in-one"); err != nil {
		t.Skip("jaeger-all-in-one is not installed")
	}
	query, receiver := freeAddress(), freeAddress()
	cmd := exec.Command("jaeger-all-in-one", "--query.http-server.host-port", query, "--collector.otlp.http.host-port", receiver, "--collector.queue-size", "100000")
	for _, name := range []string{"admin.http", "query.grpc-server", "collector.otlp.grpc", "collector.grpc-server", "collector.http-server"} {
		cmd.Args = append(cmd.Args, "--"+name+".host-port", freeAddress())
	}
	cmd.Env = []string{"OTEL_TRACES_SAMPLER=always_off", "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + receiver}
	must(0, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})

	// More traces than one query asks for.
	var s spans
	for _, name := range []string{"replica-lag", "parallel-calls", "healthy", "redis-out-of-memory", "replica-stall"} {
		s = append(s, incident(name)...)
	}
	for i := range s {
		s[i].Resource = resource.NewSchemaless(attribute.String("service.name", "mcp"))
	}
	body, want := protobuf(s), analyze(t, otlpLine(s))
	redistest.Await(t, "Jaeger to take the spans", func() bool {
		response, err := http.Post("http://"+receiver+"/v1/traces", "application/x-protobuf", bytes.NewReader(body))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	var got *analyzer.Report
	redistest.Await(t, "all the spans to come back", func() bool {
		r, err := readJaeger("http://"+query, "mcp", s)
		got = analyzer.Analyze(r.History())
		return err == nil && r.Damage == nil && got.Summary.Requests == want.Summary.Requests && got.Summary.StoreOps == want.Summary.StoreOps
	})
	wantDigest(t, got, digest(want))
}
