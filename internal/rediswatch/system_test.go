package rediswatch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
)

// canary stands in keys, values and passwords.
const canary = "CANARY"

var background = context.Background()

// queueServer is an MCP server with no instrumentation that works as the PHP
// SDK does. It queues each reply in the session, saves, reloads and sends what
// it finds, and it ignores the store's errors. An initialize whose reply is
// lost does not tell its session id.
type queueServer struct {
	primary string
	// readFrom lists the nodes among which each read picks one. Empty means the primary.
	readFrom []string
	// pooled shares connections between requests. Otherwise each request makes its own.
	pooled bool
	// racy lets the requests of a session run side by side.
	racy bool
	// buffers makes a request use what it saved, whatever the store returns.
	buffers bool
	// hashes keeps each part of a session in a field of a hash.
	hashes bool
	// wait is how long a save waits for a replica.
	wait time.Duration
	// before, if set, runs ahead of each request, and may answer it.
	before func(w http.ResponseWriter, method, key string) (answered bool)
	// aroundSave, if set, is given each save to make.
	aroundSave func(size int, save func())

	locks, clients sync.Map
}

type session struct {
	Client json.RawMessage   `json:"client"`
	Note   string            `json:"note"`
	Queue  []json.RawMessage `json:"queue"`
}

var toolList = `{"tools":[{"name":"search","inputSchema":{"type":"object"},"description":"` + strings.Repeat("x", 42_000) + `"}]}`

func (s *queueServer) close() {
	s.clients.Range(func(_, client any) bool { return client.(*redis.Client).Close() == nil })
}

func (s *queueServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var m struct {
		ID     json.RawMessage
		Method string
		Params struct{ ClientInfo json.RawMessage }
	}
	_ = json.NewDecoder(r.Body).Decode(&m)
	id := r.Header.Get("Mcp-Session-Id")
	switch {
	case r.Method != http.MethodPost && r.Method != http.MethodDelete:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case m.Method == "initialize":
		id = random.Text()
	case id == "":
		fail(w, http.StatusBadRequest, "A valid session id is REQUIRED for non-initialize requests.")
		return
	}
	key := canary + ":mcp-" + id
	if !s.racy {
		lock, _ := s.locks.LoadOrStore(id, new(sync.Mutex))
		lock.(*sync.Mutex).Lock()
		defer lock.(*sync.Mutex).Unlock()
	}
	if s.before != nil && s.before(w, m.Method, key) {
		return
	}
	store := &connections{server: s}
	defer store.close()
	if m.Method != "initialize" && store.reader().Exists(background, key).Val() == 0 && !s.buffers {
		fail(w, http.StatusNotFound, "Session not found or has expired.")
		return
	}
	if r.Method == http.MethodDelete {
		store.change(func(p redis.Pipeliner) { p.Del(background, key) })
		return
	}
	state := store.load(key)
	if s.buffers {
		state.Queue = nil
	}
	if m.Method == "initialize" {
		state.Client, state.Note = m.Params.ClientInfo, canary
	}
	if m.ID != nil {
		state.Queue = append(state.Queue, reply(m.ID, m.Method))
	}
	store.save(key, state)
	if reloaded := store.load(key); !s.buffers {
		state = reloaded
	}
	replies := state.Queue
	state.Queue = nil
	store.save(key, state)
	if len(replies) == 0 {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Mcp-Session-Id", id)
	w.Header().Set("Content-Type", "application/json")
	if len(replies) == 1 {
		_, _ = w.Write(replies[0])
		return
	}
	_ = json.NewEncoder(w).Encode(replies)
}

func reply(id json.RawMessage, method string) []byte {
	member := `"error":{"code":-32601,"message":"Method not found"}`
	switch method {
	case "initialize":
		member = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"queue","version":"1"}}`
	case "tools/list":
		member = `"result":` + toolList
	case "ping":
		member = `"result":{}`
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s}`, id, member)
}

func fail(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":%q}}`, text)
}

// connections is what one request uses.
type connections struct {
	server *queueServer
	own    sync.Map
}

func (c *connections) to(address string) *redis.Client {
	clients := &c.own
	if c.server.pooled {
		clients = &c.server.clients
	}
	client, found := clients.Load(address)
	if !found {
		client, _ = clients.LoadOrStore(address, redis.NewClient(&redis.Options{Addr: address, MaxRetries: -1, PoolFIFO: true}))
	}
	return client.(*redis.Client)
}

func (c *connections) close() {
	c.own.Range(func(_, client any) bool { return client.(*redis.Client).Close() == nil })
}

func (c *connections) reader() *redis.Client {
	if nodes := c.server.readFrom; len(nodes) > 0 {
		return c.to(nodes[rand.N(len(nodes))])
	}
	return c.to(c.server.primary)
}

