package goredis_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/random"
	"github.com/mcpdiag/mcpdiag/internal/rediscmd"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

const sid = "0123456789abcdef-session"

func hooked(t *testing.T, server *redistest.Server) *redis.Client {
	client := server.Client(t)
	client.AddHook(goredis.NewHook())
	return client
}

// record returns the calls of a request that runs do.
func record(do func(context.Context)) diag.Line {
	recorder := capture.NewRecorder(nil, false)
	recorder.SetSession(sid)
	do(capture.NewContext(context.Background(), recorder))
	return recorder.Line(nil)
}

func TestHookCommands(t *testing.T) {
	server := redistest.Start(t)
	c, other := hooked(t, server), server.Client(t)
	// Each case starts with sid = "old", and without the key "none".
	for _, tc := range []struct {
		name string
		do   func(ctx context.Context)
		want string
	}{
		{"get, set, del", func(ctx context.Context) {
			c.Get(ctx, sid)
			c.Set(ctx, sid, "newer", 0)
			c.GetEx(ctx, sid, time.Hour)
			c.Del(ctx, sid)
			c.Get(ctx, sid)
		}, "read(id)=3B write(id)=5B read(id)=5B delete(id) read(id)[miss]"},
		{"untyped", func(ctx context.Context) {
			c.Do(ctx, "SET", []byte(sid), "newer", "NX")
			c.Do(ctx, "setnx", sid, "newer")
			c.Do(ctx, "GET", sid)
			c.Do(ctx, "psetex", sid, 90000, "x")
			c.Do(ctx, "mget", sid)
		}, "read(id)=3B write(id)=1B read(id)=1B"},
		{"several keys", func(ctx context.Context) {
			c.MGet(ctx, "none", sid)
			c.MSet(ctx, sid, "a", "none", "bc")
			c.Unlink(ctx, sid, "none")
		}, "read(k1)[miss] read(id)=3B write(id)=1B write(k1)=2B delete(id) delete(k1)"},
		{"exists", func(ctx context.Context) {
			c.Exists(ctx, sid)
			c.Exists(ctx, "none")
			c.Exists(ctx, sid, "none")
		}, "exists(id) exists(k1)[miss] exists(id)[opaque] exists(k1)[opaque]"},
		{"refused conditions", func(ctx context.Context) {
			c.SetNX(ctx, sid, "x", 0)
			c.SetNX(ctx, sid, "x", time.Hour)
			c.SetXX(ctx, "none", "x", 0)
			c.SetArgs(ctx, sid, "x", redis.SetArgs{Mode: "NX"})
			c.MSetNX(ctx, "none", "x", sid, "x")
		}, ""},
		{"met conditions", func(ctx context.Context) {
			c.SetXX(ctx, sid, "x", redis.KeepTTL)
			c.SetNX(ctx, "none", "x", 0)
		}, "write(id)=1B write(k1)=1B"},
		{"conditions with GET", func(ctx context.Context) {
			c.SetArgs(ctx, sid, "x", redis.SetArgs{Mode: "NX", Get: true})
			c.SetArgs(ctx, "none", "x", redis.SetArgs{Mode: "XX", Get: true})
			c.SetArgs(ctx, "none", "x", redis.SetArgs{Mode: "NX", Get: true})
			c.SetArgs(ctx, sid, "x", redis.SetArgs{Mode: "XX", Get: true})
		}, "read(id)=3B read(k1)[miss] read(k1)[miss] write(k1)=1B read(id)=3B write(id)=1B"},
		{"swap and take", func(ctx context.Context) {
			c.Do(ctx, "getset", sid, "x")
			c.GetDel(ctx, sid)
			c.GetDel(ctx, sid)
		}, "read(id)=3B write(id)=1B read(id)=1B delete(id) read(id)[miss]"},
		{"expire", func(ctx context.Context) {
			c.Expire(ctx, sid, time.Hour)
			c.ExpireAt(ctx, sid, time.Unix(1, 0))
			c.Expire(ctx, sid, time.Hour)
		}, "exists(id) delete(id) exists(id)[miss]"},
		{"an expiry that Redis refuses", func(ctx context.Context) { c.Do(ctx, "setex", sid, 0, "x") }, "write(id)=1B[err]"},
		{"hash", func(ctx context.Context) {
			c.HGetAll(ctx, "none")
			c.HSet(ctx, "none", "field", "x")
			c.HGet(ctx, "none", "other")
			c.HGetAll(ctx, "none")
		}, "read(k1)[miss] write(k1)=1B[field:1] read(k1)[field:2,miss] read(k1)=1B read(k1)=1B[field:1]"},
		{"the session's own hash", func(ctx context.Context) {
			other.Del(ctx, sid)
			c.HMSet(ctx, sid, "a", 1, "b", 22)
			c.HSetNX(ctx, sid, "a", "refused")
			c.HMGet(ctx, sid, "b", "c")
			c.HIncrBy(ctx, sid, "a", 1)
			c.HDel(ctx, sid, "b")
			c.HExists(ctx, sid, "b")
			c.HLen(ctx, sid)
		}, "write(id)=1B[field:1] write(id)=2B[field:2] read(id)=2B[field:2] read(id)[field:3,miss] " +
			"write(id)[field:1,opaque] delete(id)[field:2] exists(id)[field:2,miss] exists(id)"},
		{"a field's older and newer values", func(ctx context.Context) {
			c.HSet(ctx, "none", "a", "old", "b", "old")
			c.HSet(ctx, "none", "a", "newer")
			c.HGet(ctx, "none", "b")
			other.HSet(ctx, "none", "a", "old", "b", "x")
			c.HMGet(ctx, "none", "a", "b")
		}, "write(k1)=3B[field:1] write(k1)=3B[field:2] write(k1)=5B[field:1] read(k1)=3B[field:2] " +
			"read(k1)=3B[field:1,stale] read(k1)=1B[field:2,changed]"},
		{"a big hash", func(ctx context.Context) {
			fields := map[string]any{}
			for i := range 10_000 {
				fields[fmt.Sprint(i)] = i
			}
			c.HSet(ctx, "none", fields)
			c.HGetAll(ctx, "none")
		}, "write(k1)[opaque] read(k1)[opaque]"},
		{"an old value comes back by APPEND", func(ctx context.Context) {
			c.Get(ctx, sid)
			c.Set(ctx, sid, "ol", 0)
			c.Append(ctx, sid, "d")
			c.Get(ctx, sid)
		}, "read(id)=3B write(id)=2B write(id)[opaque] read(id)=3B"},
		{"rename", func(ctx context.Context) { c.Rename(ctx, sid, "none") }, "write(id)[opaque] write(k1)[opaque]"},
		{"a command's own error", func(ctx context.Context) { c.Incr(ctx, sid) }, "write(id)[opaque]"},
		{"script", func(ctx context.Context) {
			redis.NewScript(`return redis.call("set", KEYS[1], ARGV[1])`).Run(ctx, c, []string{sid}, "x")
		}, "write(id)[opaque]"},
		{"pipeline", func(ctx context.Context) {
			_, _ = c.Pipelined(ctx, func(p redis.Pipeliner) error {
				p.Get(ctx, "none")
				p.Get(ctx, sid)
				p.SetNX(ctx, sid, "refused", 0)
				p.Set(ctx, sid, "x", 0)
				return nil
			})
		}, "read(k1)[miss] read(id)=3B write(id)=1B"},
		{"WATCH aborts, then succeeds", func(ctx context.Context) {
			for _, want := range []error{redis.TxFailedErr, nil} {
				err := c.Watch(ctx, func(tx *redis.Tx) error {
					if tx.Get(ctx, sid); want != nil {
						other.Set(ctx, sid, "rival", 0)
					}
					_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, sid, "x", 0).Err() })
					return err
				}, sid)
				if !errors.Is(err, want) {
					t.Errorf("Watch = %v, want %v", err, want)
				}
			}
		}, "read(id)=3B read(id)=5B write(id)=1B"},
		{"MULTI by hand", func(ctx context.Context) {
			conn := other.Conn()
			conn.AddHook(goredis.NewHook()) // it inherits none in older releases
			defer conn.Close()
			must(t, conn.Process(ctx, redis.NewCmd(ctx, "multi")))
			conn.Get(ctx, sid)
			conn.Set(ctx, sid, "x", 0)
			must(t, conn.Process(ctx, redis.NewCmd(ctx, "discard")))
		}, "read(id)[opaque] write(id)[opaque]"},
		{"out of memory", func(ctx context.Context) {
			other.ConfigSet(ctx, "maxmemory", "1")
			defer other.ConfigSet(ctx, "maxmemory", "0")
			c.Set(ctx, sid, "x", 0)
			c.Append(ctx, sid, "x")
			_, _ = c.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, sid, "xy", 0).Err() })
		}, "write(id)=1B[err] write(id)[err,opaque] write(id)=2B[err]"},
		{"too few arguments", func(ctx context.Context) {
			for _, args := range [][]any{{"get"}, {"set", sid}, {"setex", sid, 1}, {"eval", "", 9, sid}, {"msetex", -1, sid}, {"mset", sid}} {
				c.Do(ctx, args...)
			}
		}, ""},
		{"the package's own commands", func(ctx context.Context) {
			keep := func(value []byte, _ bool) ([]byte, error) { return value, nil }
			store := storewrap.Wrap(goredis.NewStore(c))
			must(t, storewrap.Update(ctx, store, goredis.NewLocker(c, "", storewrap.LockLimits{}), sid, 0, keep))
			must(t, goredis.NewOutbox(c, "", 0).Put(ctx, sid, "1", nil))
		}, "read(id)=3B write(id)=3B"},
	} {
		must(t, errors.Join(other.FlushAll(context.Background()).Err(), other.Set(context.Background(), sid, "old", 0).Err()))
		line := record(tc.do)
		for i := range line {
			line[i].Wait = 0
		}
		if got := line.String(); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", tc.name, got, tc.want)
		}
	}
}

