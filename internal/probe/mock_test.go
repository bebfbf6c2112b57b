package probe_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/probetest"
	"github.com/mcpdiag/mcpdiag/internal/random"
)

// mock is a stateful server that a test bends out of shape.
type mock struct {
	// before may answer a request on a live session in the mock's place.
	before func(w http.ResponseWriter, c *call) (answered bool)
	// refuse answers an unknown session; the default is a 404.
	refuse func(w http.ResponseWriter, c *call)
	// listen serves a GET that resumes nothing; the default is a 405.
	listen       func(w http.ResponseWriter, c *call)
	capabilities string

	mu       sync.Mutex
	sessions map[string]time.Time
	methods  map[string]int
	peak     int // of the live sessions
}

type call struct {
	ID                    json.RawMessage
	Method                string
	Params, Result, Error json.RawMessage

	request *http.Request
	nth     int // of its method
	age     time.Duration
}

func decode(r *http.Request) *call {
	c := &call{request: r}
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, c) // a GET or DELETE has none
	return c
}

// result makes a reply, with the members that 2026-07-28 demands where the request is of that revision.
func (c *call) result(text string) string {
	if c.request.Header.Get("Mcp-Method") != "" && !strings.Contains(text, "resultType") {
		text = `{"resultType":"complete","ttlMs":0,"cacheScope":"private",` + text[1:]
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, c.ID, text)
}

func (c *call) failure(code int, text string) string {
	id := c.ID
	if id == nil {
		id = []byte("null")
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, text)
}

const (
	jsonType   = "application/json"
	streamType = "text/event-stream"
)

func respond(w http.ResponseWriter, status int, contentType, body string) bool {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
	return true
}

func (m *mock) count(method string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.methods[method]
}

func (m *mock) open() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.sessions)
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c, id := decode(r), r.Header.Get("Mcp-Session-Id")
	m.mu.Lock()
	if m.sessions == nil {
		m.sessions, m.methods = map[string]time.Time{}, map[string]int{}
	}
	if c.Method == "initialize" {
		id = random.Text()
		m.sessions[id] = time.Now()
	}
	m.methods[c.Method]++
	born, known := m.sessions[id]
	c.nth, c.age, m.peak = m.methods[c.Method], time.Since(born), max(m.peak, len(m.sessions))
	m.mu.Unlock()
	switch {
	case c.Method == "initialize":
		w.Header().Set("Mcp-Session-Id", id)
		capabilities := m.capabilities
		if capabilities == "" {
			capabilities = `{"tools":{}}`
		}
		respond(w, 200, jsonType, c.result(`{"protocolVersion":"2025-06-18","capabilities":`+capabilities+`}`))
	case id == "":
		respond(w, 400, jsonType, c.failure(-32000, "Bad Request: Mcp-Session-Id header is required"))
	case !known && m.refuse != nil:
		m.refuse(w, c)
	case !known:
		respond(w, 404, "text/plain", "session not found\n")
	case r.Method == http.MethodGet && r.Header.Get("Last-Event-Id") == "" && m.listen != nil:
		m.listen(w, c)
	case r.Method == http.MethodGet && r.Header.Get("Last-Event-Id") == "":
		w.WriteHeader(http.StatusMethodNotAllowed)
	case m.before != nil && m.before(w, c):
	case r.Method == http.MethodDelete:
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.sessions, id)
	case c.ID == nil:
		w.WriteHeader(http.StatusAccepted)
	case c.Method == "tools/list":
		respond(w, 200, jsonType, c.result(`{"tools":[{"name":"echo","description":"`+strings.Repeat("x", 4000)+`"}]}`))
	default:
		respond(w, 200, jsonType, c.result(`{}`))
	}
}

var (
	start = probetest.Start
	run   = probetest.Run
	spell = probetest.Spell
)

// subtests runs more at once than t.Parallel would, since a probe mostly waits.
type subtests struct {
	sync.WaitGroup
	t     *testing.T
	slots chan struct{}
}

func sideBySide(t *testing.T) *subtests { return &subtests{t: t, slots: make(chan struct{}, 8)} }

func (s *subtests) run(name string, test func(*testing.T)) {
	s.slots <- struct{}{}
	s.Add(1)
	go func() {
		defer s.Done()
		defer func() { <-s.slots }()
		s.t.Run(name, test)
	}()
}
