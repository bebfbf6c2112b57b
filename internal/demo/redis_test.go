package demo_test

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/httpmw"
	"github.com/mcpdiag/mcpdiag/internal/demo"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/internal/report"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
	"github.com/mcpdiag/mcpdiag/storewrap"
	"github.com/mcpdiag/mcpdiag/storewrap/goredis"
)

// cluster is two instances behind round robin, each with Redis clients of its own.
type cluster struct {
	primary, replica *redistest.Server // reads go to the replica, if there is one
	options          []storewrap.Option
	locks, outbox    bool
}

var levels = []int{1, 8, 48}

// drive sends calls on one session at each level, and returns what the client saw and what the spans show.
func (c cluster) drive(t *testing.T, levels ...int) (seen, traced *analyzer.Report) {
	t.Helper()
	spans := spantest.New(t)
	instances := make([]http.Handler, 2)
	for i := range instances {
		client := c.primary.Client(t)
		var from []goredis.StoreOption
		if c.replica != nil {
			from = append(from, goredis.ReadFrom(c.replica.Client(t)))
		}
		server := &demo.Server{Store: storewrap.Wrap(goredis.NewStore(client, from...), append(c.options, storewrap.WithTracerProvider(spans.Provider))...)}
		if c.locks {
			server.Locks = goredis.NewLocker(client, "lock:", storewrap.LockLimits{Wait: time.Minute})
		}
		if c.outbox {
			server.Outbox = goredis.NewOutbox(client, "outbox:", 0)
		}
		instances[i] = httpmw.NewHandler(server, httpmw.WithTracerProvider(spans.Provider), httpmw.WithSource(diag.NewSource()))
	}
	server := httptest.NewServer(demo.RoundRobin(instances...))
	result, err := probe.Run(context.Background(), probe.Config{
		URL: server.URL, Revision: "2025-06-18", Tool: demo.Tool, Calls: 96, Mixed: true, Concurrency: levels, SharedSession: levels != nil, Timeout: time.Minute,
	})
	if server.Close(); err != nil || result.Stopped != nil {
		t.Fatal(err, result)
	}
	return result.Report(), spans.Analyze(t, analyzer.WithSkew(0))
}

func (c cluster) wantCause(t *testing.T, level int, causes ...analyzer.Kind) {
	t.Helper()
	seen, traced := c.drive(t, level)
	if d := traced.Diagnosis; d == nil || d.Confidence != analyzer.Confirmed || !slices.Contains(causes, d.Cause) {
		t.Errorf("diagnosis %+v, want one of %v confirmed", d, causes)
	}
	if o := seen.Overall; o.Dropped+o.Misrouted == 0 || o.Dropped != traced.Overall.Dropped || o.Misrouted != traced.Overall.Misrouted {
		t.Errorf("the client saw %+v, and the spans show %+v", o, traced.Overall)
	}
}

func (c cluster) wantCured(t *testing.T, levels ...int) {
	t.Helper()
	seen, _ := c.drive(t, levels...)
	for _, l := range seen.Levels {
		if o := l.Overall; o.Failed.Count > 0 || o.Failed.Total != 96 {
			t.Errorf("at concurrency %d: %+v", l.Concurrency, o)
		}
	}
	if len(seen.Levels) != len(levels) {
		t.Errorf("%d levels ran", len(seen.Levels))
	}
}

// laggingReplica starts a replica behind a link that stalls at the first large value.
func laggingReplica(t *testing.T, primary *redistest.Server) *redistest.Server {
	return redistest.StartReplica(t, redistest.Relay(t, primary, func(replica io.Writer, output io.Reader) {
		_, _ = io.Copy(&stalling{w: replica}, output)
	}))
}

type stalling struct {
	w       io.Writer
	stalled bool
}

func (s *stalling) Write(p []byte) (int, error) {
	at := bytes.Index(p, []byte("\r\n$42533\r\n"))
	switch {
	case s.stalled:
		return len(p), nil
	case at < 0:
		return s.w.Write(p)
	}
	s.stalled = true
	_, err := s.w.Write(p[:at])
	return len(p), err
}

