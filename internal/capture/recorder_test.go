package capture_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/random"
)

const session = "0123456789abcdef"

var (
	store = newStore()
	clock atomic.Int64
)

func newStore() *capture.Store { return capture.NewStore(new(capture.StoreConfig)) }

// play records calls such as "w=new", "r=old", "r" (a miss) and "d" on the key,
// one after another. A call that ends in "!" fails, and one that starts with
// "|" overlaps the one before.
func play(r *capture.Recorder, key, script string) { playOn(r, store, key, script) }

func playOn(r *capture.Recorder, store *capture.Store, name, script string) {
	key := store.Key(name)
	for _, call := range strings.Fields(script) {
		e := diag.Entry{Op: diag.Op{Size: diag.NoSize, Start: diag.Time(clock.Add(10))}}
		e.End = e.Start + 5
		call, overlaps := strings.CutPrefix(call, "|")
		if overlaps {
			e.Start -= 10
		}
		call, failed := strings.CutSuffix(call, "!")
		kind, value, found := strings.Cut(call, "=")
		e.Kind = map[string]diag.OpKind{"r": diag.Read, "w": diag.Write, "d": diag.Delete}[kind]
		if found {
			e.Size, e.Value = diag.Size(len(value)), key.Fingerprint([]byte(value))
		}
		if failed {
			e.Flags = diag.Failed
		} else if !found && e.Kind == diag.Read {
			e.Flags = diag.Miss
		}
		r.Add(&key, "", &e)
	}
}

func newRecorder() *capture.Recorder {
	r := capture.NewRecorder(capture.NewSource(), false)
	r.SetSession(session)
	return r
}

func TestFlagsOfARead(t *testing.T) {
	for script, want := range map[string]diag.OpFlags{
		"r=a w=b r=b":     0,
		"r=a w=b r=a":     diag.Stale,
		"w=a w=b r=a":     diag.Stale,
		"r=a d r=a":       diag.Stale,
		"r=a w=b r=b r=a": diag.Stale,
		"r=a w=b r=c":     diag.Changed,
		"d r=c":           diag.Changed,
		"w=a! w=b r=a":    diag.Changed,
		"r=a w=b r":       diag.Miss,
		"r=a r=b":         0,
		"r=a w=a r=a":     0,
		"r=a w=b w=a r=a": 0,
		"r=a w=b! r=a":    0,
		"r=a w=b |r=a":    diag.Overlap,
		"w=a |w=b r=a":    diag.Overlap,
	} {
		r := newRecorder()
		play(r, session, script)
		line := r.Line(nil)
		if got := line[len(line)-1].Flags &^ diag.Own; got != want {
			t.Errorf("%s: flags %v, want %v", script, got.Names(), want.Names())
		}
	}
}

func TestClientLineIsTheSameWhateverTheOtherCalls(t *testing.T) {
	calls := strings.Fields("r=a r=b w=a w=b w=a! d r")
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 1))
		alone, crowded := newRecorder(), capture.NewRecorder(nil, true)
		crowded.SetSession(session)
		for range rng.IntN(300) {
			call := calls[rng.IntN(len(calls))]
			play(alone, session, call)
			play(crowded, session, call)
			for range rng.IntN(4) {
				play(crowded, "user:alice", calls[rng.IntN(len(calls))])
			}
		}
		if got, want := crowded.ClientLine(nil).String(), alone.ClientLine(nil).String(); got != want {
			t.Fatalf("seed %d:\n got %s\nwant %s", seed, got, want)
		}
	}
}

