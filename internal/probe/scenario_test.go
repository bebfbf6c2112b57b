package probe_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/probe/scenario"
	"github.com/mcpdiag/mcpdiag/internal/random"
)

const (
	ownCart = `{"steps": [
		{"method": "tools/list"},
		{"tool": "create", "save": {"cart": "/structuredContent/id"}},
		{"tool": "add", "args": {"cart": "${cart}", "item": "CANARY ${nonce}"}},
		{"tool": "get", "args": {"cart": "${cart}"}, "contains": "${nonce}"}]}`
	twoAdds = `{"steps": [
		{"tool": "create", "save": {"cart": "/structuredContent/id"}},
		{"tool": "add", "args": {"cart": "${cart}", "item": "${nonce}"}},
		{"tool": "add", "args": {"cart": "${cart}", "item": "other"}},
		{"tool": "get", "args": {"cart": "${cart}"}, "contains": "${nonce}"}]}`
	sharedCart = `{"steps": [
		{"tool": "add", "args": {"cart": "shared", "item": "${nonce}"}},
		{"tool": "get", "args": {"cart": "shared"}, "contains": "${nonce}"}]}`
	lastWriterWins = `{"steps": [
		{"tool": "set", "args": {"cart": "shared", "item": "${nonce}"}},
		{"tool": "get", "args": {"cart": "shared"}, "contains": "${nonce}"}]}`
)

// shop keeps every version of its carts, so that a replica can show an older one.
type shop struct {
	lag       time.Duration
	onReplica func(*http.Request) bool // for get
	staleAdds bool                     // add builds on what the replica has
	unlocked  bool                     // add saves a while after it has loaded
	refuses   int32                    // every so many saves of add are lost

	mu    sync.Mutex
	carts map[string][]version
	adds  atomic.Int32
}

type version struct {
	at    time.Time
	items string
}

func (s *shop) load(cart string, lag time.Duration) (items string, found bool) {
	found = cart == "shared"
	for _, v := range s.carts[cart] {
		if time.Since(v.at) >= lag {
			items, found = v.items, true
		}
	}
	return items, found
}

func (s *shop) serve(w http.ResponseWriter, c *call) bool {
	var params struct {
		Name      string
		Arguments struct{ Cart, Item string }
	}
	if c.Method != "tools/call" || json.Unmarshal(c.Params, &params) != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.carts == nil {
		s.carts = map[string][]version{}
	}
	cart, lag := params.Arguments.Cart, time.Duration(0)
	if params.Name == "get" && s.onReplica != nil && s.onReplica(c.request) {
		lag = s.lag
	}
	items, found := s.load(cart, lag)
	if params.Name == "add" && s.staleAdds {
		items, _ = s.load(cart, s.lag)
	}
	save := func(items string) { s.carts[cart] = append(s.carts[cart], version{time.Now(), items}) }
	switch {
	case params.Name == "create":
		cart = "CANARY" + random.Text()
		save("")
	case !found:
		return respond(w, 200, jsonType, c.result(`{"isError":true,"content":[{"text":"no cart `+cart+`"}]}`))
	case params.Name == "set":
		save(params.Arguments.Item)
	case params.Name == "add" && (s.refuses == 0 || s.adds.Add(1)%s.refuses > 0):
		if s.unlocked {
			s.mu.Unlock()
			time.Sleep(5 * time.Millisecond)
			s.mu.Lock()
		}
		save(items + params.Arguments.Item)
	}
	return respond(w, 200, jsonType, c.result(`{"structuredContent":{"id":"`+cart+`","items":"`+items+`"}}`))
}

