// Package demo runs real faults, their diagnosis and their cure in one process.
package demo

import (
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

// Scenario is a fault and its cure.
type Scenario struct {
	Name    string
	Setting string
	cure    string
	// OnRedis says that the fault needs no change to a Redis server's settings.
	OnRedis bool

	symptoms    []analyzer.Kind
	harm        string // what the symptoms do to a request
	concurrency []int
	build       func(s *stage, cured bool) http.Handler
}

var lostReplies = []analyzer.Kind{analyzer.DroppedResponse, analyzer.MisroutedResponse}

// Scenarios lists them all, the default first.
var Scenarios = []Scenario{
	{
		Name:     "stale-read",
		Setting:  "The server queues replies in the session, and reads from a replica that lags on large values.",
		cure:     "storewrap.Wrap(store, storewrap.WithReadYourWrites())",
		symptoms: lostReplies[:1], harm: "dropped",
		build: func(s *stage, cured bool) http.Handler {
			var opts []storewrap.Option
			if cured {
				opts = append(opts, storewrap.WithReadYourWrites())
			}
			return s.instance(&Server{Store: s.wrap(&memoryStore{lags: true}, opts...)})
		},
	},
	{
		Name:     "race",
		Setting:  "The server queues replies in the session, and the client sends 8 requests at once.",
		cure:     "storewrap.Update(ctx, store, locks, key, ttl, modify)",
		OnRedis:  true,
		symptoms: lostReplies, harm: "dropped or misrouted", concurrency: []int{8},
		build: func(s *stage, cured bool) http.Handler {
			server := &Server{Store: s.wrap(s.shared(&memoryStore{latency: 100 * time.Microsecond})), prefix: s.prefix}
			if cured && s.redis != nil {
				server.Locks = goredis.NewLocker(s.redis, s.prefix+"lock:", storewrap.LockLimits{})
			} else if cured {
				server.Locks = storewrap.NewLocker(storewrap.LockLimits{})
			}
			return s.instance(server)
		},
	},
	{
		Name:     "failed-write",
		Setting:  "The store is near its memory limit and refuses some large values. The server ignores the error.",
		cure:     "give the store room, and check every write's error",
		symptoms: lostReplies[:1], harm: "dropped",
		build: func(s *stage, cured bool) http.Handler {
			return s.instance(&Server{Store: s.wrap(&memoryStore{full: !cured}), checkErrors: cured})
		},
	},
	{
		Name:     "html-errors",
		Setting:  "One request in ten fails, and the framework answers with its HTML error page.",
		cure:     "httpmw.JSONErrors(handler); the requests still fail, with an error that clients can read",
		symptoms: []analyzer.Kind{analyzer.NonJSONResponse}, harm: "answered with HTML",
		build: func(s *stage, cured bool) http.Handler {
			handler := errorPages(&Server{Store: s.wrap(new(memoryStore)), Outbox: storewrap.NewOutbox(0)})
			if cured {
				handler = httpmw.JSONErrors(handler)
			}
			return s.instance(handler)
		},
	},
	{
		Name:     "pool",
		Setting:  "Three instances stand behind round robin, and each keeps its sessions in its own memory.",
		cure:     "one session store for all instances",
		OnRedis:  true,
		symptoms: []analyzer.Kind{analyzer.SessionNotFound}, harm: "refused",
		build: func(s *stage, cured bool) http.Handler {
			shared := s.shared(new(memoryStore))
			instances := make([]http.Handler, 3)
			for i := range instances {
				store := shared
				if !cured {
					store = new(memoryStore)
				}
				instances[i] = s.instance(&Server{Store: s.wrap(store), prefix: s.prefix, Outbox: storewrap.NewOutbox(0)})
			}
			return RoundRobin(instances...)
		},
	},
}

// stage is what a scenario is built on.
type stage struct {
	tracers trace.TracerProvider
	redis   redis.UniversalClient // or nil
	prefix  string
}

func newStage(tracers trace.TracerProvider, client redis.UniversalClient) *stage {
	return &stage{tracers, client, "mcpdiag-demo:" + random.Text()[:8] + ":"}
}

// shared returns Redis if there is one, and else the embedded store.
func (s *stage) shared(embedded *memoryStore) storewrap.Store {
	if s.redis != nil {
		return goredis.NewStore(s.redis)
	}
	return embedded
}

func (s *stage) wrap(store storewrap.Store, opts ...storewrap.Option) storewrap.Store {
	return storewrap.Wrap(store, append(opts, storewrap.WithTracerProvider(s.tracers))...)
}

func (s *stage) instance(handler http.Handler) http.Handler {
	return httpmw.NewHandler(handler, httpmw.WithTracerProvider(s.tracers), httpmw.WithSource(diag.NewSource()))
}

// RoundRobin gives each request to the next instance.
func RoundRobin(instances ...http.Handler) http.Handler {
	var turn atomic.Uint32
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		instances[int(turn.Add(1))%len(instances)].ServeHTTP(w, r)
	})
}

func errorPages(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || r.Header.Get("Mcp-Session-Id") == "" || mathrand.IntN(10) > 0 {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(w, "<!doctype html><title>Whoops</title><h1>Something went wrong</h1>")
	})
}
