package clients_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	markclient "github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/probetest"
)

func healthyGoSDK(t *testing.T, url string) {
	session := connectGoSDK(t, url)
	var calls sync.WaitGroup
	for _, tool := range []string{"slow", "slow", "work"} {
		calls.Go(func() {
			if err := callGoSDK(t, session, tool); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	_ = session.Close()
}

// pinned is the cure for mcp-go, which does not fall back from go-sdk's list of older versions.
var pinned = markclient.WithProtocolVersion("2025-11-25")

func unpinnedMCPGo(t *testing.T, url string) {
	if initializeMCPGo(t, startMCPGo(t, url)) == nil {
		t.Error("mcp-go fell back, so the cure need not name it any more")
	}
}

func healthyMCPGo(t *testing.T, url string) {
	c := startMCPGo(t, url, pinned)
	defer c.Close()
	if err := initializeMCPGo(t, c); err != nil {
		t.Fatal(err)
	}
	if err := callMCPGo(t, c, "slow"); err != nil {
		t.Error(err)
	}
}

func TestClientsOfAHealthyServer(t *testing.T) {
	for name, c := range map[string]struct {
		client   func(*testing.T, string)
		verdict  analyzer.Verdict
		findings string
	}{
		"TypeScript":            {typeScript("healthy", "ok ok ok"), analyzer.OK, ""},
		"TypeScript falls back": {typeScript("negotiating", "ok"), analyzer.OK, ""},
		"several clients at once": {func(t *testing.T, url string) {
			var clients sync.WaitGroup
			for range 3 {
				clients.Go(func() { healthyGoSDK(t, url) })
				clients.Go(func() { healthyMCPGo(t, url) })
			}
			clients.Wait()
		}, analyzer.OK, ""},
		"TypeScript pinned to the new revision": {typeScript("pinned", "failed"), analyzer.Fault, "client-no-fallback?"},
		"TypeScript after its session's end":    {typeScript("expire", "failed failed failed ok"), analyzer.Fault, "client-ignores-404"},
		"TypeScript with an id of its own":      {typeScript("invented", "failed"), analyzer.Fault, "client-skipped-initialize? session-not-found"},
		"TypeScript workers on one session":     {typeScript("shared", "failed ok"), analyzer.Fault, "client-reuses-id"},
		"mcp-go by default":                     {unpinnedMCPGo, analyzer.Fault, "client-no-fallback?"},
		"mcp-go tries twice": {func(t *testing.T, url string) {
			unpinnedMCPGo(t, url)
			unpinnedMCPGo(t, url)
		}, analyzer.Fault, "client-no-fallback"},
		"mcp-go beside a client that looks the same": {func(t *testing.T, url string) {
			unpinnedMCPGo(t, url)
			healthyGoSDK(t, url)
		}, analyzer.Unknown, "(client-no-fallback?)"},
		"mcp-go without Initialize": {func(t *testing.T, url string) {
			if callMCPGo(t, startMCPGo(t, url, markclient.WithSession()), "work") == nil {
				t.Error("the call worked")
			}
		}, analyzer.Fault, "client-skipped-initialize?"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want(t, through(t, probetest.Start(t, newServer()), c.client), c.verdict, c.findings)
		})
	}
}

// A client that follows the cure is not blamed for the session that its server lost.
func TestClientsThatStartAnewAfterARestart(t *testing.T) {
	for name, client := range map[string]func(t *testing.T, url string, restart func()){
		"go-sdk": func(t *testing.T, url string, restart func()) {
			session := connectGoSDK(t, url)
			restart()
			if err := callGoSDK(t, session, "work"); !errors.Is(err, mcp.ErrSessionMissing) {
				t.Errorf("the call ended with %v", err)
			}
			healthyGoSDK(t, url)
		},
		"mcp-go": func(t *testing.T, url string, restart func()) {
			c := startMCPGo(t, url, pinned)
			if err := initializeMCPGo(t, c); err != nil {
				t.Fatal(err)
			}
			restart()
			if err := callMCPGo(t, c, "work"); !errors.Is(err, transport.ErrSessionTerminated) {
				t.Errorf("the call ended with %v", err)
			}
			healthyMCPGo(t, url)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var restarted atomic.Bool
			servers := map[bool]http.Handler{false: newServer(), true: newServer()}
			target := probetest.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { servers[restarted.Load()].ServeHTTP(w, r) }))
			report := through(t, target, func(t *testing.T, url string) { client(t, url, func() { restarted.Store(true) }) })
			want(t, report, analyzer.Fault, "session-lost-on-restart? session-not-found")
		})
	}
}

// editing changes the server's replies to the POSTs whose body holds a text.
func editing(text, old, replacement string) http.Handler {
	server := newServer()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !bytes.Contains(body, []byte(text)) {
			server.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, r)
		for name, values := range reply.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(reply.Code)
		_, _ = w.Write(bytes.ReplaceAll(reply.Body.Bytes(), []byte(old), []byte(replacement)))
	})
}

func refusedConnection(t *testing.T, url string) {
	if _, err := mcp.NewClient(peer, nil).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url}, nil); err == nil {
		t.Error("the client connected")
	}
}

func TestNeverOKWhileTheClientFailed(t *testing.T) {
	server := newServer()
	for name, c := range map[string]struct {
		server http.Handler
		client func(*testing.T, string)
	}{
		"a revision that the client does not know": {editing(`"initialize"`, "2025-11-25", "1999-01-01"), refusedConnection},
		"an event that never ends":                 {editing("tools/call", "\n\n", ""), typeScript("impatient", "failed")},
		"an event of another type":                 {editing("tools/call", "event: message", "event: reply"), typeScript("impatient", "failed")},
		"a refused host": {http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Host = "mcp.example"
			server.ServeHTTP(w, r)
		}), refusedConnection},
		"a gateway that drops the session header": {http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del("Mcp-Session-Id")
			server.ServeHTTP(w, r)
		}), typeScript("impatient", "failed")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report := through(t, probetest.Start(t, c.server), c.client)
			t.Log(report.Verdict, probetest.Spell(report))
			if report.Verdict == analyzer.OK {
				t.Error(report.Headline)
			}
		})
	}
}