func TestHookRecordsTTL(t *testing.T) {
	c := hooked(t, redistest.Start(t))
	line := record(func(ctx context.Context) {
		c.Set(ctx, sid, "x", time.Hour)
		c.Do(ctx, "setex", sid, 3600, "x")
		c.Set(ctx, sid, "x", time.Hour+time.Millisecond)
		c.SetArgs(ctx, sid, "x", redis.SetArgs{ExpireAt: time.Now().Add(time.Hour)})
		c.Set(ctx, sid, "x", redis.KeepTTL)
		c.GetEx(ctx, sid, time.Hour)
		c.ExpireAt(ctx, sid, time.Now().Add(time.Hour))
		c.GetEx(ctx, "none", time.Hour)
	})
	var got []time.Duration
	for _, e := range line {
		got = append(got, e.TTL.Duration().Round(10*time.Minute))
	}
	if want := []time.Duration{time.Hour, time.Hour, time.Hour, time.Hour, 0, time.Hour, time.Hour, 0}; !reflect.DeepEqual(got, want) {
		t.Errorf("TTLs = %v, want %v", got, want)
	}
}

type (
	jsonMap   map[string]int
	binaryMap map[string]int
	point     struct{ X, Y byte }
	sealed    struct{}
)

func (m jsonMap) MarshalBinary() ([]byte, error)   { return json.Marshal(m) }
func (m binaryMap) MarshalBinary() ([]byte, error) { return fmt.Append(nil, map[string]int(m)), nil }
func (p point) MarshalBinary() ([]byte, error)     { return []byte{p.X, p.Y}, nil }
func (sealed) MarshalBinary() ([]byte, error)      { return []byte(random.Text()), nil }