func TestEqualKeysOfTwoStores(t *testing.T) {
	for _, c := range []struct {
		name   string
		config *capture.StoreConfig
		// Calls go to store A or B, and ";" starts a new request.
		script, want string
	}{
		{name: "unrelated", script: "B:r=x A:w=yy B:r=x", want: "read(id)=1B write(k1)=2B read(id)=1B"},
		{name: "unrelated, both written", script: "A:w=x B:w=yy A:r=x B:r=yy", want: "write(id)=1B write(k1)=2B read(id)=1B read(k1)=2B"},
		{name: "a cache", script: "A:r=x B:w=x A:r=x B:r=x ; B:w=yy A:r=x", want: "write(id)=2B read(k1)=1B"},
		{name: "one store wrapped twice", script: "A:w=x B:w=yy A:r=yy", want: "write(id)=1B write(id)=2B read(id)=2B"},
		{name: "a replica", script: "A:w=x ; B:r=x A:w=yy B:r=x", want: "read(id)=1B write(id)=2B read(id)=1B[stale]"},
		{name: "a replica, seen only by reads", script: "A:r=x A:w=yy B:r=x", want: "read(id)=1B write(id)=2B read(id)=1B[stale]"},
		{"one namespace", &capture.StoreConfig{Namespace: "db:"}, "B:r=x A:w=yy B:r=x", "read(id)=1B write(id)=2B read(id)=1B[stale]"},
	} {
		config, id := cmp.Or(c.config, new(capture.StoreConfig)), random.Text()
		stores := map[string]*capture.Store{"A": capture.NewStore(config), "B": capture.NewStore(config)}
		var r *capture.Recorder
		for _, request := range strings.Split(c.script, ";") {
			r = capture.NewRecorder(nil, false)
			r.SetSession(id)
			for _, call := range strings.Fields(request) {
				playOn(r, stores[call[:1]], id, call[2:])
			}
		}
		if got := r.Line(nil).String(); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestRecorderIsBoundedAndKeepsEvidence(t *testing.T) {
	r := newRecorder()
	play(r, session, "r=a w=bb r=a")
	play(r, "other", strings.Repeat("r=x ", 5000))
	line := r.Line(nil)
	if calls := tally(line); len(line) > 131 || calls != 5003 {
		t.Errorf("%d entries stand for %d calls", len(line), calls)
	}
	if want := "read(id)=1B write(id)=2B read(id)=1B[stale] +"; !strings.HasPrefix(line.String(), want) {
		t.Errorf("got %s", line)
	}
}

func TestRecorderMakesNoClaimAcrossForgottenCalls(t *testing.T) {
	r := newRecorder()
	play(r, session, "r=a w=b r=a w=a")
	play(r, session, strings.Repeat("r=a ", 200))
	if line := r.Line(nil); line[len(line)-1].Suspicious() {
		t.Errorf("got %s", line)
	}
}

func TestRecorderIsInertWhenNilOrClosed(t *testing.T) {
	closed := newRecorder()
	play(closed, session, "r=a")
	closed.Close()
	for _, r := range []*capture.Recorder{closed, capture.FromContext(context.Background())} {
		r.SetSession(session)
		e := diag.Entry{Op: diag.Op{Kind: diag.Read}}
		key := store.Key(session)
		if r.Add(&key, "", &e) != capture.Unrecorded || r.Line(nil) != nil || r.Session() != 0 || r.Span() != nil ||
			r.Attachment(func() any { return 1 }) != nil {
			t.Error("it recorded something")
		}
		if e.Seq == 0 || e.Key != key.ID || e.Instance == 0 || r.Now().IsZero() {
			t.Errorf("the call is unfit for a span: %+v", e)
		}
		r.Close()
	}
}

func TestConcurrentCallsAreNumberedInOrder(t *testing.T) {
	r := capture.NewRecorder(capture.NewSource(), true)
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Add(1)
		go func() {
			defer wg.Done()
			play(r, fmt.Sprint(i), strings.Repeat("r=a w=b r=a ", 50))
			r.Line(nil)
		}()
	}
	wg.Wait()
	line := r.Line(nil)
	if calls := tally(line); calls != 1200 || line[len(line)-1].Seq != 1200 || len(r.Carried(nil)) != 64 ||
		!slices.IsSortedFunc(line, func(a, b diag.Entry) int { return int(a.Seq) - int(b.Seq) }) {
		t.Errorf("%d calls, %d carried", calls, len(r.Carried(nil)))
	}
}

func tally(line diag.Line) (calls int) {
	for _, e := range line {
		calls += 1 + e.Omitted
	}
	return calls
}
