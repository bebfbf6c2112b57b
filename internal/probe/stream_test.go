package probe_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

// emit sends text on an event stream at once.
func emit(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", streamType)
	fmt.Fprint(w, text)
	_ = http.NewResponseController(w).Flush() // the client may have left
}

// stay holds a stream open until its client leaves, or for d.
func stay(w http.ResponseWriter, c *call, d time.Duration) {
	emit(w, "")
	select {
	case <-c.request.Context().Done():
	case <-time.After(d):
	}
}

func listens(w http.ResponseWriter, c *call) { stay(w, c, time.Hour) }

func gets(status int, contentType, body string) *mock {
	return &mock{listen: func(w http.ResponseWriter, _ *call) { respond(w, status, contentType, body) }}
}

// blocking serves nothing while a stream is open.
func blocking() *mock {
	var worker sync.RWMutex
	return &mock{
		listen: func(w http.ResponseWriter, c *call) {
			worker.Lock()
			defer worker.Unlock()
			listens(w, c)
		},
		before: func(http.ResponseWriter, *call) bool {
			worker.RLock()
			defer worker.RUnlock()
			return false
		},
	}
}

// oneSlot frees a stream's slot some time after its client has left.
func oneSlot(after time.Duration) *mock {
	var taken sync.Map
	return &mock{listen: func(w http.ResponseWriter, c *call) {
		session := c.request.Header.Get("Mcp-Session-Id")
		if _, busy := taken.LoadOrStore(session, true); busy {
			respond(w, 409, jsonType, c.failure(-32000, "Conflict"))
			return
		}
		listens(w, c)
		time.AfterFunc(after, func() { taken.Delete(session) })
	}}
}

// diverting answers on the GET stream while there is one.
func diverting() *mock {
	replies := make(chan string)
	var open atomic.Bool
	return &mock{
		listen: func(w http.ResponseWriter, c *call) {
			open.Store(true)
			defer open.Store(false)
			for emit(w, ""); c.request.Context().Err() == nil; {
				select {
				case reply := <-replies:
					emit(w, "data: "+reply+"\r\n\r\n")
				case <-c.request.Context().Done():
				}
			}
		},
		before: func(w http.ResponseWriter, c *call) bool {
			if c.ID == nil || !open.Load() {
				return false
			}
			replies <- c.result("{}")
			return respond(w, 202, jsonType, "")
		},
	}
}

// slowly serves the tool with a pause before each of its four steps of progress, and one before its result.
func slowly(pauses ...time.Duration) *mock {
	return &mock{before: func(w http.ResponseWriter, c *call) bool {
		if c.Method != "tools/call" {
			return false
		}
		for _, pause := range pauses[:4] {
			time.Sleep(pause)
			emit(w, `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":1}}`+"\n\n")
		}
		time.Sleep(pauses[4])
		emit(w, "data: "+c.result(`{"content":[]}`)+"\n\n")
		return true
	}}
}

// ending refuses the sessions that a test picks, by how old they are.
func ending(ended func(age time.Duration) bool) *mock {
	return &mock{listen: listens, before: func(w http.ResponseWriter, c *call) bool {
		return ended(c.age) && respond(w, 404, jsonType, c.failure(-32001, "Session not found"))
	}}
}

// restarting forgets its sessions at the nth request of a method. A call that it was serving loses its connection.
func restarting(method string, nth int) *mock {
	var restart atomic.Pointer[time.Time]
	m := ending(func(age time.Duration) bool { return restart.Load() != nil && age > time.Since(*restart.Load()) })
	refuses := m.before
	m.before = func(w http.ResponseWriter, c *call) bool {
		if c.Method != method || c.nth != nth {
			return refuses(w, c)
		}
		if method == "tools/call" {
			stay(w, c, 600*time.Millisecond)
			defer panic(http.ErrAbortHandler)
		}
		now := time.Now()
		restart.Store(&now)
		return refuses(w, c)
	}
	return m
}

func cutting(end func(http.ResponseWriter)) *mock {
	return &mock{listen: func(w http.ResponseWriter, c *call) {
		stay(w, c, 700*time.Millisecond)
		end(w)
	}}
}

