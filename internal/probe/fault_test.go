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

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/demo"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

type hook = func(http.ResponseWriter, *call) bool

// sometimes bends every 33rd tools/list.
func sometimes(bend hook) *mock {
	return &mock{before: func(w http.ResponseWriter, c *call) bool {
		return c.Method == "tools/list" && c.nth%33 == 0 && bend(w, c)
	}}
}

func pool(refuse func(http.ResponseWriter, *call)) http.Handler {
	return demo.RoundRobin(&mock{refuse: refuse}, &mock{refuse: refuse}, &mock{refuse: refuse})
}

// sharedQueue gives the replies of overlapping requests to the first that looks.
func sharedQueue() *mock {
	var mu sync.Mutex
	var queue []string
	return &mock{before: func(w http.ResponseWriter, c *call) bool {
		if c.ID == nil {
			return false
		}
		mu.Lock()
		queue = append(queue, c.result(`{}`))
		mu.Unlock()
		time.Sleep(500 * time.Microsecond)
		mu.Lock()
		defer mu.Unlock()
		replies := queue
		if queue = nil; len(replies) == 0 {
			return respond(w, 202, "text/html", "")
		}
		return respond(w, 200, jsonType, "["+strings.Join(replies, ",")+"]")
	}}
}

// capped refuses a handshake while it holds n sessions.
func capped(n int) http.Handler {
	m := new(mock)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Session-Id") == "" && m.open() >= n {
			respond(w, 503, "text/plain", "too many sessions")
			return
		}
		m.ServeHTTP(w, r)
	})
}

func lagAndRace() *mock {
	lag, race := sometimes(func(w http.ResponseWriter, _ *call) bool { return respond(w, 202, "text/html", "") }), sharedQueue()
	return &mock{before: func(w http.ResponseWriter, c *call) bool { return lag.before(w, c) || race.before(w, c) }}
}

// crashesAtRandom fails one request of a session in five, and the first one with an unknown id.
func crashesAtRandom() *mock {
	var strangers atomic.Int64
	crash := func(w http.ResponseWriter) bool { return respond(w, 500, "text/html", "<h1>Oops</h1>") }
	return &mock{
		before: func(w http.ResponseWriter, c *call) bool {
			return c.request.Method == http.MethodPost && c.nth%5 == 2 && crash(w)
		},
		refuse: func(w http.ResponseWriter, c *call) {
			if strings.Contains(string(c.ID), diag.AlteredID) && strangers.Add(1) == 1 {
				crash(w)
				return
			}
			respond(w, 404, "text/plain", "session not found")
		},
	}
}

func without(request, response bool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if request {
			r.Header.Del("Mcp-Session-Id")
		}
		inner := httptest.NewRecorder()
		next.ServeHTTP(inner, r)
		if id := inner.Header().Get("Mcp-Session-Id"); !response && id != "" {
			w.Header().Set("Mcp-Session-Id", id)
		}
		respond(w, inner.Code, inner.Header().Get("Content-Type"), inner.Body.String())
	})
}

