package decode_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
)

// monitor starts recording, and returns what ends it.
func monitor(t *testing.T, server *redistest.Server) (stop func() []byte) {
	conn := must(net.Dial("tcp", server.Addr))
	t.Cleanup(func() { _ = conn.Close() })
	must(io.WriteString(conn, "MONITOR\r\n"))
	lines := bufio.NewReader(conn)
	log := must(lines.ReadBytes('\n'))
	return func() []byte {
		server.Client(t).Echo(context.Background(), "the end")
		for !bytes.HasSuffix(log, []byte("\"the end\"\r\n")) {
			log = append(log, must(lines.ReadBytes('\n'))...)
		}
		return log
	}
}

func value(n int) string { return fmt.Sprintf("%s \"é\\\x00\n%d", canary, n) }

// races counts the saves by which a connection that stands for one request replaced a value that it had not seen.
func races(h *diag.History) (n int) {
	type use struct {
		key        diag.ID
		connection [8]byte
	}
	current, seen := map[diag.ID]diag.ID{}, map[use]diag.ID{}
	for _, op := range h.Ops.All() {
		last := seen[use{op.Key, op.Parent}]
		if op.Kind == diag.Write && !op.Is(diag.Pooled) && last != 0 && last != current[op.Key] {
			n++
		}
		current[op.Key], seen[use{op.Key, op.Parent}] = op.Value, op.Value
	}
	return n
}

func TestMonitorOfHealthyPool(t *testing.T) {
	server := redistest.Start(t)
	for _, steps := range []string{"rw", "rwrw", "rww", "rrww", "rrrrrw"} {
		for _, fifo := range []bool{false, true} {
			for _, sessions := range []int{1, 3, 40} {
				t.Run(fmt.Sprint(steps, " fifo=", fifo, " sessions=", sessions), func(t *testing.T) {
					client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 5, MinIdleConns: 5, PoolFIFO: fifo})
					defer client.Close()
					stop, locks := monitor(t, server), make([]sync.Mutex, sessions)
					var workers sync.WaitGroup
					for worker := range 4 {
						workers.Add(1)
						go func() {
							defer workers.Done()
							rng := rand.New(rand.NewPCG(uint64(worker), 0))
							for request := range 40 {
								n := rng.IntN(sessions)
								locks[n].Lock()
								for i, step := range steps {
									if key := fmt.Sprint(canary, n); step == 'r' {
										client.Get(context.Background(), key)
									} else {
										client.Set(context.Background(), key, value(worker*1e4+request*10+i), 0)
									}
								}
								locks[n].Unlock()
							}
						}()
					}
					workers.Wait()
					h := read(stop()).History()
					if h.Ops.Len() != 160*len(steps) || races(h) > 0 {
						t.Errorf("%d calls, %d races", h.Ops.Len(), races(h))
					}
				})
			}
		}
	}
}

func TestMonitorShowsSavesOverEachOther(t *testing.T) {
	server := redistest.Start(t)
	ctx, a, b, stop := context.Background(), server.Client(t), server.Client(t), monitor(t, server)
	a.Set(ctx, canary, value(0), 0)
	a.Get(ctx, canary)
	b.Get(ctx, canary)
	a.Set(ctx, canary, value(1), 0)
	b.Set(ctx, canary, value(2), 0)
	log := stop()
	r := read(log)
	if n := races(r.History()); n != 1 {
		t.Errorf("%d races, want 1", n)
	}
	if size := r.History().Ops.At(0).Size; int(size) != len(value(0)) || !told(r, "no proof that no write failed") {
		t.Errorf("size %d, want %d; notices %q", size, len(value(0)), r.Notices)
	}
}

// With a buffer, a request's reload never reaches Redis.
func TestMonitorOfRequestsThatSaveTwice(t *testing.T) {
	server := redistest.Start(t)
	ctx, clients, stop := context.Background(), []*redis.Client{server.Client(t), server.Client(t)}, monitor(t, server)
	for round := range 20 {
		for step := range 6 {
			if client := clients[step%2]; step < 2 {
				client.Get(ctx, canary)
			} else {
				client.Set(ctx, canary, value(round*10+step), 0)
			}
		}
	}
	if h := read(stop()).History(); races(h) == 0 {
		t.Error(spell(h))
	}
}