// encodes reports whether go-redis can send value. Older releases refuse some
// basic types, or panic on a nil pointer.
func encodes(client *redis.Client, value any) (ok bool) {
	defer func() { _ = recover() }()
	return client.Echo(context.Background(), value).Err() == nil
}

func TestHookFingerprintsEveryArgumentType(t *testing.T) {
	server := redistest.Start(t)
	c, bare := hooked(t, server), server.Client(t)
	roundTrip := func(value any) diag.Line {
		return record(func(ctx context.Context) {
			must(t, errors.Join(c.Set(ctx, sid, value, 0).Err(), c.Get(ctx, sid).Err()))
		})
	}
	values := []any{nil, []byte{0, 255}, net.IPv4(192, 0, 2, 1), jsonMap{"a": 1, "b": 2}, point{1, 2}, &point{3, 4}, time.Now()}
	for _, v := range []any{
		"text", true, false, -1, int8(-2), int16(3), int32(4), int64(5), uint(6), uint8(7), uint16(8), uint32(9),
		uint64(1 << 63), uintptr(10), float32(0.1), 1e21, time.Minute,
	} {
		pointer := reflect.New(reflect.TypeOf(v))
		pointer.Elem().Set(reflect.ValueOf(v))
		values = append(values, v, pointer.Interface(), reflect.Zero(pointer.Type()).Interface())
	}
	for _, value := range values {
		if !encodes(bare, value) {
			continue
		}
		if line := roundTrip(value); line[0].Value == 0 || line[0].Value != line[1].Value {
			t.Errorf("%T %[1]v: the fingerprints differ in %v", value, line)
		}
	}
	for _, value := range []any{sealed{}, binaryMap{"a": 1, "b": 2}, new(time.Time)} {
		if line := roundTrip(value); !line[0].Is(diag.Opaque) || line.Suspicious() {
			t.Errorf("%T may encode differently each time, but gave %v", value, line)
		}
	}
}

