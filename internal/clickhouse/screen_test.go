package clickhouse_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/clickhouse"
	"github.com/mcpdiag/mcpdiag/internal/clickhouse/clickhousetest"
	"github.com/mcpdiag/mcpdiag/internal/simulate"
)

// traffic builds a history one request after another, on three instances.
type traffic struct {
	diag.History
	rng   *rand.Rand
	now   diag.Time
	seq   [4]uint64
	store diag.Store
}

func newTraffic(seed uint64) *traffic {
	return &traffic{rng: rand.New(rand.NewPCG(seed, 0)), now: simulate.Epoch, store: 1}
}

func (tr *traffic) tick() diag.Time {
	tr.now += diag.Time(time.Millisecond) + diag.Time(tr.rng.IntN(1e6))
	return tr.now
}

// request adds a request that went well, with its calls.
func (tr *traffic) request(session diag.ID, calls ...diag.Op) *diag.Request {
	r := diag.Request{Method: "tools/call", Tool: "work", ID: "1", Session: session, Verb: diag.POST, Status: 200, Outcome: diag.OK, Start: tr.tick()}
	r.Instance = diag.Instance(1 + tr.rng.IntN(3))
	number := func(span *[8]byte) uint64 {
		binary.BigEndian.PutUint64(span[:], tr.rng.Uint64())
		tr.seq[r.Instance]++
		return tr.seq[r.Instance]
	}
	r.Seq = number((*[8]byte)(&r.Span))
	copy(r.Trace[:], r.Span[:])
	for _, op := range calls {
		op.Trace, op.Parent, op.Instance, op.Store = r.Trace, r.Span, r.Instance, tr.store
		op.Start, op.End, op.Seq = tr.tick(), tr.tick(), number((*[8]byte)(&op.Span))
		tr.Ops.Append(op)
	}
	r.End = tr.tick()
	tr.Requests.Append(r)
	return tr.Requests.At(tr.Requests.Len() - 1)
}

func get(key, value diag.ID) diag.Op {
	if value == 0 {
		return diag.Op{Kind: diag.Read, Key: key, Flags: diag.Miss, Size: diag.NoSize}
	}
	return diag.Op{Kind: diag.Read, Key: key, Value: value, Size: 10}
}

func set(key, value diag.ID) diag.Op {
	return diag.Op{Kind: diag.Write, Key: key, Value: value, Size: 10}
}

// randomCall returns a call of any sort on a key that holds a value, and the value afterwards. A few are wrong.
func randomCall(rng *rand.Rand, key, value diag.ID) (diag.Op, diag.ID) {
	op := get(key, value)
	switch n := rng.IntN(100); {
	case n < 30:
		value = diag.ID(1 + rng.IntN(6))
		op = set(key, value)
		op.TTL = []diag.Millis{0, 5, 1000}[rng.IntN(3)]
	case n < 35:
		op, value = diag.Op{Kind: diag.Delete, Key: key, Size: diag.NoSize}, 0
	case n < 42:
		op.Kind, op.Value, op.Size = diag.Exists, 0, diag.NoSize
	case n < 46:
		op, value = get(key, 0), 0
	case n < 48:
		op = get(key, diag.ID(1+rng.IntN(6)))
	case n < 52:
		op.Flags |= diag.Buffered
	case n < 56:
		op.Flags |= diag.Shadow
	case n < 60:
		op.TTL = 1000
	}
	if rng.IntN(40) == 0 {
		op.Flags |= []diag.OpFlags{diag.Opaque, diag.Append, diag.LocalKey}[rng.IntN(3)]
	}
	return op, value
}

