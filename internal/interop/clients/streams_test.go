package clients_test

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/interop/realtest"
	"github.com/mcpdiag/mcpdiag/internal/probetest"
)

// calling returns a client without a GET stream that calls the tools in turn, whatever comes of it.
func calling(tools ...string) func(*testing.T, string) {
	return func(t *testing.T, url string) {
		for _, tool := range tools {
			link := &mcp.StreamableClientTransport{Endpoint: url, DisableStandaloneSSE: true}
			session, err := mcp.NewClient(peer, nil).Connect(t.Context(), link, nil)
			if err != nil {
				t.Fatal(err)
			}
			t.Log(tool, callGoSDK(t, session, tool))
			defer session.Close()
		}
	}
}

func behindNginx(directives string) func(*testing.T) string {
	return func(t *testing.T) string {
		return realtest.Nginx(t, probetest.Start(t, bufferable(newServer())), directives)
	}
}

// bufferable takes away the header with which go-sdk turns nginx's buffering off.
func bufferable(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(withoutHint{w}, r) })
}

type withoutHint struct{ http.ResponseWriter }

func (w withoutHint) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w withoutHint) WriteHeader(status int) {
	w.Header().Del("X-Accel-Buffering")
	w.ResponseWriter.WriteHeader(status)
}

func (w withoutHint) Write(p []byte) (int, error) {
	w.Header().Del("X-Accel-Buffering")
	return w.ResponseWriter.Write(p)
}

func withWriteTimeout(t *testing.T) string {
	server := httptest.NewUnstartedServer(newServer())
	server.Config.WriteTimeout = time.Second
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// waitingForTheStream is go-sdk's client, which sends no call until its GET has a status line.
func waitingForTheStream(t *testing.T, url string) {
	impatient := &http.Client{Transport: &http.Transport{ResponseHeaderTimeout: 2 * time.Second}}
	session, err := mcp.NewClient(peer, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: impatient, MaxRetries: -1}, nil)
	if err == nil {
		_ = session.Close()
		t.Error("the client connected")
	}
}

// listening keeps go-sdk's client connected for as long as its GET stream needs to be cut twice.
func listening(t *testing.T, url string) {
	session := connectGoSDK(t, url)
	time.Sleep(5 * time.Second)
	_ = session.Close()
}

func TestStreamsThroughAGateway(t *testing.T) {
	for name, c := range map[string]struct {
		server   func(*testing.T) string
		client   func(*testing.T, string)
		cause    analyzer.Kind
		headline string
	}{
		"an idle timeout":                 {behindNginx("proxy_buffering off; proxy_read_timeout 1s;"), calling("silent", "silent"), analyzer.StreamCut, `cut at 1\.\d s of silence`},
		"an idle timeout behind a buffer": {behindNginx("proxy_read_timeout 1s;"), listening, analyzer.StreamCut, `cut at 1\.\d s of silence`},
		"a busy call outlives it":         {behindNginx("proxy_buffering off; proxy_read_timeout 1s;"), calling("chatty"), "", "no fault found;"},
		"a deadline":                      {withWriteTimeout, calling("chatty", "chatty"), analyzer.StreamCut, `confirmed.*cut at an age of [12]\.\d s`},
		"buffering":                       {behindNginx(""), calling("chatty"), analyzer.StreamBuffered, "all 20 progress events at once"},
		"buffering of a GET's header":     {behindNginx(""), waitingForTheStream, analyzer.GetStreamBroken, "got no status line"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report := through(t, c.server(t), c.client)
			var cause analyzer.Kind
			if report.Diagnosis != nil {
				cause = report.Diagnosis.Cause
			}
			if cause != c.cause || !regexp.MustCompile(c.headline).MatchString(report.Headline) {
				t.Errorf("%s: %s", probetest.Spell(report), report.Headline)
			}
		})
	}
}