func TestFaults(t *testing.T) {
	cases := sideBySide(t)
	defer cases.Wait()
	redirect := func(status int) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/mcp", http.RedirectHandler("/mcp/", status))
		mux.Handle("/mcp/", new(mock))
		return mux
	}
	const refused, wrongStatus = "no-session-affinity session-not-found", "no-session-affinity (wrong-unknown-session-status) session-not-found"
	for name, c := range map[string]struct {
		server http.Handler
		want   string
	}{
		"3% lost as an empty 202":    {sometimes(func(w http.ResponseWriter, _ *call) bool { return respond(w, 202, "text/html", "") }), "stale-read? dropped-response"},
		"3% lost as an empty stream": {sometimes(func(w http.ResponseWriter, _ *call) bool { return respond(w, 200, streamType, "") }), "dropped-response"},
		"3% lost after a priming event": {&mock{before: func(w http.ResponseWriter, c *call) bool {
			return c.request.Method == http.MethodGet && respond(w, 405, "text/plain", "") ||
				c.Method == "tools/list" && c.nth%33 == 0 && respond(w, 200, streamType, "id: 1\ndata:\n\n")
		}}, "dropped-response"},
		"a resumed stream that stays empty": {&mock{before: func(w http.ResponseWriter, c *call) bool {
			return c.request.Method == http.MethodGet && respond(w, 200, streamType, "") ||
				c.Method == "tools/list" && c.nth == 33 && respond(w, 200, streamType, "id: 1\ndata:\n\n")
		}}, "dropped-response"},
		"an error inside a 200": {sometimes(func(w http.ResponseWriter, c *call) bool { return respond(w, 200, jsonType, c.failure(-32603, "oops")) }), "error-response"},
		"a PHP notice before the JSON": {sometimes(func(w http.ResponseWriter, c *call) bool {
			return respond(w, 200, jsonType, "Notice: x"+c.result(`{}`))
		}), "non-json-response"},
		"random crashes, of which one hits the unknown session": {crashesAtRandom(), "non-json-response"},
		"lag and a race":                 {lagAndRace(), "concurrent-overwrite? dropped-response misrouted-response stale-read?"},
		"siblings' replies in one array": {sharedQueue(), "concurrent-overwrite dropped-response misrouted-response"},
		"a reply to a notification": {&mock{before: func(w http.ResponseWriter, c *call) bool {
			return c.Method == "notifications/initialized" && respond(w, 200, jsonType, `{"jsonrpc":"2.0","id":999999,"result":{}}`)
		}}, "stale-read? misrouted-response"},
		"a pool that says 404": {pool(nil), refused},
		"a pool that says 400": {pool(func(w http.ResponseWriter, c *call) {
			respond(w, 400, jsonType, c.failure(-32000, "Bad Request: No valid session ID provided"))
		}), wrongStatus},
		"a pool that says 401": {pool(func(w http.ResponseWriter, _ *call) { respond(w, 401, "text/plain", "Unauthorized: Session not found") }), wrongStatus},
		"a pool that says 200": {pool(func(w http.ResponseWriter, c *call) {
			respond(w, 200, jsonType, c.failure(-32001, "Session not found"))
		}), wrongStatus},
		"a pool that says it in an event": {pool(func(w http.ResponseWriter, c *call) {
			respond(w, 200, streamType, "event: message\ndata: "+c.failure(-32001, "Session not found")+"\n\n")
		}), wrongStatus},
		"a pool that says it in an event, as text": {pool(func(w http.ResponseWriter, _ *call) {
			respond(w, 200, streamType, "event: error\ndata: Session not found\n\n")
		}), wrongStatus},
		"a pool that says it in plain text under 200": {pool(func(w http.ResponseWriter, _ *call) { respond(w, 200, "text/plain", "Session not found") }),
			"no-session-affinity (wrong-unknown-session-status) non-json-response session-not-found"},
		"a pool that names the session": {pool(func(w http.ResponseWriter, c *call) {
			respond(w, 400, jsonType, c.failure(-32000, "Session '"+c.request.Header.Get("Mcp-Session-Id")+"' not found"))
		}), wrongStatus},
		"a pool that says expired": {pool(func(w http.ResponseWriter, c *call) { respond(w, 400, jsonType, c.failure(-32000, "Session expired")) }), wrongStatus},
		"a store that lags behind initialize": {&mock{before: func(w http.ResponseWriter, c *call) bool {
			return c.Method == "notifications/initialized" && c.nth%2 == 1 && respond(w, 404, "text/plain", "session not found")
		}}, "stale-read? session-not-found"},
		"400 for a dead session": {&mock{refuse: func(w http.ResponseWriter, c *call) {
			respond(w, 400, jsonType, c.failure(-32000, "Bad Request: No valid session ID provided"))
		}}, "(wrong-unknown-session-status)"},
		"HTML after initialize":             {&mock{before: func(w http.ResponseWriter, _ *call) bool { return respond(w, 500, "text/html", "<h1>Oops</h1>") }}, "non-json-response"},
		"a gateway drops the request's id":  {without(true, false, new(mock)), "session-header-stripped"},
		"a gateway drops the response's id": {without(false, true, new(mock)), "session-header-stripped"},
		"a redirect that keeps the POST":    {redirect(307), "(endpoint-redirect)"},
		"a redirect that loses the POST":    {redirect(301), "endpoint-redirect"},
		"not ready after the handshake": {&mock{before: func(w http.ResponseWriter, c *call) bool {
			return c.ID != nil && c.age < 350*time.Millisecond && respond(w, 400, jsonType, c.failure(-32000, "Bad Request: Server not initialized"))
		}}, "initialize-race session-not-found"},
		"not ready, in the Python SDK's words": {&mock{before: func(w http.ResponseWriter, c *call) bool {
			return c.ID != nil && c.age < 350*time.Millisecond && respond(w, 200, jsonType, c.failure(-32602, "Invalid request parameters"))
		}}, "initialize-race?"},
	} {
		cases.run(name, func(t *testing.T) {
			result, report := run(t, probe.Config{URL: start(t, c.server)})
			if got := spell(report); got != c.want {
				t.Errorf("found %q, want %q", got, c.want)
			}
			var saved bytes.Buffer
			if err := result.Save(&saved); err != nil {
				t.Fatal(err)
			}
			if got := spell(spantest.Analyze(t, saved.Bytes())); got != c.want {
				t.Errorf("the saved run gives %q, want %q", got, c.want)
			}
		})
	}
}

