package capture_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

const session = "0123456789abcdef"

// play records calls such as "w=new", "r=old", "r" (a miss) and "d" on the key,
// one after another. A call that ends in "!" fails, and one that starts with
// "|" overlaps the one before.
func play(r *capture.Recorder, key, script string) {
	for _, call := range strings.Fields(script) {
		e := diag.Entry{Op: diag.Op{Size: diag.NoSize, Start: diag.Time(10 * r.LastSeq())}}
		e.End = e.Start + 5
		call, overlaps := strings.CutPrefix(call, "|")
		if overlaps {
			e.Start -= 10
		}
		call, failed := strings.CutSuffix(call, "!")
		kind, value, found := strings.Cut(call, "=")
		e.Kind = map[string]diag.OpKind{"r": diag.Read, "w": diag.Write, "d": diag.Delete}[kind]
		if found {
			e.Size, e.Value = diag.Size(len(value)), diag.Fingerprint(key, []byte(value))
		}
		if failed {
			e.Flags = diag.Failed
		} else if !found && e.Kind == diag.Read {
			e.Flags = diag.Miss
		}
		r.Add(key, false, &e)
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

func TestWhichKeysTheHeaderShows(t *testing.T) {
	for _, c := range []struct {
		session, key string
		private      bool
		want         string
	}{
		{session, "app:" + session + ":data", false, "delete(id)"},
		{session, "app:" + session, true, "delete(id)"},
		{session, "other", false, "delete(k1)"},
		{session, "other", true, ""},
		{"s1", "app:s1", false, "delete(id)"},
		{"s1", "app:ss1", false, "delete(k1)"},
		{"s1", "user:s1", true, ""}, // a short id could be chosen to match a stranger's key
		{"", "", false, "delete(k1)"},
	} {
		r := capture.NewRecorder(nil, false)
		r.Add(c.key, c.private, &diag.Entry{Op: diag.Op{Kind: diag.Delete, Size: diag.NoSize}})
		r.SetSession(c.session) // late, as for initialize
		if got := r.Line(nil).String(); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestRecorderIsBoundedAndKeepsEvidence(t *testing.T) {
	r := newRecorder()
	play(r, session, "r=a w=bb r=a")
	play(r, "other", strings.Repeat("r=x ", 5000))
	line := r.Line(nil)
	if calls := tally(line); len(line) > 128 || calls != 5003 {
		t.Errorf("%d entries stand for %d calls", len(line), calls)
	}
	if want := "read(id)=1B write(id)=2B read(id)=1B[stale] +"; !strings.HasPrefix(line.String(), want) {
		t.Errorf("got %s", line)
	}
}

func TestRecorderMakesNoClaimAcrossForgottenCalls(t *testing.T) {
	r := newRecorder()
	play(r, session, "r=a w=b r=a w=a")
	play(r, "other", strings.Repeat("r=x ", 200))
	play(r, session, "r=a")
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
		if r.Add("key", false, &e) != capture.Unrecorded || r.Line(nil) != nil || r.Session() != 0 || r.Span() != nil ||
			r.Attachment(func() any { return 1 }) != nil {
			t.Error("it recorded something")
		}
		if e.Seq == 0 || e.Key != diag.Pseudonym("key") || e.Instance == 0 || r.Now().IsZero() {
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
	if calls := tally(line); calls != 1200 || r.LastSeq() != 1200 || len(r.Carried(nil)) != 64 ||
		!slices.IsSortedFunc(line, func(a, b diag.Entry) int { return int(a.Seq) - int(b.Seq) }) {
		t.Errorf("%d calls, last %d, %d carried", calls, r.LastSeq(), len(r.Carried(nil)))
	}
}

func tally(line diag.Line) (calls int) {
	for _, e := range line {
		calls += 1 + e.Omitted
	}
	return calls
}
