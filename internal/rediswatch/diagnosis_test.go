package rediswatch_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/probetest"
	"github.com/mcpdiag/mcpdiag/internal/redistest"
	"github.com/mcpdiag/mcpdiag/internal/rediswatch"
	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

func newWatcher(t *testing.T, nodes ...*redistest.Server) *rediswatch.Watcher {
	config := rediswatch.Config{Timeout: probe.DefaultTimeout}
	for _, node := range nodes {
		config.URLs = append(config.URLs, "redis://"+node.Addr)
	}
	watcher, err := rediswatch.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return watcher
}

// ample is a budget that leaves the plan the same on a slow machine.
const ample = time.Hour

// probeWatching probes a server. It checks that the saved run gives the same
// findings, and that no key and no value is in it or in the report.
func probeWatching(t *testing.T, server *queueServer, nodes ...*redistest.Server) *analyzer.Report {
	t.Helper()
	t.Cleanup(server.close)
	result, report := probetest.Run(t, probe.Config{URL: probetest.Start(t, server), Watcher: newWatcher(t, nodes...), Budget: ample})
	var saved bytes.Buffer
	if err := result.Save(&saved); err != nil {
		t.Fatal(err)
	}
	if text := saved.String() + asJSON(report); strings.Contains(text, canary) {
		t.Error("a key or a value came out")
	}
	var reader decode.Reader
	reader.Read("saved", &saved)
	history := reader.History()
	for call := range index.New(history).Calls() {
		if call.Is(diag.Pooled) && call.Actor != index.None {
			t.Fatal("a call that one of several requests made was given to a request")
		}
	}
	again := analyzer.Analyze(history)
	if got, want := gist(again), gist(report); got != want || len(reader.Damage) > 0 {
		t.Errorf("the saved run gives\n%s\nand the probe gave\n%s\ndamage: %v", got, want, reader.Damage)
	}
	t.Log(report.Headline)
	return report
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// gist is a report without what only a live probe can add.
func gist(r *analyzer.Report) string {
	findings := slices.Clone(r.Findings)
	for i := range findings {
		findings[i].Advice = analyzer.Advice{}
	}
	return asJSON([]any{r.Verdict, r.Diagnosis, r.Summary.StoreOps, findings})
}

// wantConfirmed checks the diagnosis, and that no other cause is confirmed. An empty cause wants none confirmed.
func wantConfirmed(t *testing.T, r *analyzer.Report, cause analyzer.Kind) {
	t.Helper()
	if cause != "" && (r.Diagnosis == nil || *r.Diagnosis != analyzer.Diagnosis{Cause: cause, Confidence: analyzer.Confirmed}) {
		t.Errorf("want %s confirmed, got %s\n%s", cause, r.Headline, details(r))
	}
	for _, f := range r.Findings {
		e, _ := analyzer.Explain(f.Kind)
		if e.IsCause && f.Confidence == analyzer.Confirmed && f.Kind != cause {
			t.Errorf("%s is confirmed: %s\n%s", f.Kind, f.Message, details(r))
		}
	}
}

func details(r *analyzer.Report) string {
	text := strings.Join(r.Notices, "\n")
	for _, f := range r.Findings {
		text += fmt.Sprintf("\n%d %s %s: %s; open: %s", f.Count, f.Confidence, f.Kind, f.Message, asJSON(f.Open))
	}
	return text
}

func wantNotice(t *testing.T, notices []string, part string) {
	t.Helper()
	if !strings.Contains(strings.Join(notices, "\n"), part) {
		t.Errorf("no notice says %q: %q", part, notices)
	}
}

// system sets up a server and its Redis. It returns the replicas that the probe is given.
type system func(t *testing.T, s *queueServer, primary *redistest.Server) (replicas []*redistest.Server)

func lagsOnLargeValues(t *testing.T, s *queueServer, primary *redistest.Server) []*redistest.Server {
	replica := laggingReplica(t, primary, largeValues)
	s.readFrom, s.wait = []string{replica.Addr}, 2*time.Millisecond
	return []*redistest.Server{replica}
}

func lagsAlways(t *testing.T, s *queueServer, primary *redistest.Server) []*redistest.Server {
	replica := laggingReplica(t, primary, always(time.Hour))
	s.readFrom = []string{replica.Addr}
	return []*redistest.Server{replica}
}

func splitsReads(t *testing.T, s *queueServer, primary *redistest.Server) []*redistest.Server {
	replica := laggingReplica(t, primary, always(time.Second))
	s.readFrom = []string{primary.Addr, replica.Addr}
	return []*redistest.Server{replica}
}

// fullForLargeValues has no room while the server handles tools/list. A fixed
// limit would do the same only as long as the number of connections stays fixed.
func fullForLargeValues(t *testing.T, s *queueServer, primary *redistest.Server) []*redistest.Server {
	client := primary.Client(t)
	s.aroundSave = func(size int, save func()) {
		if size > 8<<10 {
			client.ConfigSet(background, "maxmemory", "1")
			defer client.ConfigSet(background, "maxmemory", "0")
		}
		save()
	}
	return nil
}

func fullWithReplica(t *testing.T, _ *queueServer, primary *redistest.Server) []*redistest.Server {
	replica := redistest.StartReplica(t, primary)
	check(t, primary.Client(t).ConfigSet(background, "maxmemory", "1").Err())
	return []*redistest.Server{replica}
}

func evicts(t *testing.T, _ *queueServer, primary *redistest.Server) []*redistest.Server {
	limitMemory(t, primary, 2<<20, "allkeys-lru")
	client, filler := primary.Client(t), strings.Repeat(canary, 5000)
	repeat(t, 2*time.Millisecond, func(n int) { client.Set(background, fmt.Sprint("cache:", n), filler, 0) })
	return nil
}

func races(_ *testing.T, s *queueServer, _ *redistest.Server) []*redistest.Server {
	s.racy = true
	return nil
}

func waitsForReplica(t *testing.T, s *queueServer, primary *redistest.Server) []*redistest.Server {
	replica := redistest.StartReplica(t, primary)
	s.readFrom, s.wait = []string{replica.Addr}, time.Minute
	return []*redistest.Server{replica}
}

func ignoresLaggingReplica(t *testing.T, _ *queueServer, primary *redistest.Server) []*redistest.Server {
	return []*redistest.Server{laggingReplica(t, primary, always(200*time.Millisecond))}
}

// busy adds other users to a system.
func busy(build system) system {
	return func(t *testing.T, s *queueServer, primary *redistest.Server) []*redistest.Server {
		replicas := build(t, s, primary)
		otherUsers(t, primary, replicas...)
		return replicas
	}
}

// inHashes makes a system keep its sessions in hashes.
func inHashes(build system) system {
	return func(t *testing.T, s *queueServer, primary *redistest.Server) []*redistest.Server {
		s.hashes = true
		return build(t, s, primary)
	}
}

func evictsOthers(t *testing.T, _ *queueServer, primary *redistest.Server) []*redistest.Server {
	replica := redistest.StartReplica(t, primary)
	limitMemory(t, primary, 3<<20, "volatile-ttl")
	otherUsers(t, primary, replica)
	client := primary.Client(t)
	testenv.Await(t, "evictions", func() bool { return infoNumber(client, "evicted_keys") > 0 })
	return []*redistest.Server{replica}
}

func TestDiagnosis(t *testing.T) {
	for n, c := range []struct {
		name  string
		build system
		cause analyzer.Kind // empty for a healthy system
	}{
		{"large values lag", lagsOnLargeValues, analyzer.StaleRead},
		{"every reply to initialize is lost to lag", busy(lagsAlways), analyzer.StaleRead},
		{"half the reads go to a lagging replica", splitsReads, analyzer.StaleRead},
		{"large values are refused", fullForLargeValues, analyzer.FailedWrite},
		{"every write is refused, beside a replica", fullWithReplica, analyzer.FailedWrite},
		{"eviction", evicts, analyzer.StoreLostKey},
		{"the race", races, analyzer.ConcurrentOverwrite},
		{"healthy and reading from a replica", waitsForReplica, ""},
		{"healthy beside a lagging replica", ignoresLaggingReplica, ""},
		{"healthy among other users", evictsOthers, ""},
		{"hashes: large values lag", inHashes(lagsOnLargeValues), analyzer.StaleRead},
		{"hashes: the race", inHashes(races), analyzer.ConcurrentOverwrite},
		{"hashes: healthy and reading from a replica", inHashes(waitsForReplica), ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			primary := redistest.Start(t)
			server := &queueServer{primary: primary.Addr, pooled: n%3 > 0}
			r := probeWatching(t, server, append(c.build(t, server, primary), primary)...)
			wantConfirmed(t, r, c.cause)
			if c.cause == analyzer.FailedWrite && !strings.Contains(r.Headline, "out of memory") {
				t.Errorf("the first line does not say why the store refused: %s", r.Headline)
			}
			if c.cause == "" && (r.Verdict != analyzer.OK || r.Summary.StoreOps == 0) {
				t.Errorf("%s, with %d store calls\n%s", r.Headline, r.Summary.StoreOps, details(r))
			}
		})
	}
}