func (c *connections) load(key string) (state session) {
	if c.server.hashes {
		fields := c.reader().HGetAll(background, key).Val()
		_ = json.Unmarshal([]byte(fields["client"]), &state.Client)
		_ = json.Unmarshal([]byte(fields["queue"]), &state.Queue)
		state.Note = fields[canary]
		return state
	}
	_ = json.Unmarshal([]byte(c.reader().Get(background, key).Val()), &state)
	return state
}

func (c *connections) save(key string, state session) {
	value, _ := json.Marshal(state)
	save := func() { c.change(func(p redis.Pipeliner) { p.SetEx(background, key, value, time.Hour) }) }
	if c.server.hashes {
		queue, _ := json.Marshal(state.Queue)
		save = func() {
			c.change(func(p redis.Pipeliner) {
				p.HSet(background, key, "client", []byte(state.Client), canary, state.Note, "queue", queue)
				p.Expire(background, key, time.Hour)
			})
		}
	}
	if c.server.aroundSave == nil {
		save()
		return
	}
	c.server.aroundSave(len(value), save)
}

func (c *connections) change(command func(redis.Pipeliner)) {
	p := c.to(c.server.primary).Pipeline()
	command(p)
	if c.server.wait > 0 {
		p.Do(background, "WAIT", 1, c.server.wait.Milliseconds())
	}
	_, _ = p.Exec(background)
}

// relay forwards connections to a server. It holds back each piece of the
// server's output for as long as delay says, and keeps the order.
func relay(t *testing.T, to string, delay func(piece []byte) time.Duration) *redistest.Server {
	return redistest.Relay(t, &redistest.Server{Addr: to}, func(client io.Writer, server io.Reader) { copyLate(client, server, delay) })
}

func copyLate(client io.Writer, server io.Reader, delay func([]byte) time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1<<14)
	go func() {
		defer close(pieces)
		buffer := make([]byte, 64<<10)
		for {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(delay(buffer[:n]))}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = client.Write(p.data)
	}
}

// laggingReplica starts a replica whose link is slow once it has synced.
func laggingReplica(t *testing.T, primary *redistest.Server, delay func([]byte) time.Duration) *redistest.Server {
	var synced atomic.Bool
	replica := redistest.StartReplica(t, relay(t, primary.Addr, func(piece []byte) time.Duration {
		if !synced.Load() {
			return 0
		}
		return delay(piece)
	}))
	synced.Store(true)
	return replica
}

func always(d time.Duration) func([]byte) time.Duration {
	return func([]byte) time.Duration { return d }
}

// largeValues delays only what is as large as a tool list.
func largeValues(piece []byte) time.Duration {
	if len(piece) < 8<<10 {
		return 0
	}
	return 12 * time.Millisecond
}

// repeat runs work until the test ends.
func repeat(t *testing.T, pause time.Duration, work func(n int)) {
	var done atomic.Bool
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for n := 0; !done.Load(); n++ {
			work(n)
			time.Sleep(pause)
		}
	}()
	t.Cleanup(func() {
		done.Store(true)
		<-stopped
	})
}

// otherUsers makes errors, refused writes and expiries on keys that are not the
// probe's. On a node that evicts by TTL, it also makes evictions that spare the sessions.
func otherUsers(t *testing.T, primary *redistest.Server, replicas ...*redistest.Server) {
	client, filler := primary.Client(t), strings.Repeat(canary, 4000)
	var readOnly []*redis.Client
	for _, replica := range replicas {
		noRetries := redis.NewClient(&redis.Options{Addr: replica.Addr, MaxRetries: -1})
		t.Cleanup(func() { _ = noRetries.Close() })
		readOnly = append(readOnly, noRetries)
	}
	repeat(t, 3*time.Millisecond, func(n int) {
		key := canary + ":mcp-" + random.Text()
		client.Set(background, key, filler, time.Minute)
		client.LPush(background, key, "wrong type")
		client.Set(background, fmt.Sprint(canary, ":brief:", n), canary, 5*time.Millisecond)
		for _, replica := range readOnly {
			replica.Get(background, key)
			replica.Set(background, key, canary, 0)
		}
	})
}

// limitMemory leaves a node that much room beyond what it uses.
func limitMemory(t *testing.T, node *redistest.Server, room int, policy string) {
	client := node.Client(t)
	used := infoNumber(client, "used_memory")
	err := client.Do(background, "CONFIG", "SET", "maxmemory", used+room, "maxmemory-policy", policy).Err()
	if err != nil {
		t.Fatal(err)
	}
}

func infoNumber(client *redis.Client, name string) (n int) {
	lines := strings.Split(client.Info(background).Val(), "\r\n")
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, name+":") }); i >= 0 {
		_, _ = fmt.Sscan(strings.TrimPrefix(lines[i], name+":"), &n)
	}
	return n
}