func TestHookedReplicaShowsAStaleRead(t *testing.T) {
	// A second server that never gets the last write stands for a stalled replica.
	primary, second := hooked(t, redistest.Start(t)), redistest.Start(t)
	reader, bare := hooked(t, second), second.Client(t)
	request := func(value string) string {
		return record(func(ctx context.Context) {
			reader.Get(ctx, sid)
			primary.Set(ctx, sid, value, 0)
			reader.Get(ctx, sid)
		}).String()
	}
	must(t, bare.Set(context.Background(), sid, "its own", 0).Err())
	if got := request("replicated"); got != "read(id)=7B write(k1)=10B read(id)=7B" {
		t.Errorf("a separate database: %s", got)
	}
	must(t, bare.Set(context.Background(), sid, "replicated", 0).Err())
	if got := request("newer"); got != "read(id)=10B write(id)=5B read(id)=10B[stale]" {
		t.Errorf("a replica: %s", got)
	}
}

func TestHookRefusesTheBuffer(t *testing.T) {
	defer func() {
		if message := fmt.Sprint(recover()); !strings.Contains(message, "storewrap.Wrap") {
			t.Errorf("panic: %s", message)
		}
	}()
	goredis.NewHook(storewrap.WithReadYourWrites())
}

// TestTableRefusesWhatRedisRefuses sends random arguments to the commands whose options the table reads.
func TestTableRefusesWhatRedisRefuses(t *testing.T) {
	c, rng := redistest.Start(t).Client(t), mathrand.New(mathrand.NewPCG(1, 1))
	names := strings.Fields("set set set setex psetex getex getdel mset msetnx expire pexpire expireat pexpireat")
	words := strings.Fields("0 1 60 60 60 -1 +1 01 x 9223372036854775807 9223372036854775 nx xx gt lt get ex px exat pxat keepttl persist")
	for range 5000 {
		args := command{names[rng.IntN(len(names))], sid}
		for range rng.IntN(5) {
			args = append(args, words[rng.IntN(len(words))])
		}
		must(t, c.Set(context.Background(), sid, "x", 0).Err()) // GETEX checks its expiry only on a key that exists
		err := c.Do(context.Background(), args...).Err()
		refused := err != nil && !errors.Is(err, redis.Nil)
		if effects := rediscmd.Effects(nil, args, time.Now()); refused != (len(effects) == 0) {
			t.Fatalf("%v: Redis says %v, and the table %+v", args, err, effects)
		}
	}
}

type command []any

func (c command) Len() int          { return len(c) }
func (c command) Text(i int) string { return c[i].(string) }

// breaker fails every batch without touching its commands.
type breaker struct{ redis.Hook }

func (breaker) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(context.Context, []redis.Cmder) error { return errors.New("open circuit") }
}

func TestHookSeesBatchFailedByAnotherHook(t *testing.T) {
	c := hooked(t, redistest.Start(t))
	c.AddHook(breaker{goredis.NewHook()})
	got := record(func(ctx context.Context) {
		_, _ = c.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Get(ctx, sid).Err() })
	})
	if got.String() != "read(id)[err]" {
		t.Errorf("got %v", got)
	}
}
