package decode_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/analyzer"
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
					if r := analyze(t, stop()); r.Summary.StoreOps != 160*len(steps) || len(r.Errors()) > 0 {
						t.Error(digest(r))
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
	wantDigest(t, analyze(t, log), "0 requests, 5 calls; 1 suspected lost-update error")
	r := read(log)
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
	if r := analyze(t, stop()); r.Count(analyzer.LostUpdate) == 0 {
		t.Error(digest(r))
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

func TestMonitorLookAlikes(t *testing.T) {
	log := func(lines ...string) []byte {
		var text []byte
		for _, line := range lines {
			words := strings.Fields(line) // seconds, client, command
			text = fmt.Appendf(text, "18000000%s000 [0 127.0.0.1:%s] \"%s\"\n", words[0], words[1], strings.Join(words[2:], `" "`))
		}
		return text
	}
	const warned = " calls; 1 suspected lost-update warning"
	fill := []string{"20.000 1 GET k", "20.001 2 GET k", "20.002 1 SET k a", "20.003 2 SET k b"}
	wantDigest(t, analyze(t, log(fill...)), "0 requests, 4"+warned)
	for _, expired := range []string{"10.000 3 SETEX k 5 old", "10.000 3 SET k old PX 5000"} {
		wantDigest(t, analyze(t, log(append([]string{expired}, fill...)...)), "0 requests, 5"+warned)
	}
	wantDigest(t, analyze(t, log(append([]string{"10.000 3 SET k old EX 60"}, fill...)...)), "0 requests, 5 calls; 1 suspected lost-update error")
	// Requests that load twice and save twice, one after another, and now and then change connections.
	var pooled []string
	for i, client := range "1111" + "2222" + "1211" + "1112" + "1111" + "2222" {
		command := []string{"GET k", fmt.Sprint("SET k ", i)}[i%4/2]
		pooled = append(pooled, fmt.Sprintf("10.%03d %c %s", i, client, command))
	}
	wantDigest(t, analyze(t, log(pooled...)), "0 requests, 24 calls")
	// A connection that outlives its request saves blindly in a later one.
	wantDigest(t, analyze(t, log("10.000 1 SET k old", "10.001 1 GET k", "11.000 2 GET k", "11.001 2 SET k a", "40.000 1 SET k b")), "0 requests, 5 calls")
}
