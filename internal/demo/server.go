package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/internal/wire"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// The sizes of a session's value: idle, and with the reply to tools/list queued in it.
const (
	idleSize   = 142
	listedSize = 42533
	sessionTTL = 10 * time.Minute
)

// Server is an MCP server built as the PHP SDK is: it queues each reply in the
// session's value, saves, reloads, and sends whatever it finds queued.
type Server struct {
	Store  storewrap.Store
	prefix string // of keys
	// Locks, if set, makes each change under a lock, and has each request take only its own reply.
	Locks storewrap.Locker
	// Outbox, if set, keeps replies out of the session's value.
	Outbox storewrap.Outbox
	// checkErrors answers a failed write with an error, where the default ignores it.
	checkErrors bool
}

type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
}

// A session's value is its state on the first line, and a queued reply on each further line.
var (
	idle    = padded(`{"client":"demo","initialized":true}`, idleSize)
	newline = []byte("\n")
)

func padded(text string, size int) []byte { return fmt.Appendf(nil, "%-*s", size, text) }

var toolList = func() string {
	var tools []string
	for i := range 120 {
		tools = append(tools, fmt.Sprintf(`{"name":"report_%03d","description":"%s","inputSchema":{"type":"object","properties":{"query":{"type":"string"}}}}`,
			i, strings.Repeat("Looks up orders by customer and date. ", 6)))
	}
	return `{"tools":[` + strings.Join(tools, ",") + `]}`
}()

func answer(m message) []byte {
	reply := func(member string) string { return `{"jsonrpc":"2.0","id":` + string(m.ID) + `,` + member + `}` }
	switch m.Method {
	case "initialize":
		return []byte(reply(`"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mcpdiag-demo","version":"1"}}`))
	case "tools/list":
		return padded(reply(`"result":`+toolList), listedSize-idleSize-len(newline))
	case "tools/call":
		return []byte(reply(`"result":{"content":[{"type":"text","text":"3 orders"}]}`))
	case "ping":
		return []byte(reply(`"result":{}`))
	}
	return []byte(reply(`"error":{"code":-32601,"message":"Method not found"}`))
}

func fail(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`, wire.CodeInvalidRequest, text)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, id := r.Context(), r.Header.Get(wire.SessionHeader)
	var m message
	switch {
	case r.Method == http.MethodDelete && id != "":
		if s.Store.Delete(ctx, s.prefix+id) != nil {
			fail(w, http.StatusServiceUnavailable, "The session store failed")
		}
		return
	case r.Method != http.MethodPost:
		fail(w, http.StatusMethodNotAllowed, "Method not allowed")
		return
	case json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&m) != nil || bytes.Contains(m.ID, newline):
		fail(w, http.StatusBadRequest, "Parse error")
		return
	case m.Method == "initialize":
		id = random.Text()
		w.Header().Set(wire.SessionHeader, id)
	case id == "":
		fail(w, http.StatusBadRequest, "Missing session ID")
		return
	}
	replies, found, err := s.handle(ctx, id, m)
	switch {
	case err != nil:
		fail(w, http.StatusServiceUnavailable, "The session store failed")
	case !found:
		fail(w, http.StatusNotFound, "Session not found")
	case len(replies) == 0:
		w.WriteHeader(http.StatusAccepted)
	default:
		body := replies[0]
		if len(replies) > 1 {
			body = slices.Concat([]byte("["), bytes.Join(replies, []byte(",")), []byte("]"))
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}
}

// handle returns the replies to send, and whether the session exists.
func (s *Server) handle(ctx context.Context, id string, m message) (replies [][]byte, found bool, err error) {
	key := s.prefix + id
	if m.Method == "initialize" {
		return [][]byte{answer(m)}, true, s.Store.Write(ctx, key, idle, sessionTTL)
	}
	value, found, err := s.Store.Read(ctx, key)
	if !found || m.ID == nil {
		return nil, found, err
	}
	switch reply := answer(m); {
	case s.Outbox != nil:
		replies, err = s.throughOutbox(ctx, id, m, reply)
	case s.Locks != nil:
		replies, err = s.underLock(ctx, key, reply)
	default:
		replies, err = s.unguarded(ctx, key, value, reply)
	}
	return replies, true, err
}

func (s *Server) unguarded(ctx context.Context, key string, value, reply []byte) ([][]byte, error) {
	if err := s.Store.Write(ctx, key, slices.Concat(value, newline, reply), sessionTTL); err != nil && s.checkErrors {
		return nil, err
	}
	value, found, err := s.Store.Read(ctx, key)
	if !found {
		return nil, err
	}
	lines := bytes.Split(value, newline)
	if err := s.Store.Write(ctx, key, lines[0], sessionTTL); err != nil && s.checkErrors {
		return nil, err
	}
	return lines[1:], nil
}

func (s *Server) underLock(ctx context.Context, key string, reply []byte) (own [][]byte, err error) {
	err = storewrap.Update(ctx, s.Store, s.Locks, key, sessionTTL, func(value []byte, _ bool) ([]byte, error) {
		return slices.Concat(value, newline, reply), nil
	})
	if err != nil {
		return nil, err
	}
	err = storewrap.Update(ctx, s.Store, s.Locks, key, sessionTTL, func(value []byte, _ bool) ([]byte, error) {
		before, after, queued := bytes.Cut(value, slices.Concat(newline, reply))
		if queued {
			own = [][]byte{reply}
		}
		return slices.Concat(before, after), nil
	})
	return own, err
}

func (s *Server) throughOutbox(ctx context.Context, id string, m message, reply []byte) ([][]byte, error) {
	if err := s.Outbox.Put(ctx, id, string(m.ID), reply); err != nil {
		return nil, err
	}
	reply, found, err := s.Outbox.Take(ctx, id, string(m.ID))
	if !found {
		return nil, err
	}
	return [][]byte{reply}, nil
}
