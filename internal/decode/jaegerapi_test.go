package decode_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

// cappedJaeger answers with at most limit of the traces that have a span in the
// window. Like Jaeger on Cassandra, it leaves the window's bounds out.
func cappedJaeger(t *testing.T, s spans, limit int) string {
	traces := byTrace(s)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		bound := func(name string) time.Time { return must(time.Parse(time.RFC3339Nano, r.FormValue(name))) }
		from, to := bound("query.start_time_min"), bound("query.start_time_max")
		within := func(span tracetest.SpanStub) bool {
			start := span.StartTime.Truncate(time.Microsecond)
			return start.After(from) && start.Before(to)
		}
		var found []spans
		for _, members := range traces {
			if len(found) < limit && r.URL.Path == "/base/api/v3/traces" && r.FormValue("query.service_name") == "mcp" && slices.ContainsFunc(members, within) {
				found = append(found, members)
			}
		}
		if found == nil {
			http.Error(w, `{"error":{"httpCode":404,"message":"No traces found"}}`, http.StatusNotFound)
			return
		}
		fmt.Fprintf(w, `{"result":%s}`, bytes.TrimSpace(otlpLine(slices.Concat(found...))))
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

const jaegerConfig = `
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines: {traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}}
  telemetry: {metrics: {level: none}}
extensions:
  jaeger_storage: {backends: {spans: {memory: {max_traces: %d}}}}
  jaeger_query: {storage: {traces: spans}, max_clock_skew_adjust: 1h, http: {endpoint: %q}, grpc: {endpoint: %q}}
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
exporters: {jaeger_storage_exporter: {trace_storage: spans}}
`

// startJaeger runs Jaeger 2 until the test ends, and returns the addresses of its query API and its receiver.
func startJaeger(t *testing.T, maxTraces int) (query, receiver string) {
	program := testenv.Program(t, cmp.Or(os.Getenv("MCPDIAG_TEST_JAEGER"), "jaeger"))
	query, receiver = testenv.FreeAddress(t), testenv.FreeAddress(t)
	config := filepath.Join(t.TempDir(), "jaeger.yaml")
	must(0, os.WriteFile(config, fmt.Appendf(nil, jaegerConfig, maxTraces, query, testenv.FreeAddress(t), receiver), 0o600))
	cmd := exec.Command(program, "--config", config)
	cmd.Env = []string{"OTEL_TRACES_SAMPLER=always_off", "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + receiver}
	must(0, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return query, receiver
}

func TestRealJaeger(t *testing.T) {
	t.Run("more traces than one query asks for", func(t *testing.T) {
		roundTripJaeger(t, 100_000, "replica-lag", "parallel-calls", "healthy", "redis-out-of-memory", "replica-stall")
	})
	t.Run("a store smaller than the first search depth", func(t *testing.T) { roundTripJaeger(t, 600, "replica-lag") })
}

func roundTripJaeger(t *testing.T, maxTraces int, incidents ...string) {
	query, receiver := startJaeger(t, maxTraces)
	var s spans
	for _, name := range incidents {
		s = append(s, incident(name)...)
	}
	for i := range s {
		s[i].Resource = resource.NewSchemaless(attribute.String("service.name", "mcp"))
	}
	body, want := protobuf(s), analyze(t, otlpLine(s))
	testenv.Await(t, "Jaeger to take the spans", func() bool {
		response, err := http.Post("http://"+receiver+"/v1/traces", "application/x-protobuf", bytes.NewReader(body))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	r, err := readJaeger("http://"+query, "mcp", s)
	if err != nil || r.Damage != nil {
		t.Fatalf("%v, damage %v", err, r.Damage)
	}
	wantDigest(t, analyzer.Analyze(r.History()), digest(want))

	if r, err := readJaeger("http://"+query, "other", s); err != nil || !told(r, "no traces") {
		t.Errorf("an unknown service: %v, notices %q", err, r.Notices)
	}
	if _, err := readJaeger("http://"+query+"/wrong", "mcp", s); err == nil || !strings.Contains(err.Error(), "base path") {
		t.Errorf("a wrong base path: %v", err)
	}
}
