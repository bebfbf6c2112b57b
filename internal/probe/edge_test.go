package probe_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/probe"
)

func crash(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }

// brokenAtRefusing is an instance that fails with a bare 500 on a session that it does not know.
func brokenAtRefusing() http.Handler {
	return &mock{refuse: func(w http.ResponseWriter, _ *call) { w.WriteHeader(http.StatusInternalServerError) }}
}

// failsWhenOverlapped answers with a status while another of its calls is in progress.
func failsWhenOverlapped(status int) *mock {
	var open atomic.Int32
	return &mock{before: func(w http.ResponseWriter, c *call) bool {
		overlaps := open.Add(1) > 1
		time.Sleep(time.Millisecond)
		open.Add(-1)
		return overlaps && c.ID != nil && respond(w, status, jsonType, c.failure(-32603, "oops"))
	}}
}

// failsCalls fails the pings that a test picks by their number.
func failsCalls(fails func(nth int) bool) *mock {
	return &mock{before: func(w http.ResponseWriter, c *call) bool {
		return c.Method == "ping" && fails(c.nth) && respond(w, 500, jsonType, c.failure(-32603, "oops"))
	}}
}

// admitting refuses each initialize while the server has that many sessions.
func admitting(limit, status int, m *mock) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.Header.Get("Mcp-Session-Id") == "" && m.open() >= limit {
			respond(w, status, jsonType, decode(r).failure(-32000, "no"))
			return
		}
		m.ServeHTTP(w, r)
	})
}

func TestErrorsOfAnyWording(t *testing.T) {
	t.Parallel()
	all := sideBySide(t)
	defer all.Wait()
	for name, c := range map[string]struct {
		server http.Handler
		want   string
	}{
		"a pool that picks for each connection": {balanced(byConnection(inTurn()), 3, brokenAtRefusing), "no-session-affinity"},
		"a pool that picks for each request":    {balanced(inTurn(), 2, brokenAtRefusing), "no-session-affinity?"},
		"a race":                                {failsWhenOverlapped(200), "concurrent-overwrite?"},
		"overload":                              {failsWhenOverlapped(503), "error-response"},
		"errors now and then":                   {failsCalls(func(nth int) bool { return nth%7 == 0 }), "error-response"},
		"a quota that runs out":                 {failsCalls(func(nth int) bool { return nth > 200 }), "error-response"},
		"one session, refused in unknown words": {admitting(1, 409, new(mock)), "shared-transport?"},
		"a server that is full":                 {admitting(1, 503, new(mock)), "error-response"},
		"every POST gets an empty 500":          {http.HandlerFunc(crash), "shared-transport?"},
	} {
		all.run(name, func(t *testing.T) {
			first, report := diagnose(t, probe.Config{URL: serve(t, c.server)})
			if first != c.want {
				t.Errorf("found %q, want %q first: %s", spell(report), c.want, report.Headline)
			}
		})
	}
}

func TestNeverDeletesASessionThatOthersMayShare(t *testing.T) {
	t.Parallel()
	// Each server issues one id. They differ in how they answer every later initialize.
	for name, status := range map[string]int{"a refusal that names the session": 400, "the same id again": 200} {
		var posts, deletes atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c := decode(r)
			w.Header().Set("Mcp-Session-Id", "the-only-session-of-this-server")
			switch first := posts.Add(1) == 1; {
			case r.Method == http.MethodDelete:
				deletes.Add(1)
			case r.Method != http.MethodPost:
				w.WriteHeader(http.StatusMethodNotAllowed)
			case c.ID == nil:
				w.WriteHeader(http.StatusAccepted)
			case c.Method == "server/discover", c.Method == "initialize" && !first && status != 200:
				respond(w, 400, jsonType, c.failure(-32600, "no"))
			default:
				respond(w, 200, jsonType, c.result(`{"protocolVersion":"2025-06-18"}`))
			}
		}))
		run(t, probe.Config{URL: server.URL})
		server.Close()
		if deletes.Load() > 0 {
			t.Errorf("%s: the probe sent %d DELETEs", name, deletes.Load())
		}
	}
}

func TestStopsWhenEveryReplyLeavesItsEventOpen(t *testing.T) {
	t.Parallel()
	result, report := run(t, probe.Config{Timeout: time.Second, Revision: "2025-06-18", URL: start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		respond(w, 200, streamType, "data: "+decode(r).result(`{}`)+"\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))})
	if spell(report) != "malformed-reply" || len(result.Records) != 3 {
		t.Errorf("found %q in %d requests", spell(report), len(result.Records))
	}
}

func TestAnUnknownIDMustGet404Too(t *testing.T) {
	t.Parallel()
	var deleted sync.Map
	m := &mock{before: func(_ http.ResponseWriter, c *call) bool {
		deleted.Store(c.request.Header.Get("Mcp-Session-Id"), true)
		return false
	}, refuse: func(w http.ResponseWriter, c *call) {
		status := http.StatusBadRequest
		if _, known := deleted.Load(c.request.Header.Get("Mcp-Session-Id")); known {
			status = http.StatusNotFound
		}
		respond(w, status, jsonType, c.failure(-32000, "no"))
	}}
	_, report := run(t, probe.Config{URL: start(t, m)})
	if spell(report) != "(wrong-unknown-session-status)" || !strings.Contains(report.Findings[0].Message, "does not know") {
		t.Errorf("found %q: %s", spell(report), report.Headline)
	}
}

func TestPreflightCarriesNoCredentials(t *testing.T) {
	t.Parallel()
	m := new(mock)
	var preflight bytes.Buffer
	url := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "https://app.example")
		w.Header().Set("Access-Control-Expose-Headers", "ETag, mcp-session-id")
		if r.Method != http.MethodOptions {
			m.ServeHTTP(w, r)
			return
		}
		_ = r.Header.Write(&preflight) // a buffer cannot fail
		w.WriteHeader(http.StatusUnauthorized)
	}))
	_, report := run(t, probe.Config{URL: url, Header: http.Header{"Authorization": {"Bearer CANARY"}}})
	if spell(report) != "(cors-blocks-session)" || strings.Contains(preflight.String(), "CANARY") || m.open() > 0 || m.peak > 4 {
		t.Errorf("found %q, with %d sessions left of %d at most, after the preflight\n%s", spell(report), m.open(), m.peak, &preflight)
	}
}