func TestMonitorOfReplica(t *testing.T) {
	primary := redistest.Start(t)
	replica := redistest.StartReplica(t, primary)
	ctx, writer, reader := context.Background(), primary.Client(t), replica.Client(t)
	for _, lags := range []bool{false, true} {
		stopPrimary, stopReplica := monitor(t, primary), monitor(t, replica)
		for n := range 5 {
			writer.Set(ctx, canary, value(n), 0)
			writer.Wait(ctx, 1, 0)
			reader.Get(ctx, canary)
		}
		if lags {
			reader.Do(ctx, "REPLICAOF", "NO", "ONE")
			writer.Set(ctx, canary, value(99), 0)
			reader.Get(ctx, canary)
		}
		replicaLog := stopReplica()
		r := analyze(t, replicaLog, stopPrimary())
		if stale := r.Count(analyzer.StaleRead); lags && stale != 1 || !lags && len(r.Findings) > 0 {
			t.Errorf("lags=%v: %s", lags, digest(r))
		}
	}
}

func TestRecordedMonitor(t *testing.T) {
	r := analyze(t, recording("replica-stall", "monitor-primary.log"), recording("replica-stall", "monitor-replica.log"))
	if r.Diagnosis == nil || r.Diagnosis.Cause != analyzer.StaleRead {
		t.Error(digest(r))
	}
}

const monitorLog = `OK
1800000000.000001 [0 [::1]:5000] "set" "CANARY" "a\"b\\" "EX" "60"
1800000000.000002 [0 unix:/run/redis.sock] "GET" "CANARY"
1800000000.000003 [0 lua] "SETEX" "CANARY" "60" "\xc3\xa9"
1800000000.000004 [3 10.0.0.1:5000] "MGET" "CANARY" "CANARY2"
1800000000.000005 [0 10.0.0.1:5000] "PING"
1800000000.000006 [0 10.0.0.1:5000] "DEL" "CANARY"
`

func TestMonitorLines(t *testing.T) {
	wantDigest(t, analyze(t, []byte(monitorLog+"Error: Server closed the connection\n")), "0 requests, 6 calls")
	for _, damage := range [][2]string{{`"GET" "CANARY"`, `"GET" "CANARY`}, {"1800000000.000002", "18000x0000.000002"}, {"1800000000.000002", "#"}} {
		r := read([]byte(strings.Replace(monitorLog, damage[0], damage[1], 1)))
		if got := fmt.Sprint(r.Damage); got != "[input1: line 3: not a line of MONITOR output]" {
			t.Errorf("%s: %s", damage[1], got)
		}
	}
}

// logOf makes a log of lines that give seconds, a client's port or "unix", and a command.
func logOf(lines string) (text []byte) {
	for _, line := range strings.Split(lines, ";") {
		words := strings.Fields(line)
		client := strings.Replace("127.0.0.1:"+words[1], "127.0.0.1:unix", "unix:/redis.sock", 1)
		text = fmt.Appendf(text, "%.6f [0 %s] \"%s\"\n", 1.8e9+must(strconv.ParseFloat(words[0], 64)), client, strings.Join(words[2:], `" "`))
	}
	return text
}

// spell lists calls with their sizes, lifetimes and flags.
func spell(h *diag.History) string {
	var calls []string
	for _, op := range h.Ops.All() {
		text := op.Kind.String()
		if op.Size >= 0 {
			text += fmt.Sprint("=", op.Size)
		}
		if op.TTL != 0 {
			text += fmt.Sprint("/", op.TTL.Duration())
		}
		for i, flag := range []diag.OpFlags{diag.Miss, diag.Opaque, diag.Unacknowledged, diag.Pooled, diag.FromReplica} {
			if op.Is(flag) {
				text += "," + []string{"miss", "opaque", "unacknowledged", "pooled", "replica"}[i]
			}
		}
		calls = append(calls, text)
	}
	return strings.Join(calls, " ")
}

