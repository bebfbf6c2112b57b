package analyzer_test

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

// world is a pool of servers that queue replies in a shared store.
type world struct {
	lag, refuse     bool
	clients         int // per session
	locked          bool
	instances       int
	sessions, calls int

	rng      *rand.Rand
	now      diag.Time
	store    map[diag.ID][]version
	held     map[diag.ID]bool
	seq      []uint64
	spans    uint64
	requests []diag.Request
	ops      []diag.Op
}

type version struct {
	value   string
	visible diag.Time // on the replica
}

// client is a coroutine that yields the time at which it goes on.
type client struct {
	w     *world
	yield func(diag.Time) bool
	r     diag.Request
}

func (c *client) wait(limit time.Duration) {
	c.yield(c.w.now + 1 + diag.Time(c.w.rng.Int64N(int64(limit))))
}

func (w *world) number(instance diag.Instance) (seq uint64, span [8]byte) {
	w.seq[instance]++
	w.spans++
	binary.BigEndian.PutUint64(span[:], w.spans)
	return w.seq[instance], span
}

// call makes a store call, which takes effect somewhere within its interval.
func (c *client) call(kind diag.OpKind, value string) string {
	w := c.w
	c.wait(100 * time.Microsecond)
	op := diag.Op{Kind: kind, Start: w.now, Key: c.r.Session, Trace: c.r.Trace, Parent: c.r.Span, Instance: c.r.Instance}
	c.wait(time.Millisecond)
	versions := w.store[op.Key]
	switch {
	case kind == diag.Read:
		for _, v := range versions {
			if v.visible <= w.now {
				value = v.value
			}
		}
	case w.refuse && value != "idle" && w.rng.IntN(5) == 0:
		op.Flags = diag.Failed
	default:
		visible := max(w.now, versions[len(versions)-1].visible)
		if w.lag && w.rng.IntN(5) == 0 {
			visible = visible.Add(4 * time.Millisecond)
		}
		w.store[op.Key] = append(versions, version{value, visible})
	}
	c.wait(time.Millisecond)
	op.End, op.Value, op.Size = w.now, diag.Pseudonym(value), diag.Size(len(value))
	op.Seq, op.Span = w.number(op.Instance)
	w.ops = append(w.ops, op)
	return value
}

func (c *client) request(session diag.ID) {
	w := c.w
	c.wait(5 * time.Millisecond)
	c.r = diag.Request{Method: "tools/call", Start: w.now, Session: session, Instance: diag.Instance(1 + w.rng.IntN(w.instances)), Status: 200}
	c.r.Seq, c.r.Span = w.number(c.r.Instance)
	copy(c.r.Trace[:], c.r.Span[:])
	c.r.ID = c.r.Span.String()
	for w.locked && w.held[session] {
		c.wait(time.Millisecond)
	}
	w.held[session] = true
	c.call(diag.Write, c.call(diag.Read, "")+" "+c.r.ID)
	replies := strings.Fields(c.call(diag.Read, ""))[1:]
	c.call(diag.Write, "idle")
	w.held[session] = false
	switch {
	case len(replies) == 0:
		c.r.Outcome = diag.Dropped
	case slices.Equal(replies, []string{c.r.ID}):
		c.r.Outcome = diag.OK
	default:
		c.r.Outcome = diag.Misrouted
	}
	c.r.End = w.now
	w.requests = append(w.requests, c.r)
}

func (w world) run(seed uint64) *world {
	w.rng, w.now = rand.New(rand.NewPCG(seed, 1)), epoch
	w.store, w.held, w.seq = map[diag.ID][]version{}, map[diag.ID]bool{}, make([]uint64, w.instances+1)
	type task struct {
		at   diag.Time
		next func() (diag.Time, bool)
	}
	var tasks []task
	for session := range diag.ID(w.sessions) {
		w.store[session+1] = []version{{value: "idle"}}
		for range w.clients {
			next, _ := iter.Pull(func(yield func(diag.Time) bool) {
				c := client{w: &w, yield: yield}
				for range w.calls {
					c.request(session + 1)
				}
			})
			tasks = append(tasks, task{epoch, next})
		}
	}
	for len(tasks) > 0 {
		first := 0
		for i := range tasks {
			if tasks[i].at < tasks[first].at {
				first = i
			}
		}
		w.now = tasks[first].at
		var more bool
		if tasks[first].at, more = tasks[first].next(); !more {
			tasks = slices.Delete(tasks, first, first+1)
		}
	}
	return &w
}