func TestLagThatNoClientFeelsIsAWarning(t *testing.T) {
	primary := redistest.Start(t)
	server := &queueServer{primary: primary.Addr, pooled: true, buffers: true}
	replica := laggingReplica(t, primary, always(time.Hour))
	server.readFrom = []string{replica.Addr}
	t.Cleanup(server.close)
	_, r := probetest.Run(t, probe.Config{URL: probetest.Start(t, server), Watcher: newWatcher(t, primary, replica), Calls: 12})
	if r.Verdict != analyzer.OK || r.Count(analyzer.StaleRead) == 0 || r.Count(analyzer.StoreLostKey) > 0 ||
		!strings.Contains(r.Findings[0].Message, "still lags") || strings.Contains(r.Findings[0].Advice.Cure, "buffer") {
		t.Errorf("%s\n%s", r.Headline, details(r))
	}
}

// dropsSome makes a server lose every fifth tools/list before it saves anything.
func dropsSome(s *queueServer) {
	var lists atomic.Int64
	s.before = func(w http.ResponseWriter, method, _ string) bool {
		drop := method == "tools/list" && lists.Add(1)%5 == 0
		if drop {
			w.WriteHeader(http.StatusAccepted)
		}
		return drop
	}
}

func TestOtherUsersCountersConfirmNothing(t *testing.T) {
	primary := redistest.Start(t)
	server := &queueServer{primary: primary.Addr, pooled: true}
	dropsSome(server)
	r := probeWatching(t, server, append(evictsOthers(t, server, primary), primary)...)
	wantConfirmed(t, r, "")
	wantNotice(t, r.Notices, "that it evicted")
	wantNotice(t, r.Notices, "that it refused with the error READONLY")
	if r.Verdict != analyzer.Fault {
		t.Error(r.Headline)
	}
}