func TestStreamsAndTimers(t *testing.T) {
	t.Parallel()
	const second = time.Second
	// A hold brings the GET experiment with it, and a gate leaves the rest out.
	get, hold := probe.Config{Calls: 4, Hold: time.Millisecond}, probe.Config{Calls: 4, Hold: 2 * second}
	slow := probe.Config{Calls: 4, SlowTool: "slow"}
	slowTTL := ending(func(age time.Duration) bool { return age > 1200*time.Millisecond })
	ages := slowTTL.before
	slowTTL.before = func(w http.ResponseWriter, c *call) bool {
		if c.Method == "tools/list" {
			time.Sleep(400 * time.Millisecond)
		}
		return ages(w, c)
	}
	cases := sideBySide(t)
	defer cases.Wait()
	for name, c := range map[string]struct {
		server *mock
		config probe.Config
		want   string
	}{
		"a stream":                       {&mock{listen: listens}, hold, ""},
		"a slot that is freed late":      {oneSlot(600 * time.Millisecond), get, ""},
		"a slot that is never freed":     {oneSlot(time.Hour), get, "get-stream-broken"},
		"a web page":                     {gets(200, "text/html", "<html>"), get, "get-stream-broken"},
		"a health check":                 {gets(200, jsonType, `{"ok":true}`), get, "get-stream-broken"},
		"no route for GET":               {gets(404, "text/html", "Cannot GET /mcp"), get, "(get-stream-broken)"},
		"a stream that is always empty":  {gets(200, streamType, ""), get, "(get-stream-broken)"},
		"polling":                        {gets(200, streamType, "id: 1\nretry: 5000\ndata:\n\n"), get, ""},
		"no status line":                 {&mock{listen: func(_ http.ResponseWriter, c *call) { <-c.request.Context().Done() }}, get, "get-stream-broken"},
		"a stream that blocks POSTs":     {blocking(), get, "get-stream-broken"},
		"replies on the GET stream":      {diverting(), get, "reply-on-wrong-stream dropped-response"},
		"streams that break":             {cutting(func(http.ResponseWriter) { panic(http.ErrAbortHandler) }), hold, "stream-cut"},
		"streams that close":             {cutting(func(http.ResponseWriter) {}), hold, "(stream-cut)"},
		"streams that close with an id":  {cutting(func(w http.ResponseWriter) { emit(w, "id: 1\nretry: 5000\ndata:\n\n") }), hold, ""},
		"progress at the start":          {slowly(0, 0, 0, 0, second+second/5), slow, ""},
		"progress in the last phase":     {slowly(2*second, second/8, second/8, second/8, 0), slow, ""},
		"progress in one lump":           {slowly(second+second/5, 0, 0, 0, 0), slow, "stream-buffered?"},
		"a TTL that ends other sessions": {slowTTL, hold, "session-expired-early session-not-found"},
		"a restart":                      {restarting("ping", 24), hold, "session-lost-on-restart? session-not-found"},
		"a restart during the slow call": {restarting("tools/call", 1), slow, "session-lost-on-restart? error-response session-not-found"},
	} {
		cases.run(name, func(t *testing.T) {
			c.config.URL = start(t, c.server)
			result, report := run(t, c.config)
			var saved bytes.Buffer
			if err := result.Save(&saved); err != nil {
				t.Fatal(err)
			}
			if live, again := spell(report), spell(spantest.Analyze(t, saved.Bytes())); live != c.want || again != c.want {
				t.Errorf("found %q, and %q in the saved run; want %q. %s", live, again, c.want, report.Headline)
			}
			// A session that the mock refuses is still on its books.
			if !strings.Contains(c.want, "session-not-found") && (c.server.peak > 4 || c.server.open() > 0) {
				t.Errorf("%d sessions were live at once, and %d are left", c.server.peak, c.server.open())
			}
			if n := c.server.count("tools/call"); n > 2 {
				t.Errorf("the slow tool was called %d times", n)
			}
		})
	}
}

func TestKindsThatNeedAFlagAreNotChecked(t *testing.T) {
	t.Parallel()
	result, report := run(t, probe.Config{URL: start(t, &mock{listen: listens})})
	var saved bytes.Buffer
	if err := result.Save(&saved); err != nil {
		t.Fatal(err)
	}
	for _, r := range []*analyzer.Report{report, spantest.Analyze(t, saved.Bytes())} {
		for kind, flag := range map[analyzer.Kind]string{
			analyzer.StreamBuffered: "--slow-tool", analyzer.SharedTransport: "--slow-tool", analyzer.StreamCut: "--hold", analyzer.SessionExpiredEarly: "--hold",
		} {
			if !slices.ContainsFunc(r.NotChecked, func(n analyzer.NotChecked) bool { return n.Kind == kind && strings.Contains(n.Reason, flag) }) {
				t.Errorf("%s is not listed with %s: %v", kind, flag, r.NotChecked)
			}
		}
		if slices.ContainsFunc(r.NotChecked, func(n analyzer.NotChecked) bool { return n.Kind == analyzer.GetStreamBroken }) || r.Verdict != analyzer.OK {
			t.Errorf("%s, with %v", r.Verdict, r.NotChecked)
		}
	}
}

func TestSlowArgumentsStaySecret(t *testing.T) {
	t.Parallel()
	const args = `{"key":"CANARY"}`
	result, report := run(t, probe.Config{
		URL: start(t, slowly(1200*time.Millisecond, 0, 0, 0, 0)), Calls: 1, SlowTool: "slow", SlowArgs: []byte(args),
		Flags: []probe.Flag{{Name: "slow-args", Value: args}},
	})
	var kept bytes.Buffer
	if err := json.NewEncoder(&kept).Encode(report); err != nil || result.Save(&kept) != nil {
		t.Fatal(err)
	}
	if text := kept.String(); strings.Contains(text, "CANARY") || !strings.Contains(text, "# set MCP_SLOW_ARGS first") {
		t.Error(text)
	}
}
