package probe_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/probe"
)

// sessionless is a server of 2026-07-28 alone.
func sessionless(before hook) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := decode(r)
		switch {
		case r.Header.Get("Mcp-Method") != c.Method:
			respond(w, 400, jsonType, c.failure(-32022, "Unsupported protocol version"))
		case before == nil || !before(w, c):
			respond(w, 200, jsonType, c.result(`{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`))
		}
	})
}

func bothEras(modern, legacy http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") != "" {
			modern.ServeHTTP(w, r)
			return
		}
		legacy.ServeHTTP(w, r)
	})
}

func passes(t *testing.T, server http.Handler, calls int) {
	t.Helper()
	_, report := run(t, probe.Config{URL: start(t, server), Calls: calls, Tool: "t", Args: []byte(`{"key":"k"}`)})
	if report.Verdict != analyzer.OK || report.Overall.Failed != analyzer.NewRate(0, calls) {
		t.Errorf("%s: %s, in %+v", report.Verdict, report.Headline, report.Overall)
	}
}

func TestAnswersTheServersRequests(t *testing.T) {
	t.Parallel()
	answers := make(chan string, 2)
	m := &mock{before: func(w http.ResponseWriter, c *call) bool {
		if c.Method == "" && c.ID != nil {
			answers <- string(c.ID) + string(c.Result) + string(c.Error)
			return respond(w, 202, jsonType, "")
		}
		if c.Method != "tools/call" {
			return false
		}
		respond(w, 200, streamType, `data: {"jsonrpc":"2.0","id":"p","method":"ping"}`+"\n\n"+`data: {"jsonrpc":"2.0","id":7,"method":"roots/list"}`+"\n\n")
		w.(http.Flusher).Flush()
		for _, want := range []string{`"p"{}`, `7{"code":-32601`} {
			select {
			case got := <-answers:
				if !strings.HasPrefix(got, want) {
					t.Errorf("answered %s, want %s", got, want)
				}
			case <-c.request.Context().Done():
			}
		}
		_, _ = io.WriteString(w, "data: "+c.result(`{}`)+"\n\n")
		return true
	}}
	passes(t, m, 3)
}

func TestFindsAToolOnALaterPage(t *testing.T) {
	t.Parallel()
	passes(t, sessionless(func(w http.ResponseWriter, c *call) bool {
		switch {
		case c.Method == "tools/call":
			return c.request.Header.Get("Mcp-Param-Key") != "k" && respond(w, 400, jsonType, c.failure(-32020, "Header mismatch"))
		case c.Method != "tools/list":
			return false
		case strings.Contains(string(c.Params), `"cursor":"2"`):
			return respond(w, 200, jsonType, c.result(`{"tools":[{"name":"t","inputSchema":{"properties":{"key":{"x-mcp-header":"Key"}}}}]}`))
		}
		return respond(w, 200, jsonType, c.result(`{"tools":[],"nextCursor":"2"}`))
	}), 3)
}

func TestInterimResults(t *testing.T) {
	t.Parallel()
	var completed atomic.Int32
	interim := func(result string) http.Handler {
		return sessionless(func(w http.ResponseWriter, c *call) bool {
			if strings.Contains(string(c.Params), `"requestState":"sealed"`) {
				completed.Add(1)
				return false
			}
			return c.Method == "tools/call" && respond(w, 200, jsonType, c.result(`{"resultType":"input_required",`+result+`}`))
		})
	}
	passes(t, interim(`"requestState":"sealed"`), 3)
	result, report := run(t, probe.Config{URL: start(t, interim(`"requestState":"sealed","inputRequests":{"q":{}}`)), Calls: 3, Tool: "t"})
	if completed.Load() != 3 || result.Stopped == nil || report.Verdict != analyzer.Unknown || report.Overall.Unknown != 3 {
		t.Errorf("%d calls were completed; the gate says %s, with %+v", completed.Load(), report.Verdict, report.Overall)
	}
}

