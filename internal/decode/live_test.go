package decode_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// laggingStore holds one value, and serves the one before it while it lags.
type laggingStore struct {
	storewrap.Store
	value, before []byte
	lags          bool
}

func (s *laggingStore) Read(context.Context, string) ([]byte, bool, error) {
	if s.lags {
		return s.before, true, nil
	}
	return s.value, true, nil
}

func (s *laggingStore) Write(_ context.Context, _ string, value []byte, _ time.Duration) error {
	s.before, s.value = s.value, value
	return nil
}

// paths are the requests of the live tests, of which two lose their reply.
var paths = []string{"/ok", "/stale", "/ok", "/stream", "/stream/stale", "/ok"}

const listTools = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`

// queueingServer passes each reply through its session. It takes one request at a time.
func queueingServer(recorder *spantest.Recorder, opts ...httpmw.Option) http.Handler {
	raw := &laggingStore{value: []byte("idle")}
	store, requests := storewrap.Wrap(raw, storewrap.WithTracerProvider(recorder.Provider)), 0
	return httpmw.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, stream := r.Context(), strings.HasPrefix(r.URL.Path, "/stream")
		_, _ = io.Copy(io.Discard, r.Body)
		if w.Header().Set("Content-Type", "application/json"); stream {
			w.Header().Set("Content-Type", "text/event-stream")
			_ = http.NewResponseController(w).Flush()
		}
		requests++
		_, _, _ = store.Read(ctx, canary)
		_ = store.Write(ctx, canary, []byte(reply(1, 9000+requests)), 0)
		raw.lags = strings.HasSuffix(r.URL.Path, "/stale")
		queued, _, _ := store.Read(ctx, canary)
		raw.lags = false
		_ = store.Write(ctx, canary, fmt.Append(nil, "idle", requests), 0)
		switch answered := queued[0] == '{'; {
		case answered && stream:
			fmt.Fprintf(w, "event: message\ndata: %s\n\n", queued)
		case answered:
			_, _ = w.Write(queued)
		case !stream:
			w.WriteHeader(http.StatusAccepted)
		}
	}), append(opts, httpmw.WithTracerProvider(recorder.Provider))...)
}

// serveAll returns the spans of all the paths.
func serveAll(t *testing.T, opts ...httpmw.Option) *spantest.Recorder {
	recorder := spantest.New(t)
	handler := queueingServer(recorder, opts...)
	for _, path := range paths {
		request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(listTools))
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Mcp-Session-Id", canary)
		handler.ServeHTTP(httptest.NewRecorder(), request)
	}
	return recorder
}

const liveDigest = "6 requests, 24 calls; 2 suspected stale-read error; 2 confirmed dropped-response error"

func TestCompactSpans(t *testing.T) {
	wantDigest(t, serveAll(t).Analyze(t), liveDigest)
	compact := tracetest.SpanStubsFromReadOnlySpans(serveAll(t, httpmw.WithCompactSpans()).Spans())
	for name, encode := range formats {
		t.Run(name, func(t *testing.T) { wantDigest(t, analyze(t, encode(compact)), liveDigest) })
	}
}

func TestLogs(t *testing.T) {
	for name, logger := range map[string]func(io.Writer) *slog.Logger{
		"text":            func(w io.Writer) *slog.Logger { return slog.New(slog.NewTextHandler(w, nil)) },
		"JSON":            func(w io.Writer) *slog.Logger { return slog.New(slog.NewJSONHandler(w, nil)) },
		"text in a group": func(w io.Writer) *slog.Logger { return slog.New(slog.NewTextHandler(w, nil)).WithGroup("mcp") },
		"JSON in a group": func(w io.Writer) *slog.Logger { return slog.New(slog.NewJSONHandler(w, nil)).WithGroup("data") },
		"JSON with a key": func(w io.Writer) *slog.Logger {
			return slog.New(slog.NewJSONHandler(w, nil)).With("key", "v", "id", "ab")
		},
	} {
		t.Run(name, func(t *testing.T) {
			var out bytes.Buffer
			logger(&out).Info("started", "read(fd)", 3)
			recorder := serveAll(t, httpmw.WithLogger(logger(&out)))
			for _, r := range read(out.Bytes()).History().Requests.All() {
				if !r.Is(diag.FailuresOnly) || r.Is(diag.HandlerOnly) {
					t.Errorf("flags %b", r.Flags)
				}
			}
			var docker []byte
			for _, line := range bytes.Split(bytes.TrimSpace(out.Bytes()), []byte("\n")) {
				docker = fmt.Appendf(docker, "{\"log\":%q,\"stream\":\"stderr\"}\n", string(line)+"\n")
			}
			for _, log := range [][]byte{out.Bytes(), around("a banner\n", "")(out.Bytes()), docker} {
				wantDigest(t, analyze(t, log), "2 requests, 8 calls; 2 suspected stale-read error; 2 confirmed dropped-response error")
				wantDigest(t, analyze(t, log, recorder.OTLP(t)), liveDigest)
				wantDigest(t, analyze(t, recorder.OTLP(t), log), liveDigest)
			}
		})
	}
}

const textLog = `time=2027-01-02T15:04:05.000Z level=INFO msg="served a request" path=/mcp status=200 took=1.2ms (cached)
time=2027-01-02T15:04:05.000Z level=WARN msg="suspicious MCP request" mcp.method.name=tools/list jsonrpc.request.id=1 mcpdiag.outcome=dropped X-Mcp-Diag="write(id)=42533B read(id)=142B[stale]"
`

func TestHeaderLines(t *testing.T) {
	const drop = "1 requests, 3 calls; 1 suspected stale-read error"
	for text, want := range map[string]string{
		"X-Mcp-Diag: read(id)=142B write(id)=42533B read(id)=142B":                                   drop,
		"read (id)=142B <- loaded\nwrite(id)=42533B <- saved\nread (id)=142B <- reloaded\n":          drop,
		`10.0.0.1 "POST /mcp HTTP/1.1" 202 "read(id)=142B write(id)=42533B read(id)=142B"`:           drop,
		"1800000000.123456 [INFO] read(id)=142B write(id)=42533B read(id)=142B\n":                    drop,
		"X-Mcp-Diag: write(id)=42533B\nX-Mcp-Diag: read(id)=142B\n":                                  "2 requests, 2 calls",
		"the call to read(fd) failed\n":                                                              "0 requests, 0 calls",
		`{"msg":"done","diag":"read(id)=142B write(id)=42533B read(id)=142B","span_id":"ab"}` + "\n": drop,
	} {
		wantDigest(t, analyze(t, []byte(text)), want)
	}
}

func TestRealCurl(t *testing.T) {
	testenv.Program(t, "curl")
	for _, flags := range []string{"-si", "-i", "-sv", "-v", "-siv", "-iv", "-ivN", "-i#", "-v --trace-time", "-vv", "-svv", "-sD- -o/dev/null", "-si --raw"} {
		for late, opts := range map[string][]httpmw.Option{"trailer": nil, "comment": {httpmw.WithSSEComment()}} {
			t.Run(flags+" "+late, func(t *testing.T) {
				t.Parallel()
				handler, turn := queueingServer(spantest.New(t), opts...), make(chan bool, 1)
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					turn <- true
					defer func() { <-turn }()
					handler.ServeHTTP(w, r)
				}))
				defer server.Close()
				var out []byte
				for _, path := range paths {
					args := append([]string{"-q", "--noproxy", "*", "-d", listTools, "-H", "Content-Type: application/json", "-H", "Mcp-Session-Id: " + canary, server.URL + path}, strings.Fields(flags)...)
					out = append(out, must(exec.Command("curl", args...).CombinedOutput())...)
				}
				r := analyze(t, out)
				// Without -i, curl prints no trailer; with -o, no comment.
				want := 2
				if late == "trailer" && !strings.ContainsAny(strings.Fields(flags)[0], "iD") || late == "comment" && strings.Contains(flags, "-o") {
					want = 1
				}
				if r.Summary.Requests != len(paths) || r.Count(analyzer.StaleRead) < want || r.Count(analyzer.StaleRead) > 2 || len(r.Findings) > 2 {
					t.Errorf("%s; want %d stale reads in\n%s", digest(r), want, replace("xxxxxxxxxx", "")(out))
				}
			})
		}
	}
}

func TestRecordedCurl(t *testing.T) {
	if r := analyze(t, recording("replica-stall", "curl-i-diag.txt")); r.Summary.Requests != 17 || r.Count(analyzer.StaleRead) == 0 {
		t.Errorf("curl -i: %s", digest(r))
	}
	if r := analyze(t, recording("healthy", "curl-v.txt")); r.Summary.Requests == 0 || len(r.Errors()) > 0 {
		t.Errorf("curl -v: %s", digest(r))
	}
}

func TestCurlErrorPage(t *testing.T) {
	const page = "HTTP/1.1 401 Unauthorized\nContent-Type: text/html; charset=UTF-8\nWWW-Authenticate: Bearer\n\nSign in first.\n"
	const home = "HTTP/1.1 200 OK\nContent-Type: text/html\n\n<html></html>\n"
	for _, text := range []string{page, home + page + home} {
		r := analyze(t, []byte(text))
		if r.Summary.Requests != 1 || r.Count(analyzer.NonJSONResponse) != 1 {
			t.Errorf("%q: %s", text, digest(r))
		}
	}
	const missingIcon = "> GET /favicon.ico HTTP/1.1\n>\n< HTTP/1.1 404 Not Found\n< Content-Type: text/html\n<\n<html></html>\n"
	wantDigest(t, analyze(t, []byte(missingIcon)), "0 requests, 0 calls")
}

func TestCurl823(t *testing.T) {
	for _, name := range []string{"v", "vv"} {
		h := read(must(os.ReadFile("testdata/curl-8.23-" + name + ".txt"))).History()
		var got []string
		for _, r := range h.Requests.All() {
			got = append(got, fmt.Sprint(r.Status, r.Session != 0, r.Is(diag.GuessedSession)))
		}
		if want := "[200 true false 202 true false 400 true false 200 true false]"; fmt.Sprint(got) != want || h.Ops.Len() != 3 {
			t.Errorf("-%s: %v with %d store calls, want %s", name, got, h.Ops.Len(), want)
		}
	}
}