// The simulator has a few kinds of call, and this has them all.
func TestRandomKeys(t *testing.T) {
	engine := clickhousetest.Start(t)
	for seed := range uint64(3 + 3**rounds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			tr := newTraffic(seed)
			tr.store = diag.Store(min(seed%3, 1))
			for key := diag.ID(1); key <= 300; key++ {
				value := diag.ID(tr.rng.IntN(2))
				for range 1 + tr.rng.IntN(4) {
					calls := make([]diag.Op, tr.rng.IntN(4))
					for i := range calls {
						calls[i], value = randomCall(tr.rng, key, value)
					}
					r := tr.request(key, calls...)
					switch n := tr.rng.IntN(150); {
					case n < 4:
						r.Outcome = diag.Dropped + diag.Outcome(n)
					case n < 8 && seed%2 == 0:
						tr.now = r.Start // the next request overlaps it
					case n < 20:
						r.Verb, r.Method, r.Tool, r.ID = diag.GET+diag.Verb(n%2), "", "", ""
					case n < 30:
						r.Method, r.Tool = "initialize", ""
					}
				}
			}
			rows := slices.DeleteFunc(clickhousetest.Rows(&tr.History, seed%3 == 2), func(clickhousetest.Row) bool { return seed%2 == 1 && tr.rng.IntN(50) == 0 })
			result := checkEqual(t, engine, rows, clickhouse.Request{Table: clickhousetest.Sharded})
			if result.Fetched > result.Spans*2/3 {
				t.Errorf("fetched %d of %d spans, which leaves little to the census", result.Fetched, result.Spans)
			}
		})
	}
}

// sessions adds healthy sessions, whose requests also make some other calls.
func (tr *traffic) sessions(from, to diag.ID, others ...diag.Op) {
	for key := from; key < to; key++ {
		tr.request(key, append([]diag.Op{set(key, 1)}, others...)...).Method = "initialize"
		tr.request(key, append([]diag.Op{get(key, 1), set(key, 2), get(key, 2)}, others...)...)
	}
}

// staleSession adds a session that loses a response to a stale read.
func (tr *traffic) staleSession(key diag.ID, others ...diag.Op) {
	tr.request(key, set(key, 1)).Method = "initialize"
	tr.request(key, append([]diag.Op{get(key, 1), set(key, 2), get(key, 1)}, others...)...).Outcome = diag.Dropped
	tr.request(key, get(key, 2))
}