func TestResumesAfterABrokenConnectionAndARateLimit(t *testing.T) {
	t.Parallel()
	var reply atomic.Value
	var resumptions atomic.Int32
	passes(t, &mock{before: func(w http.ResponseWriter, c *call) bool {
		if c.Method == "tools/call" {
			reply.Store(c.result(`{}`))
			w.Header().Set("Connection", "close") // or net/http would repeat the GET by itself
			return respond(w, 200, streamType, "id: 1\ndata:\n\n")
		}
		if c.request.Method != http.MethodGet {
			return false
		}
		switch resumptions.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			return respond(w, 429, "text/plain", "")
		}
		return respond(w, 200, streamType, "data: "+reply.Load().(string)+"\n\n")
	}}, 1)
}

func TestTraceparentIsInMeta(t *testing.T) {
	t.Parallel()
	passes(t, &mock{before: func(w http.ResponseWriter, c *call) bool {
		var params struct {
			Meta struct{ Traceparent string } `json:"_meta"`
		}
		_ = json.Unmarshal(c.Params, &params)
		return c.ID != nil && params.Meta.Traceparent != c.request.Header.Get("Traceparent") && respond(w, 500, jsonType, "")
	}}, 2)
}

func TestChallenges(t *testing.T) {
	t.Parallel()
	scope := &mock{before: func(w http.ResponseWriter, c *call) bool {
		w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope"`)
		return c.Method == "tools/call" && respond(w, 403, jsonType, `{"error":"insufficient_scope"}`)
	}}
	page := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { respond(w, 401, "text/html", "<h1>Sign in</h1>") })
	for want, server := range map[string]http.Handler{"": scope, "non-json-response": page} {
		result, report := run(t, probe.Config{URL: start(t, server), Calls: 5, Tool: "t"})
		if spell(report) != want || result.Stopped == nil || !strings.Contains(result.Stopped.Error(), "--header") {
			t.Errorf("found %q, want %q; stopped: %v", spell(report), want, result.Stopped)
		}
	}
}

func TestLoadGivesEachWorkerItsOwnSessions(t *testing.T) {
	t.Parallel()
	for shared, want := range map[bool]string{false: "", true: "dropped-response"} {
		var busy sync.Map
		m := &mock{before: func(w http.ResponseWriter, c *call) bool {
			id := c.request.Header.Get("Mcp-Session-Id")
			_, overlaps := busy.LoadOrStore(id, true)
			if overlaps {
				return respond(w, 202, jsonType, "")
			}
			time.Sleep(5 * time.Millisecond)
			busy.Delete(id)
			return false
		}}
		_, report := run(t, probe.Config{URL: start(t, m), Concurrency: []int{8}, Tool: "echo", SharedSession: shared})
		if !strings.HasSuffix(spell(report), want) || (spell(report) == "") == shared || m.open() > 0 || m.peak > 8 {
			t.Errorf("shared %v: found %q, with up to %d sessions", shared, spell(report), m.peak)
		}
		if !shared && (m.count("tools/call") < 4*16 || m.count("tools/list") < 16) {
			t.Errorf("calls %v", m.methods)
		}
	}
}

func TestSlowServerGetsAShorterPlan(t *testing.T) {
	t.Parallel()
	m := &mock{before: func(http.ResponseWriter, *call) bool { time.Sleep(100 * time.Millisecond); return false }}
	var done, total int
	result, report := run(t, probe.Config{URL: start(t, m), Budget: 6 * time.Second, Progress: func(d, t int) { done, total = d, t }})
	notices := strings.Join(report.Notices, "\n")
	want := analyzer.OK
	if strings.Contains(notices, "left no time") {
		want = analyzer.Unknown
	}
	if report.Verdict != want || len(result.Records) > 400 || m.peak > 4 || m.open() > 0 || done != total || total == 0 ||
		!strings.Contains(notices, "--budget") || !strings.Contains(notices, "19 times in 20") {
		t.Errorf("%s after %d requests on up to %d sessions, at %d of %d:\n%s", report.Verdict, len(result.Records), m.peak, done, total, notices)
	}
}

func TestSessionsThatCannotBeDeletedAreReused(t *testing.T) {
	t.Parallel()
	m := &mock{before: func(w http.ResponseWriter, c *call) bool {
		return c.request.Method == http.MethodDelete && respond(w, 405, "text/plain", "")
	}}
	_, report := run(t, probe.Config{URL: start(t, m)})
	if report.Verdict != analyzer.OK || m.peak > 4 {
		t.Errorf("%s with %d sessions", report.Verdict, m.peak)
	}
}
