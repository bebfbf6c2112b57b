package goredis_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

// hashes is a server that keeps sessions in hashes. Its hook and MONITOR both record it.
type hashes struct {
	*testing.T
	primary  *redistest.Server
	replica  *redistest.HeldReplica
	hook     redis.Hook
	handler  http.Handler
	protocol int
	headers  strings.Builder
}

// visit is one request, with connections of its own.
type visit struct {
	context.Context
	primary, replica *redis.Client
}

type visitKey struct{}

// request runs do as a request. One that starts another inside do overlaps it.
func (h *hashes) request(do func(visit)) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	w := httptest.NewRecorder()
	r.Header.Set("X-Mcp-Diag-Token", "token")
	h.handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), visitKey{}, do)))
	h.headers.WriteString(w.Header().Get(diag.HeaderName))
}

func (h *hashes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	connect := func(s *redistest.Server) *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: h.protocol})
		client.AddHook(h.hook)
		return client
	}
	v := visit{r.Context(), connect(h.primary), connect(h.replica.Server)}
	defer v.primary.Close()
	defer v.replica.Close()
	v.Value(visitKey{}).(func(visit))(v)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"result":{}}`)
}

// create makes a session, and waits for the replica to have it.
func (h *hashes) create() (key string) {
	key = "session:" + random.Text()
	h.request(func(v visit) {
		v.primary.HSet(v, key, "secret-user", "secret-ann", "secret-cart", "secret-empty", "secret-blank", "")
		v.primary.Expire(v, key, time.Hour)
	})
	h.replica.CatchUp(h)
	return key
}

func fresh() string { return "secret-" + random.Text() }

// lagging writes a field, and reads the replica before and after it has caught up.
func lagging(field string, read func(v visit, key string)) func(*hashes, string) {
	return func(h *hashes, key string) {
		h.request(func(v visit) { read(v, key) })
		h.replica.Stall(h, func() {
			h.request(func(v visit) { v.primary.HSet(v, key, field, fresh()) })
			h.request(func(v visit) { read(v, key) })
		})
		h.request(func(v visit) { read(v, key) })
	}
}

// racing loads the hash in two requests, and then lets each save.
func racing(first, second func(v visit, key string)) func(*hashes, string) {
	return func(h *hashes, key string) {
		h.request(func(a visit) {
			a.primary.HGetAll(a, key)
			h.request(func(b visit) {
				b.primary.HGetAll(b, key)
				first(b, key)
			})
			second(a, key)
		})
		h.request(func(v visit) { v.primary.HGetAll(v, key) })
	}
}

func setting(field string) func(visit, string) {
	return func(v visit, key string) { v.primary.HSet(v, key, field, fresh()) }
}

// replacing saves the whole hash in a MULTI. Watch keeps that on the connection of the load.
func replacing(v visit, key string) {
	_ = v.primary.Watch(v, func(tx *redis.Tx) error {
		_, err := tx.TxPipelined(v, func(p redis.Pipeliner) error {
			p.Del(v, key)
			p.HSet(v, key, "secret-user", "secret-ann", "secret-cart", fresh())
			return p.Expire(v, key, time.Hour).Err()
		})
		return err
	})
}

func counting(v visit, key string) { v.primary.HIncrBy(v, key, "secret-visits", 1) }

func allOnReplica(v visit, key string) { v.replica.HGetAll(v, key) }

// anyCommands is a seeded walk through all that a correct server may do to a hash.
func anyCommands(h *hashes, key string) {
	rng := rand.New(rand.NewPCG(uint64(h.headers.Len()), 1))
	field := func() string { return fmt.Sprint("secret-", rng.IntN(4)) }
	for range 6 {
		h.request(func(v visit) {
			v.primary.HGetAll(v, key)
			for range 12 {
				c := v.primary
				choices := []func(){
					func() { c.HSet(v, key, field(), fresh(), field(), rng.IntN(2)) },
					func() { c.HSetNX(v, key, field(), fresh()) },
					func() { c.HDel(v, key, field(), field(), field()) },
					func() { c.HMGet(v, key, field(), field()) },
					func() { c.HGetAll(v, key) },
					func() { c.Do(v, "HGETALL", key) },
					func() { c.HExists(v, key, field()) },
					func() { c.Exists(v, key) },
					func() { c.Expire(v, key, time.Hour) },
					func() { c.Del(v, key) },
				}
				choices[rng.IntN(len(choices))]()
			}
		})
	}
}

// fieldLifetimes uses the commands that came with Redis 7.4 and 8.0.
func fieldLifetimes(h *hashes, key string) {
	if info := h.primary.Client(h).Do(context.Background(), "command", "info", "hsetex").Val(); fmt.Sprint(info) == "[<nil>]" {
		h.Skip("this Redis has no lifetimes for fields")
	}
	h.request(func(v visit) {
		for _, command := range []string{
			"hsetex px 10 fields 2 secret-a 1 secret-b 2", "hpersist fields 2 secret-b secret-none", "hpexpire 10 fields 2 secret-cart secret-none",
			"hsetex fnx fields 1 secret-user refused", "hgetex ex 3600 fields 1 secret-user", "hexpire 1 gt fields 1 secret-user",
			"hgetdel fields 2 secret-blank secret-none", "hset secret-c 3", "hexpireat 1 fields 1 secret-c", "expire 3600", "hgetall",
		} {
			name, rest, _ := strings.Cut(command, " ")
			args := []any{name, key}
			for _, word := range strings.Fields(rest) {
				args = append(args, word)
			}
			must(h.T, v.primary.Do(v, args...).Err())
		}
	})
	time.Sleep(20 * time.Millisecond)
	h.request(func(v visit) { v.primary.HGetAll(v, key) })
}

// record starts a server whose spans go to the recorder that it returns.
func (h *hashes) record(options ...httpmw.Option) *spantest.Recorder {
	spans := spantest.New(h.T)
	h.hook = goredis.NewHook(storewrap.WithTracerProvider(spans.Provider))
	h.handler = httpmw.NewHandler(h, append(options, httpmw.WithTracerProvider(spans.Provider), httpmw.WithToken("token"))...)
	return spans
}

func TestSamplingKeepsAllOfAHashOrNone(t *testing.T) {
	t.Setenv("MCPDIAG_SAMPLE", "0.5")
	primary := redistest.Start(t)
	h := &hashes{T: t, primary: primary, replica: redistest.StartHeldReplica(t, primary)}
	spans, kept := h.record(), 0
	for range 40 {
		before := len(spans.Spans())
		racing(setting("secret-cart"), setting("secret-cart"))(h, h.create())
		calls := 0
		for _, span := range spans.Spans()[before:] {
			if strings.HasPrefix(span.Name(), "store ") {
				calls++
			}
		}
		if calls == 18 {
			kept++
		} else if calls != 0 {
			t.Fatalf("%d of a hash's 18 calls were kept", calls)
		}
	}
	report := spans.Analyze(t)
	expectOnly(t, "the sample", report, analyzer.LostUpdate, true)
	if kept == 40 || report.Count(analyzer.LostUpdate) != kept {
		t.Errorf("%d hashes were kept, and %d races found", kept, report.Count(analyzer.LostUpdate))
	}
}

func TestADeleteOfTheKeyReachesItsFields(t *testing.T) {
	primary := redistest.Start(t)
	h := &hashes{T: t, primary: primary, replica: redistest.StartHeldReplica(t, primary)}
	spans, key := h.record(), h.create()
	h.replica.Stall(t, func() {
		h.request(func(v visit) { v.primary.Del(v, key) })
		h.request(func(v visit) { allOnReplica(v, key) })
	})
	expectOnly(t, "the hook", spans.Analyze(t), analyzer.StaleRead, false)
}

func TestHashes(t *testing.T) {
	primary := redistest.Start(t)
	replica := redistest.StartHeldReplica(t, primary)
	for n, tc := range []struct {
		name string
		run  func(h *hashes, key string)
		want analyzer.Kind // empty for a healthy system
	}{
		{"HGET lags", lagging("secret-cart", func(v visit, key string) { v.replica.HGet(v, key, "secret-cart") }), analyzer.StaleRead},
		{"HMGET lags", lagging("secret-cart", func(v visit, key string) { v.replica.HMGet(v, key, "secret-user", "secret-cart") }), analyzer.StaleRead},
		{"HGETALL lags", lagging("secret-cart", allOnReplica), analyzer.StaleRead},
		{"HGETALL lacks a new field", lagging("secret-new", allOnReplica), analyzer.StaleRead},
		{"untyped HGETALL lacks a new field", lagging("secret-new", func(v visit, key string) { v.replica.Do(v, "hgetall", key) }), analyzer.StaleRead},
		{"untyped HGETALL lags", lagging("secret-cart", func(v visit, key string) { v.replica.Do(v, "hgetall", key) }), analyzer.StaleRead},
		{"another field lags", lagging("secret-cart", func(v visit, key string) { v.replica.HGet(v, key, "secret-user") }), ""},
		{"reads go to the primary", lagging("secret-new", func(v visit, key string) { v.primary.HGetAll(v, key) }), ""},
		{"a race on one field", racing(setting("secret-cart"), setting("secret-cart")), analyzer.LostUpdate},
		{"a race of DEL and HSET", racing(replacing, replacing), analyzer.LostUpdate},
		{"a race on two fields", racing(setting("secret-cart"), setting("secret-user")), ""},
		{"a race of HINCRBY", racing(counting, counting), ""},
		{"a field comes and goes in each request", func(h *hashes, key string) {
			h.request(func(v visit) {
				for range 40 {
					field := fresh()
					v.primary.HSet(v, key, field, fresh())
					v.primary.HGetAll(v, key)
					v.primary.HDel(v, key, field)
				}
			})
		}, ""},
		{"the hash expires and is made anew", func(h *hashes, key string) {
			h.request(func(v visit) { v.primary.PExpire(v, key, 10*time.Millisecond) })
			time.Sleep(20 * time.Millisecond)
			h.request(func(v visit) {
				v.primary.HSet(v, key, "secret-cart", fresh())
				v.primary.Expire(v, key, time.Hour)
				v.primary.HGetAll(v, key)
			})
		}, ""},
		{"any commands", anyCommands, ""},
		{"fields expire", fieldLifetimes, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			h := &hashes{T: t, primary: primary, replica: replica, protocol: 2 + n%2}
			var options []httpmw.Option
			if n%3 == 0 {
				options = append(options, httpmw.WithCompactSpans())
			}
			spans := h.record(options...)
			stopPrimary, stopReplica := primary.Monitor(t), replica.Monitor(t)
			for range 6 {
				tc.run(h, h.create())
			}
			h.create() // a replica's reads are judged up to the primary's last command

			var logs decode.Reader
			logs.Read("primary", bytes.NewReader(stopPrimary()))
			logs.Read("replica", bytes.NewReader(stopReplica()))
			hooked, monitored := spans.Analyze(t), analyzer.Analyze(logs.History())
			expectOnly(t, "the hook", hooked, tc.want, true)
			expectOnly(t, "MONITOR", monitored, tc.want, false) // a log does not show whose call is whose
			reports, _ := json.Marshal([]any{hooked, monitored})
			if shown := string(reports) + string(spans.OTLP(t)) + h.headers.String(); strings.Contains(shown, "secret-") {
				t.Error("a field's name or value came out")
			}
		})
	}
}

// expectOnly checks that the report has findings of that kind alone, or that it is OK.
func expectOnly(t *testing.T, source string, r *analyzer.Report, want analyzer.Kind, confirmed bool) {
	t.Helper()
	for _, f := range r.Findings {
		if f.Kind != want || confirmed && f.Confidence != analyzer.Confirmed {
			t.Errorf("%s: %d %s %s: %s %+v", source, f.Count, f.Confidence, f.Kind, f.Message, f.Open)
		}
	}
	if want != "" && len(r.Findings) == 0 || want == "" && r.Verdict != analyzer.OK {
		t.Errorf("%s: want %q, got %s", source, want, r.Headline)
	}
}