func TestHealthyLookAlikes(t *testing.T) {
	cases := sideBySide(t)
	defer cases.Wait()
	calls := func(bend hook) *mock {
		return &mock{before: func(w http.ResponseWriter, c *call) bool { return c.ID != nil && bend(w, c) }}
	}
	var pending sync.Map
	for name, server := range map[string]http.Handler{
		"plain":                   new(mock),
		"stateless, ignoring ids": &mock{refuse: func(w http.ResponseWriter, c *call) { respond(w, 200, jsonType, c.result(`{}`)) }},
		"405 to DELETE": &mock{before: func(w http.ResponseWriter, c *call) bool {
			return c.request.Method == http.MethodDelete && respond(w, 405, "text/html", "<h1>No</h1>")
		}},
		"no tools": &mock{capabilities: `{}`, before: func(w http.ResponseWriter, c *call) bool {
			return strings.HasSuffix(c.Method, "/list") && respond(w, 200, jsonType, c.failure(-32601, "Method not found"))
		}},
		"no ping": calls(func(w http.ResponseWriter, c *call) bool {
			return c.Method == "ping" && respond(w, 200, jsonType, c.failure(-32601, "Method not found"))
		}),
		"no ping, in other words": calls(func(w http.ResponseWriter, c *call) bool {
			return c.Method == "ping" && respond(w, 400, "text/plain", "not handled")
		}),
		"room for four sessions": capped(4),
		"a charset": calls(func(w http.ResponseWriter, c *call) bool {
			return respond(w, 200, "Application/JSON; charset=utf-8", c.result(`{}`))
		}),
		"comments, priming and notifications first": calls(func(w http.ResponseWriter, c *call) bool {
			return respond(w, 200, streamType+"; charset=utf-8", ": hi\r\n\r\nid: 1\r\ndata:\r\n\r\n"+
				`data: {"jsonrpc":"2.0","method":"notifications/message","params":{"id":7}}`+"\r\n\r\ndata: "+c.result(`{}`)+"\r\n\r\n")
		}),
		"error words in the output": calls(func(w http.ResponseWriter, c *call) bool {
			return respond(w, 200, jsonType, c.result(`{"content":[{"text":"Session not found","isError":true}],"error":{"id":1}}`))
		}),
		"a stream that stays open": calls(func(w http.ResponseWriter, c *call) bool {
			respond(w, 200, streamType, "data: "+c.result(`{}`)+"\n\n")
			w.(http.Flusher).Flush()
			<-c.request.Context().Done()
			return true
		}),
		"a stream that closes to be resumed": &mock{before: func(w http.ResponseWriter, c *call) bool {
			if reply, ok := pending.Load(c.request.Header.Get("Last-Event-Id")); ok {
				return respond(w, 200, streamType, "data: "+reply.(string)+"\n\n")
			}
			if c.ID == nil {
				return false
			}
			pending.Store("e"+string(c.ID), c.result(`{}`))
			return respond(w, 200, streamType, "id: e"+string(c.ID)+"\nretry: 0\ndata:\n\n")
		}},
		"a stream that breaks after a long event": &mock{before: func(w http.ResponseWriter, c *call) bool {
			if reply, ok := pending.Load(c.request.Header.Get("Last-Event-Id")); ok {
				return respond(w, 200, streamType, "data: "+reply.(string)+"\n\n")
			}
			if c.Method != "tools/list" {
				return false
			}
			pending.Store("long"+string(c.ID), c.result(`{}`))
			w.Header().Set("Content-Length", "999999")
			return respond(w, 200, streamType, "id: long"+string(c.ID)+"\ndata: "+strings.Repeat(" ", 1500)+"\n\nid: cut\ndata: {\"id")
		}},
		"sessionless, with 404 for what it lacks": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c := decode(r)
			if r.Header.Get("Mcp-Method") != "server/discover" {
				respond(w, 404, jsonType, c.failure(-32601, "Method not found"))
				return
			}
			respond(w, 200, jsonType, c.result(`{"supportedVersions":["2026-07-28"],"capabilities":{}}`))
		}),
	} {
		cases.run(name, func(t *testing.T) {
			_, report := run(t, probe.Config{URL: start(t, server)})
			if o := report.Overall; spell(report) != "" || o.Failed.Count > 0 || o.Unknown > 0 || o.Failed.Total < 400 {
				t.Errorf("found %q in %+v", spell(report), o)
			}
		})
	}
}
