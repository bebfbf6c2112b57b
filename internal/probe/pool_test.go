package probe_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/demo"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

const stalled = time.Hour

// A picker chooses one of n for a request.
type picker func(r *http.Request, n int) int

func inTurn() picker {
	var turn atomic.Int32
	return func(_ *http.Request, n int) int { return int(turn.Add(1)) % n }
}

func atRandom() picker {
	var mu sync.Mutex
	source := rand.New(rand.NewPCG(1, 2))
	return func(_ *http.Request, n int) int {
		mu.Lock()
		defer mu.Unlock()
		return source.IntN(n)
	}
}

type connectionKey struct{}

// byConnection keeps the choice of another picker for as long as a connection lasts.
func byConnection(pick picker) picker {
	return func(r *http.Request, n int) int {
		choice := r.Context().Value(connectionKey{}).(*atomic.Int32)
		if choice.Load() == 0 {
			choice.Store(int32(1 + pick(r, n)))
		}
		return int(choice.Load() - 1)
	}
}

// serve is start for handlers that use byConnection.
func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewUnstartedServer(h)
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, new(atomic.Int32))
	}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func balanced(pick picker, n int, instance func() http.Handler) http.Handler {
	instances := make([]http.Handler, n)
	for i := range instances {
		instances[i] = instance()
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { instances[pick(r, n)].ServeHTTP(w, r) })
}

func newMock() http.Handler { return new(mock) }

// replicated keeps its sessions in one store, and reads those that onReplica picks from a replica.
func replicated(lag time.Duration, onReplica func(*http.Request) bool) *mock {
	return &mock{before: func(w http.ResponseWriter, c *call) bool {
		return onReplica(c.request) && c.age < lag && respond(w, 404, "text/plain", "session not found")
	}}
}

func half(pick picker) func(*http.Request) bool {
	return func(r *http.Request) bool { return pick(r, 2) == 0 }
}

func always(*http.Request) bool { return true }

// diagnose probes a server, and returns the first finding. The saved run must agree.
func diagnose(t *testing.T, config probe.Config) (string, *analyzer.Report) {
	result, report := run(t, config)
	var saved bytes.Buffer
	if err := result.Save(&saved); err != nil {
		t.Fatal(err)
	}
	again := spell(spantest.Analyze(t, saved.Bytes()))
	if again != spell(report) {
		t.Errorf("the saved run gives %q, and the live one %q", again, spell(report))
	}
	first, _, _ := strings.Cut(spell(report), " ")
	return first, report
}

func confirmsACause(report *analyzer.Report) bool {
	for _, f := range report.Errors() {
		e, _ := analyzer.Explain(f.Kind)
		if e.IsCause && f.Confidence == analyzer.Confirmed {
			return true
		}
	}
	return false
}

func TestPoolOrStore(t *testing.T) {
	t.Parallel()
	cases := sideBySide(t)
	defer cases.Wait()
	const undecidable = ""
	for name, c := range map[string]struct {
		server http.Handler
		want   string
	}{
		"2 instances in turn":              {balanced(inTurn(), 2, newMock), "no-session-affinity"},
		"4 instances in turn":              {balanced(inTurn(), 4, newMock), "no-session-affinity"},
		"6 instances in turn":              {balanced(inTurn(), 6, newMock), "no-session-affinity"},
		"connections in turn":              {balanced(byConnection(inTurn()), 3, newMock), "no-session-affinity"},
		"connections at random":            {balanced(byConnection(atRandom()), 3, newMock), "no-session-affinity"},
		"instances at random":              {balanced(atRandom(), 2, newMock), undecidable},
		"lag on every other read":          {replicated(time.Second, half(inTurn())), "stale-read"},
		"lag on half the reads":            {replicated(time.Second, half(atRandom())), "stale-read"},
		"lag on half the connections":      {replicated(time.Second, half(byConnection(atRandom()))), "stale-read"},
		"a long lag":                       {replicated(3*time.Second, half(atRandom())), "stale-read"},
		"lag on all reads, or a late save": {replicated(time.Second, always), "stale-read?"},
		"a stall on every other read":      {replicated(stalled, half(inTurn())), undecidable},
		"a stall on half the reads":        {replicated(stalled, half(atRandom())), undecidable},
		"a stall on half the connections":  {replicated(stalled, half(byConnection(inTurn()))), undecidable},
	} {
		cases.run(name, func(t *testing.T) {
			got, report := diagnose(t, probe.Config{URL: serve(t, c.server), Flags: []probe.Flag{{Name: "timeout", Value: "5s"}}})
			if c.want == undecidable && (confirmsACause(report) || report.Diagnosis == nil) || c.want != undecidable && got != c.want {
				t.Errorf("found %q, want %q", spell(report), c.want)
			}
			settles := strings.HasSuffix(report.Findings[0].Advice.Settle, ` --timeout 5s --redis "$REDIS_URL"`)
			if settles == confirmsACause(report) {
				t.Errorf("%s is to be settled by %q", got, report.Findings[0].Advice.Settle)
			}
		})
	}
}

func TestGateCatchesWorkersThatShareNoSessions(t *testing.T) {
	t.Parallel()
	var workers []*mock
	url := serve(t, balanced(byConnection(atRandom()), 3, func() http.Handler {
		workers = append(workers, new(mock))
		return workers[len(workers)-1]
	}))
	got, report := diagnose(t, probe.Config{URL: url, Calls: 40, Tool: "echo"})
	if got != "no-session-affinity" || report.Overall.Failed.Total != 40 {
		t.Errorf("found %q in %+v", spell(report), report.Overall)
	}
	for _, m := range workers {
		if m.open() > 0 {
			t.Errorf("%d sessions were left open", m.open())
		}
	}
}

// A server may list only 2026-07-28, and still serve initialize.
func TestPoolBehindTheNewestRevision(t *testing.T) {
	t.Parallel()
	cases := sideBySide(t)
	defer cases.Wait()
	for name, config := range map[string]probe.Config{"plan": {}, "gate": {Calls: 40}, "load": {Concurrency: []int{1}}} {
		cases.run(name, func(t *testing.T) {
			config.URL = start(t, bothEras(sessionless(nil), demo.RoundRobin(new(mock), new(mock))))
			got, report := diagnose(t, config)
			notices := strings.Join(report.Notices, "\n")
			if got != "no-session-affinity" || !strings.Contains(notices, "used MCP revision 2026-07-28") || !strings.Contains(notices, "used MCP revision 2025-06-18") {
				t.Errorf("found %q; %s", spell(report), notices)
			}
		})
	}
}