func TestWhatIsFetched(t *testing.T) {
	engine := clickhousetest.Start(t)
	const config, counter = 1 << 40, 1 << 41
	hot := []diag.Op{get(config, 7), {Kind: diag.Write, Key: counter, Flags: diag.Opaque, Size: diag.NoSize}}
	for _, compact := range []bool{false, true} {
		t.Run(fmt.Sprint("hot keys stay behind, compact ", compact), func(t *testing.T) {
			tr := newTraffic(1)
			tr.sessions(1, 200, hot...)
			tr.staleSession(500, hot...)
			result := checkEqual(t, engine, clickhousetest.Rows(&tr.History, compact), clickhouse.Request{})
			if result.Fetched > result.Spans/20 || !result.History().Census.Excerpts[config] {
				t.Errorf("fetched %d of %d spans, with the excerpts %v", result.Fetched, result.Spans, result.History().Census.Excerpts)
			}
		})
	}

	t.Run("sampled by key", func(t *testing.T) {
		tr := newTraffic(2)
		tr.sessions(1, 100)
		tr.staleSession(500)
		tr.sessions(100, 200)
		for n, r := range tr.Requests.All() {
			if r.Session%10 == 5 {
				r.Flags |= diag.OutsideSample
			}
			r.Share, r.Seq = diag.ShareOf(0.1), r.Seq*uint64(min(n%97, 1))
		}
		rows := clickhousetest.Rows(&tr.History, false)
		result := checkEqual(t, engine, rows, clickhouse.Request{})
		if result.History().Census.Outside == 0 {
			t.Error("every request outside the sample was fetched")
		}
	})

	t.Run("sessions whose streams are still open stay behind", func(t *testing.T) {
		tr := newTraffic(6)
		tr.sessions(1, 100)
		tr.staleSession(500)
		finished := tr.Requests.Len()
		for key := diag.ID(1); key < 100; key++ {
			tr.request(key, get(key, 2))
		}
		rows := clickhousetest.Rows(&tr.History, false)
		result := checkEqual(t, engine, rows[:tr.Ops.Len()+finished], clickhouse.Request{})
		if result.Fetched > result.Spans/4 {
			t.Errorf("fetched %d of %d spans", result.Fetched, result.Spans)
		}
	})

	t.Run("a lost update whose calls lie under spans of their own", func(t *testing.T) {
		tr := newTraffic(7)
		tr.sessions(1, 20)
		slow := tr.request(10, get(10, 2), set(10, 4))
		save := tr.Ops.At(tr.Ops.Len() - 1)
		tr.request(10, get(10, 2), set(10, 3))
		save.Start, save.End, slow.End = tr.tick(), tr.tick(), tr.tick()
		save.Parent = [8]byte{1}
		tr.sessions(20, 40)
		rows := clickhousetest.Rows(&tr.History, false)
		rows = append(rows, clickhousetest.Row{
			TraceID: slow.Trace.String(), SpanID: save.Parent.String(), ParentSpanID: slow.Span.String(), Timestamp: clickhousetest.Timestamp(save.Start),
		})
		if analyzer.Analyze(checkEqual(t, engine, rows, clickhouse.Request{}).History()).Count(analyzer.LostUpdate) != 1 {
			t.Error("the lost update was not found")
		}
	})

	t.Run("long lists of parameters", func(t *testing.T) {
		tr := newTraffic(3)
		for range 7000 {
			tr.request(0).Outcome = diag.Error
		}
		tr.sessions(1, 20)
		checkEqual(t, engine, clickhousetest.Rows(&tr.History, false), clickhouse.Request{})
	})

	t.Run("a session that is asked for", func(t *testing.T) {
		tr := newTraffic(4)
		tr.sessions(1, 100)
		result := checkEqual(t, engine, clickhousetest.Rows(&tr.History, false), clickhouse.Request{Sessions: []diag.ID{50}})
		if lanes := analyzer.Timeline(result.History(), 50); len(lanes) != 2 || len(lanes[1].Calls) != 3 {
			t.Errorf("timeline %+v", lanes)
		}
	})
}

func TestCapKeepsToTheLatestFailure(t *testing.T) {
	engine := clickhousetest.Start(t)
	tr := newTraffic(5)
	for key := diag.ID(1); key <= 200; key++ {
		tr.staleSession(key)
	}
	lastFailure := tr.now
	tr.sessions(1000, 1300)
	engine.Insert(t, "busy", clickhousetest.Rows(&tr.History, false))
	result := read(t, clickhouse.Request{URL: engine.URL, Service: "busy", MaxSpans: 300})
	if !result.Capped || result.Fetched > 300 || result.Window.From > lastFailure || result.Window.To < lastFailure {
		t.Errorf("capped %v, with %d spans of %s", result.Capped, result.Fetched, result.Window)
	}
	if d := analyzer.Analyze(result.History()).Diagnosis; d == nil || *d != (analyzer.Diagnosis{Cause: analyzer.StaleRead, Confidence: analyzer.Confirmed}) {
		t.Errorf("diagnosis %+v", d)
	}
}

func TestCapKeepsToASilentFault(t *testing.T) {
	engine := clickhousetest.Start(t)
	tr := newTraffic(5)
	for key := diag.ID(1); key <= 200; key++ {
		tr.request(key, set(key, 1)).Method = "initialize"
		tr.request(key, get(key, 1), set(key, 2), get(key, 1))
		tr.request(key, get(key, 2))
	}
	tr.sessions(1000, 1300)
	engine.Insert(t, "silent", clickhousetest.Rows(&tr.History, false))
	result := read(t, clickhouse.Request{URL: engine.URL, Service: "silent", MaxSpans: 300})
	if r := analyzer.Analyze(result.History()); !result.Capped || r.Count(analyzer.StaleRead) == 0 {
		t.Errorf("capped %v: %s", result.Capped, r.Headline)
	}
}