func TestWrongRedis(t *testing.T) {
	primary, wrong := redistest.Start(t), redistest.Start(t)
	server := &queueServer{primary: primary.Addr, pooled: true}
	splitsReads(t, server, primary)
	limitMemory(t, wrong, 1<<20, "noeviction")
	otherUsers(t, wrong)
	r := probeWatching(t, server, wrong)
	wantNotice(t, r.Notices, "no command on the probe's sessions reached this Redis")
	if r.Summary.StoreOps != 0 || r.Diagnosis == nil || r.Diagnosis.Cause == analyzer.FailedWrite {
		t.Errorf("%s, with %d store calls", r.Headline, r.Summary.StoreOps)
	}
}

func TestReplicaThatWasNotGiven(t *testing.T) {
	primary := redistest.Start(t)
	server := &queueServer{primary: primary.Addr, pooled: true}
	replica := lagsOnLargeValues(t, server, primary)[0]
	r := probeWatching(t, server, primary)
	wantConfirmed(t, r, "")
	wantNotice(t, r.Notices, "has a replica at "+replica.Addr)
	if r.Diagnosis == nil || r.Diagnosis.Cause != analyzer.StaleRead {
		t.Errorf("%s\n%s", r.Headline, details(r))
	}
	if stats := replica.Client(t).Info(background, "commandstats").Val(); strings.Contains(stats, "cmdstat_monitor") {
		t.Error("the replica was contacted")
	}
}