func parse(t *testing.T, text string) *scenario.Scenario {
	s, err := scenario.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestScenarios(t *testing.T) {
	t.Parallel()
	cases := sideBySide(t)
	defer cases.Wait()
	newShop := func() http.Handler { return sessionless(new(shop).serve) }
	lagging := func() http.Handler {
		return &mock{before: (&shop{lag: time.Second, onReplica: half(atRandom())}).serve}
	}
	racing := func() http.Handler { return &mock{before: (&shop{unlocked: true}).serve} }
	load := probe.Config{Concurrency: []int{8}}
	for name, c := range map[string]struct {
		server     http.Handler
		text, want string
		config     probe.Config
	}{
		"healthy":                  {server: &mock{before: new(shop).serve}, text: ownCart},
		"healthy, with no session": {server: newShop(), text: ownCart},
		"healthy, as a gate":       {server: newShop(), text: ownCart, config: probe.Config{Calls: 5}},
		"healthy, under load":      {server: racing(), text: ownCart, config: load},
		"a cart with a lock":       {server: newShop(), text: sharedCart},
		"instances in turn":        {server: balanced(inTurn(), 3, newShop), text: ownCart, want: "no-session-affinity"},
		"workers":                  {server: balanced(byConnection(atRandom()), 3, newShop), text: ownCart, want: "no-session-affinity"},
		"workers, as a gate":       {balanced(byConnection(atRandom()), 3, newShop), ownCart, "no-session-affinity", probe.Config{Calls: 10}},
		"instances at random":      {server: balanced(atRandom(), 2, newShop), text: ownCart, want: "no-session-affinity?"},
		"lag":                      {server: lagging(), text: ownCart, want: "stale-read"},
		"lag, as a gate":           {lagging(), ownCart, "stale-read", probe.Config{Calls: 20}},
		"lag, under load":          {lagging(), ownCart, "stale-read", load},
		"lag on all reads":         {server: sessionless((&shop{lag: time.Second, onReplica: always}).serve), text: ownCart, want: "stale-read?"},
		"a save built on lag":      {server: sessionless((&shop{lag: time.Second, staleAdds: true}).serve), text: twoAdds, want: "stale-read?"},
		"a race":                   {server: racing(), text: sharedCart, want: "lost-update"},
		"a race, under load":       {racing(), sharedCart, "lost-update", load},
		"writes that fail":         {server: sessionless((&shop{refuses: 5}).serve), text: ownCart, want: "failed-write?"},
		"a wrong expectation":      {server: newShop(), text: strings.Replace(ownCart, `"contains": "`, `"contains": "never `, 1), want: "error-response"},
	} {
		cases.run(name, func(t *testing.T) {
			c.config.URL, c.config.Scenario = serve(t, c.server), parse(t, c.text)
			got, report := diagnose(t, c.config)
			if got != c.want {
				t.Errorf("found %q, want %q; %v", spell(report), c.want, report.Notices)
			}
		})
	}
}

func TestWhatWasLeftOutClearsNoServer(t *testing.T) {
	t.Parallel()
	for reason, config := range map[string]probe.Config{
		"replace each other's state": {Scenario: parse(t, lastWriterWins)},
		"raise --budget":             {Budget: time.Nanosecond},
	} {
		config.URL = start(t, &mock{before: new(shop).serve})
		_, report := run(t, config)
		if report.Verdict != analyzer.Unknown || !strings.Contains(report.Headline, reason) {
			t.Errorf("want %q, got %s: %s", reason, report.Verdict, report.Headline)
		}
	}
}

func TestWrongPointerIsTheScenariosMistake(t *testing.T) {
	t.Parallel()
	text := strings.Replace(ownCart, "/structuredContent/id", "/id", 1)
	result, report := run(t, probe.Config{URL: start(t, &mock{before: new(shop).serve}), Scenario: parse(t, text)})
	if result.Stopped == nil || !strings.Contains(result.Stopped.Error(), "line 3") || len(report.Errors()) > 0 {
		t.Errorf("stopped by %v: %s", result.Stopped, report.Headline)
	}
}

func TestGateOfAScenarioOnAPool(t *testing.T) {
	t.Parallel()
	pool := balanced(inTurn(), 3, func() http.Handler { return sessionless(new(shop).serve) })
	flags := []probe.Flag{{Name: "save", Value: "run.jsonl"}, {Name: "redis", Value: "redis://a"}, {Name: "redis", Value: "redis://b"}}
	_, report := run(t, probe.Config{URL: serve(t, pool), Scenario: parse(t, ownCart), Calls: 10, Flags: flags})
	if failed := report.Overall.Failed; failed.Count != 10 || failed.Total != 10 {
		t.Fatalf("failed %+v", failed)
	}
	advice := report.Findings[0].Advice
	if strings.Contains(advice.Cure, "session") || strings.Contains(advice.Reproduce, "--save") || !strings.Contains(advice.Reproduce, "$MCP_REDIS_2") {
		t.Errorf("%+v", advice)
	}
}

func TestLoadFindsWorkersThatShareNoSessions(t *testing.T) {
	t.Parallel()
	workers := balanced(byConnection(atRandom()), 3, func() http.Handler { return new(mock) })
	got, report := diagnose(t, probe.Config{URL: serve(t, workers), Concurrency: []int{1, 4, 8}})
	if got != "no-session-affinity" {
		t.Errorf("found %q", spell(report))
	}
}

func TestScenarioValuesReachOnlyTheWatcher(t *testing.T) {
	t.Parallel()
	m := &mock{before: (&shop{lag: stalled, onReplica: half(inTurn())}).serve}
	watcher := new(noter)
	result, report := run(t, probe.Config{URL: start(t, m), Scenario: parse(t, ownCart), Calls: 4, Watcher: watcher, Budget: time.Second})
	var kept bytes.Buffer
	if err := errors.Join(json.NewEncoder(&kept).Encode(report), result.Save(&kept)); err != nil {
		t.Fatal(err)
	}
	if len(report.Errors()) == 0 || strings.Contains(kept.String(), "CANARY") {
		t.Errorf("%s", &kept)
	}
	told := strings.Join(watcher.events, "\n")
	if strings.Count(told, "session") != m.count("initialize") || !strings.Contains(told, "handle CANARY") || !strings.Contains(told, "failed tools/call") ||
		!strings.HasPrefix(told, "start") || !strings.HasSuffix(told, "stop\nadd\nsave") || m.peak > 4 {
		t.Errorf("with up to %d sessions, the watcher was told:\n%s", m.peak, told)
	}
}

// noter is a Watcher that notes what it is told.
type noter struct {
	mu     sync.Mutex
	events []string
}

func (n *noter) note(event string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.events = append(n.events, event)
}

func (n *noter) Start(context.Context) error                        { n.note("start"); return nil }
func (n *noter) Session(string)                                     { n.note("session") }
func (n *noter) Handle(value string)                                { n.note("handle " + value) }
func (n *noter) Failed(_ context.Context, r diag.Request, _ string) { n.note("failed " + r.Method) }
func (n *noter) Stop(context.Context) []string                      { n.note("stop"); return nil }
func (n *noter) AddTo(*diag.History)                                { n.note("add") }
func (n *noter) Save(io.Writer) error                               { n.note("save"); return nil }