func TestMonitorReplay(t *testing.T) {
	for _, c := range []struct{ primary, replica, want string }{
		{primary: "1 1 SETEX k 5 a; 2 1 GET k; 6 1 GET k; 7 1 GET k", want: "write=1/5s read=1 read,opaque read,miss"},
		{primary: "1 1 SET k a; 2 1 PEXPIRE k 100; 3 1 GET k; 4 1 EXPIRE k 9", want: "write=1 exists/100ms read,miss exists,miss"},
		{primary: "1 1 SET k a EX 2; 2 1 PERSIST k; 9 1 GET k", want: "write=1/2s exists read=1"},
		{primary: "1 1 SET k a EX 2; 2 1 SET k bb KEEPTTL; 9 1 GET k", want: "write=1/2s write=2 read,miss"},
		{primary: "1 1 SET k a EX 2; 2 1 EXPIRE k 5 GT; 4 1 GET k; 9 1 GET k", want: "write=1/2s exists read,opaque read,miss"},
		{primary: "1 1 SET k a; 2 1 SETEX k 0 bb; 3 1 GET k", want: "write=1 read=1"},
		{primary: "1 1 SET k a; 2 1 SET k bb NX; 3 1 GETDEL k; 4 1 SET k c XX", want: "write=1 exists read=1 delete exists,miss"},
		{primary: "1 1 SET k a NX; 2 1 GET k", want: "write=1,opaque,unacknowledged read,opaque"},
		{primary: "1 1 SET k a; 2 1 FLUSHALL; 3 1 GET k; 4 1 GET other", want: "write=1 read,miss read,miss"},
		{primary: "1 unix GET k; 2 unix SET k a; 3 1 GET k", want: "read,pooled write=1,pooled read=1"},
		{primary: "1 1 EVAL script 1 k; 2 1 HSET k f v; 3 1 HGET k f", want: "write=1 read=1"},
		{
			primary: "1 1 SET k a; 2 1 SET k bb IFDEQ x; 3 2 SET k ccc IFDEQ x; 4 1 EXPIRE k 9; 9 1 PING",
			replica: "1.001 7 SET k a; 2.001 7 SET k bb; 4.001 7 PEXPIREAT k 1800000013000; 5 8 GET k",
			want:    "write=1 write=2 write=3,opaque,unacknowledged exists/9s,opaque read=2,replica",
		},
	} {
		logs := [][]byte{logOf(c.primary)}
		if c.replica != "" {
			logs = append(logs, logOf(c.replica))
		}
		h := read(logs...).History()
		if got := spell(h); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.primary, got, c.want)
		}
		for _, op := range h.Ops.All() {
			if !op.Is(diag.Connection) || !op.Parent.IsValid() || op.Is(diag.Deduced) == op.Mutates() {
				t.Errorf("%s: a %s has flags %b", c.primary, op.Kind, op.Flags)
			}
		}
	}
}

// The replay must agree with what Redis answered, wherever it claims to know.
func TestMonitorReplayAgreesWithRedis(t *testing.T) {
	server := redistest.Start(t)
	ctx, client, stop := context.Background(), server.Client(t), monitor(t, server)
	commands := []string{
		"SET K V", "SET K V NX", "SET K V XX", "SET K V KEEPTTL", "SET K V EX 99", "SET K V EX 0", "SET K V NX XX", "SETNX K V", "SETEX K 0 V",
		"MSETNX K V k0 V", "DEL K", "EXPIRE K 99", "EXPIRE K 0", "PEXPIREAT K 5", "PERSIST K", "APPEND K V", "RENAME K k1", "FLUSHDB",
	}
	rng := rand.New(rand.NewPCG(1, 2))
	var sizes []int
	for range 2000 {
		key := fmt.Sprint("k", rng.IntN(3))
		var args []any
		for _, word := range strings.Fields(commands[rng.IntN(len(commands))]) {
			args = append(args, cmp.Or(map[string]string{"K": key, "V": strings.Repeat("v", 1+rng.IntN(99))}[word], word))
		}
		client.Do(ctx, args...)
		sizes = append(sizes, len(client.Get(ctx, key).Val()))
	}
	reads, known := 0, 0
	for _, op := range read(stop()).History().Ops.All() {
		if op.Kind != diag.Read {
			continue
		}
		if op.Is(diag.Miss) || op.Size >= 0 {
			known++
			if max(int(op.Size), 0) != sizes[reads] {
				t.Fatalf("read %d: deduced %d bytes, and Redis returned %d", reads, op.Size, sizes[reads])
			}
		}
		reads++
	}
	if reads != len(sizes) || known < reads/2 {
		t.Errorf("%d reads, of which %d are known", reads, known)
	}
}