func TestStaleReadOnRedis(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	cluster{primary: primary, replica: laggingReplica(t, primary)}.wantCause(t, 1, analyzer.StaleRead)

	buffered := cluster{primary: redistest.Start(t), options: []storewrap.Option{storewrap.WithReadYourWrites()}}
	buffered.replica = laggingReplica(t, buffered.primary)
	if seen, _ := buffered.drive(t, 1); seen.Overall.Dropped+seen.Overall.Misrouted > 0 {
		t.Errorf("with the buffer: %+v", seen.Overall)
	}
	// Parallel requests also race, so they need the primary and a lock.
	cluster{primary: primary, options: buffered.options, locks: true}.wantCured(t, levels...)
}

func TestRaceOnRedis(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	cluster{primary: primary}.wantCause(t, 8, analyzer.ConcurrentOverwrite, analyzer.LostUpdate)
	cluster{primary: primary, options: []storewrap.Option{storewrap.WithReadYourWrites()}}.wantCause(t, 48, analyzer.ConcurrentOverwrite, analyzer.LostUpdate)
	cluster{primary: primary, outbox: true}.wantCured(t, levels...)
	if _, traced := (cluster{primary: primary, locks: true}).drive(t, levels...); len(traced.Findings) > 0 || traced.Overall.Failed.Count > 0 {
		t.Errorf("under the lock: %+v", traced.Findings)
	}
}

func setMaxMemory(t *testing.T, client *redis.Client, bytes int) {
	if err := client.ConfigSet(context.Background(), "maxmemory", strconv.Itoa(bytes)).Err(); err != nil {
		t.Error(err)
	}
}

func TestOutOfMemoryOnRedis(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t, "--maxmemory-policy", "noeviction")
	admin := primary.Client(t)
	// The limit falls below what Redis uses as soon as a session exists.
	var watcher sync.WaitGroup
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	watcher.Add(1)
	go func() {
		defer watcher.Done()
		for admin.DBSize(ctx).Val() == 0 && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		setMaxMemory(t, admin, 1)
	}()
	cluster{primary: primary}.wantCause(t, 1, analyzer.FailedWrite)
	watcher.Wait()
	setMaxMemory(t, admin, 0)
	cluster{primary: primary, outbox: true}.wantCured(t, levels...)
}

func runScenario(t *testing.T, s demo.Scenario, client redis.UniversalClient) {
	var terminal report.Terminal
	var out strings.Builder
	if err := s.Run(context.Background(), client, &terminal, func() error { return terminal.Flush(&out) }); err != nil {
		t.Fatal(err)
	}
	before, after, _ := strings.Cut(out.String(), "With the cure")
	cause := map[string]string{"race": "(confirmed)", "html-errors": "non-json-response", "pool": "no-session-affinity (confirmed)"}[s.Name]
	if cause == "" {
		cause = s.Name + " (confirmed): write 42533B then read 142B"
	}
	// JSONErrors makes failures readable, and does not make them go away.
	verdict := cmp.Or(map[string]string{"html-errors": "FAULT  error-response"}[s.Name], "OK  no fault")
	if !strings.Contains(before, cause) || strings.Count(after, " 0 of 200 (0%)") != 2 || !strings.Contains(after, verdict) {
		t.Error(out.String())
	}
}

func TestScenarios(t *testing.T) {
	for _, s := range demo.Scenarios {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			runScenario(t, s, nil)
		})
	}
}

func TestScenariosLeaveRedisAsItWas(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client(t)
	client.Set(context.Background(), "theirs", "1", 0)
	for _, s := range demo.Scenarios {
		if s.OnRedis {
			runScenario(t, s, client)
		}
	}
	stats := client.Info(context.Background(), "commandstats").Val()
	if keys := client.Keys(context.Background(), "*").Val(); !slices.Equal(keys, []string{"theirs"}) || strings.Contains(stats, "config") || !strings.Contains(stats, "cmdstat_get:") {
		t.Errorf("keys %v after\n%s", keys, stats)
	}
}