func TestWithoutMonitor(t *testing.T) {
	for want, build := range map[analyzer.Diagnosis]system{
		{Cause: analyzer.FailedWrite, Confidence: analyzer.Confirmed}:  fullForLargeValues,
		{Cause: analyzer.StoreLostKey, Confidence: analyzer.Suspected}: evicts,
		{Cause: analyzer.StaleRead, Confidence: analyzer.Suspected}:    lagsOnLargeValues,
	} {
		primary := redistest.Start(t, "--rename-command", "MONITOR", "")
		server := &queueServer{primary: primary.Addr, pooled: true}
		build(t, server, primary)
		r := probeWatching(t, server, primary)
		if r.Diagnosis == nil || *r.Diagnosis != want {
			t.Fatalf("want %v, got %s\n%s", want, r.Headline, details(r))
		}
		if step := r.Findings[0].Advice.Settle; strings.Contains(step, "INFO") || strings.Contains(step, "--redis") {
			t.Errorf("it advises what was just done: %s", step)
		}
		wantNotice(t, r.Notices, "MONITOR is not available")
	}
}

func TestLostKeysAreToldApart(t *testing.T) {
	for name, c := range map[string]struct {
		command func(key string) []any
		cause   analyzer.Kind
	}{
		"a flush":  {func(string) []any { return []any{"FLUSHALL"} }, analyzer.StoreLostKey},
		"a delete": {func(key string) []any { return []any{"DEL", key} }, ""},
		"a rename": {func(key string) []any { return []any{"RENAME", key, "elsewhere"} }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			primary := redistest.Start(t)
			client, pings := primary.Client(t), new(atomic.Int64)
			r := probeWatching(t, &queueServer{primary: primary.Addr, pooled: true, before: func(_ http.ResponseWriter, method, key string) bool {
				if method == "ping" && pings.Add(1)%20 == 0 {
					client.Do(background, c.command(key)...)
				}
				return false
			}}, primary)
			wantConfirmed(t, r, c.cause)
		})
	}
}

// From afar, the nodes' clocks are known less closely than a write and its reload lie apart.
func TestDistantProbe(t *testing.T) {
	for cause, build := range map[analyzer.Kind]system{analyzer.StaleRead: lagsOnLargeValues, "": waitsForReplica} {
		primary := redistest.Start(t)
		server := &queueServer{primary: primary.Addr, pooled: true}
		replica := build(t, server, primary)[0]
		r := probeWatching(t, server, relay(t, primary.Addr, always(2*time.Millisecond)), relay(t, replica.Addr, always(9*time.Millisecond)))
		wantConfirmed(t, r, cause)
		if cause == "" && r.Verdict == analyzer.Fault {
			t.Errorf("%s\n%s", r.Headline, details(r))
		}
	}
}

// awaitReadings waits until the watch has asked a node for INFO a few more times.
func awaitReadings(t *testing.T, node *redistest.Server) {
	client, polls := node.Client(t), 0
	byWatch := func() (calls int) {
		_, rest, _ := strings.Cut(client.Info(background, "commandstats").Val(), "cmdstat_info:calls=")
		_, _ = fmt.Sscanf(rest, "%d", &calls)
		polls++
		return calls - polls
	}
	before := byWatch()
	testenv.Await(t, "the watch's readings", func() bool { return byWatch() >= before+6 })
}

func TestRestart(t *testing.T) {
	primary := redistest.Start(t)
	_, port, _ := net.SplitHostPort(primary.Addr)
	client, pings := primary.Client(t), new(atomic.Int64)
	r := probeWatching(t, &queueServer{primary: primary.Addr, before: func(_ http.ResponseWriter, method, _ string) bool {
		if method == "ping" && pings.Add(1) == 10 {
			awaitReadings(t, primary) // a log ends at the watch's last check before the restart
			client.ShutdownNoSave(background)
			redistest.Start(t, "--port", port)
			awaitReadings(t, primary)
		}
		return false
	}}, primary)
	wantConfirmed(t, r, analyzer.StoreLostKey)
	wantNotice(t, r.Notices, "1 restart")
}