// This is why a write that MONITOR prints counts as acknowledged.
func TestMonitorOmitsRefusedWrites(t *testing.T) {
	primary := redistest.Start(t)
	ctx, replica := context.Background(), redistest.StartReplica(t, primary)
	must(0, primary.Client(t).ConfigSet(ctx, "maxmemory", "1").Err())
	for refusal, server := range map[string]*redistest.Server{"OOM": primary, "READONLY": replica} {
		stop := monitor(t, server)
		err := server.Client(t).Set(ctx, "k", "v", 0).Err()
		if calls := spell(read(stop()).History()); !strings.HasPrefix(fmt.Sprint(err), refusal) || calls != "" {
			t.Errorf("%s: error %v, calls %q", refusal, err, calls)
		}
	}
}

func TestMonitorTellsAPool(t *testing.T) {
	// Requests that load twice and save twice, one after another, and now and then change connections.
	var lines []string
	for i, client := range "1111" + "2222" + "1211" + "1112" + "1111" + "2222" {
		command := []string{"GET k", fmt.Sprint("SET k ", i)}[i%4/2]
		lines = append(lines, fmt.Sprintf("10.%03d %c %s", i, client, command))
	}
	if got := spell(read(logOf(strings.Join(lines, ";"))).History()); strings.Count(got, "pooled") != len(lines) {
		t.Error(got)
	}
}

func TestMonitorKeysJoinTheirSessions(t *testing.T) {
	const session = "1f737392-6eca-49c0-b924-ec316f787058"
	request := otlpLine(spans{stub(1, 0, "mcp.method.name", "ping", "mcp.session.id", session)})
	for key, owners := range map[string]int{
		session: 1, "app:mcp-" + session: 1, "s:{" + session + "}:queue": 1, "SESSION" + session: 1, "otp:user:73411212": 0,
	} {
		h := read(logOf("1 1 GET "+key), request).History()
		if h.Owners.Len() != owners || owners > 0 && *h.Owners.At(0) != (diag.Owner{Key: h.Ops.At(0).Key, Session: diag.Pseudonym(session)}) {
			t.Errorf("%s: %d owners, want %d", key, h.Owners.Len(), owners)
		}
	}
}

func TestMonitorGivesUpNoKeyOrValue(t *testing.T) {
	a, b := read(logOf("1 1 SET otp:1 1234")).History(), read(logOf("1 1 SET otp:2 5678")).History()
	if *a.Ops.At(0) != *b.Ops.At(0) {
		t.Errorf("the model depends on a key or a value: %v, %v", a.Ops.At(0), b.Ops.At(0))
	}
}

func TestLogsThatMayHideLagClearNothing(t *testing.T) {
	const (
		primary = "1.010 [0 app:1] \"SET\" \"k\" \"a\"\n1.020 [0 app:1] \"SET\" \"k\" \"b\"\n1.090 [0 app:1] \"SET\" \"k\" \"c\"\n"
		replica = "1.025 [0 link:1] \"SET\" \"k\" \"a\"\n1.026 [0 app:2] \"GET\" \"k\"\n1.035 [0 link:1] \"SET\" \"k\" \"b\"\n1.105 [0 link:1] \"SET\" \"k\" \"c\"\n"
	)
	micros := strings.NewReplacer("1.", "1800000001.", " [0", "000 [0", "app:", "10.0.0.1:", "link:", "10.0.0.2:")
	first, second := []byte(micros.Replace(primary)), []byte(micros.Replace(replica))
	for _, logs := range [][][]byte{{first}, {second}, {first, second}} {
		if r := analyze(t, logs...); r.Verdict != analyzer.Unknown || r.Summary.StoreOps == 0 {
			t.Errorf("%s: %s", r.Verdict, r.Headline)
		}
	}
}