// export returns the spans as a pipeline delivers them: from clocks that
// differ, with some traces sampled out, shuffled, and some twice.
func (w *world) export(skew time.Duration, sampled float64) *diag.History {
	offsets := make([]diag.Time, w.instances+1)
	for i := range offsets {
		offsets[i] = diag.Time(w.rng.Int64N(int64(skew) + 1))
	}
	var h diag.History
	kept := map[[16]byte]bool{}
	for _, i := range w.rng.Perm(len(w.requests)) {
		r := w.requests[i]
		r.Start, r.End = r.Start+offsets[r.Instance], r.End+offsets[r.Instance]
		if kept[r.Trace] = w.rng.Float64() < sampled; kept[r.Trace] {
			h.Requests.Append(r)
		}
	}
	for _, i := range w.rng.Perm(len(w.ops)) {
		op := w.ops[i]
		op.Start, op.End = op.Start+offsets[op.Instance], op.End+offsets[op.Instance]
		for n := 1 + w.rng.IntN(20)/19; kept[op.Trace] && n > 0; n-- {
			h.Ops.Append(op)
		}
	}
	return &h
}

var worlds = map[string]struct {
	world
	causes []analyzer.Kind
}{
	"healthy":            {world{clients: 1}, nil},
	"healthy with locks": {world{clients: 4, locked: true}, nil},
	"lag":                {world{clients: 1, lag: true}, []analyzer.Kind{analyzer.StaleRead}},
	"lag with locks":     {world{clients: 4, locked: true, lag: true}, []analyzer.Kind{analyzer.StaleRead}},
	"race":               {world{clients: 4}, []analyzer.Kind{analyzer.ConcurrentOverwrite, analyzer.LostUpdate}},
	"refusal":            {world{clients: 1, refuse: true}, []analyzer.Kind{analyzer.FailedWrite}},
	"refusal with locks": {world{clients: 4, locked: true, refuse: true}, []analyzer.Kind{analyzer.FailedWrite}},
}

func TestNoFalseConfirmation(t *testing.T) {
	for name, c := range worlds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(30) {
				c.instances, c.sessions, c.calls = 1+int(seed%3), 2, 40/c.clients
				w := c.run(seed)
				for _, sampled := range []float64{1, 0.9, 0.5, 0.1} {
					report := analyzer.Analyze(w.export(analyzer.DefaultSkew, sampled))
					where := fmt.Sprintf("seed %d, %d instances, sampled %v", seed, c.instances, sampled)
					for _, f := range report.Findings {
						e, _ := analyzer.Explain(f.Kind)
						if c.causes == nil && f.Severity == analyzer.Error || e.IsCause && f.Confidence == analyzer.Confirmed && !slices.Contains(c.causes, f.Kind) {
							t.Errorf("%s: %s: %s\n%+v", where, spell(f), f.Message, f.Witness)
						}
					}
					whole := sampled == 1 && c.instances == 1 && c.causes != nil
					if d := report.Diagnosis; whole && (d == nil || d.Confidence != analyzer.Confirmed || !slices.Contains(c.causes, d.Cause)) {
						t.Errorf("%s: diagnosis %+v, want one of %v confirmed", where, d, c.causes)
					}
				}
			}
		})
	}
}

func linearizable(ops []diag.Op) bool {
	history := make([]porcupine.Operation, len(ops))
	for i, op := range ops {
		history[i] = porcupine.Operation{Input: op, Call: int64(op.Start), Return: int64(op.End)}
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return diag.Pseudonym("idle") },
		Step: func(state, input, _ any) (bool, any) {
			op := input.(diag.Op)
			return op.Kind == diag.Write || op.Value == state, op.Value
		},
	}, history)
}

// A stale read makes a history illegal. With one client, nothing else does.
func TestAgreesWithPorcupine(t *testing.T) {
	stale := 0
	for seed := range uint64(400) {
		w := world{lag: seed%4 > 0, clients: 1 + int(seed%3), instances: 1, sessions: 1, calls: 3}.run(seed)
		found, legal := analyzer.Analyze(w.export(0, 1)).Count(analyzer.StaleRead) > 0, linearizable(w.ops)
		if found && legal || w.clients == 1 && !found && !legal {
			t.Errorf("seed %d: a stale read found: %v; linearizable: %v", seed, found, legal)
		}
		if found {
			stale++
		}
	}
	if stale < 50 {
		t.Errorf("only %d histories had a stale read", stale)
	}
}
