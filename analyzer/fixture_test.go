package analyzer_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

// fixture is a history written as text. Times are in milliseconds.
//
//	A tools/list 0-9 dropped @2     a request named A, on instance 2 (default 1; @0 is unknown)
//	A write 3-4 big                 a call of A, with a value's name, "miss" or nothing, and flags
//	A header read(id)=142B ...      calls that only A's header shows
//	A read 5-6 big key:cache        the same on a key other than the session's
//	gap                             instance 1 lost a span here
//	unnumbered                      no span has a sequence number
//
// A comment "// want KIND [suspected] [warning]" marks the guilty line. Every
// finding must be wanted, and the first cause wanted is the diagnosis.
type fixture struct {
	requests   map[string]*diag.Request
	ops        []diag.Op
	headers    map[string]diag.Line
	seq        map[diag.Instance]uint64
	wants      []want
	unnumbered bool
}

type want struct {
	finding string
	request string
	op      *diag.Op
}

const epoch = diag.Time(1_800_000_000 * time.Second)

func millis(text string) diag.Time {
	ms, _ := strconv.ParseFloat(text, 64)
	return epoch.Add(time.Duration(ms * float64(time.Millisecond)))
}

func parseFixture(t *testing.T, text string) *fixture {
	f := &fixture{requests: map[string]*diag.Request{}, headers: map[string]diag.Line{}, seq: map[diag.Instance]uint64{}}
	for _, line := range strings.Split(text, "\n") {
		line, comment, _ := strings.Cut(line, "//")
		words := strings.Fields(line)
		var op *diag.Op
		switch {
		case len(words) == 0:
			continue
		case words[0] == "gap":
			f.seq[1]++
		case words[0] == "unnumbered":
			f.unnumbered = true
		case words[1] == "header":
			f.headers[words[0]] = diag.ParseLine([]byte(line))
		case diag.ParseOpKind([]byte(words[1])) != 0:
			op = f.addOp(words)
		default:
			f.addRequest(t, words)
		}
		for _, finding := range strings.Split(comment, "want ")[1:] {
			f.wants = append(f.wants, want{strings.TrimSpace(finding), words[0], op})
		}
	}
	return f
}

func (f *fixture) addRequest(t *testing.T, words []string) {
	from, to, _ := strings.Cut(words[2], "-")
	r := &diag.Request{Method: words[1], ID: words[0], Start: millis(from), End: millis(to), Session: 1, Instance: 1, Verb: diag.POST, Content: diag.JSON}
	r.Outcome = diag.ParseOutcome([]byte(words[3]))
	r.Status = map[diag.Outcome]uint16{diag.Dropped: 202, diag.SessionNotFound: 404, diag.Error: 500}[r.Outcome]
	if r.Status == 0 {
		r.Status = 200
	}
	if r.Method == diag.DELETE.String() {
		r.Method, r.Verb = "", diag.DELETE
	}
	for _, word := range words[4:] {
		n, err := strconv.Atoi(strings.TrimLeft(word, "@#"))
		switch {
		case word[0] == '@':
			r.Instance = diag.Instance(n)
		case word[0] == '#':
			r.Session = diag.ID(n)
		case err == nil:
			r.Status = uint16(n)
		case word == "client":
			r.Flags |= diag.ClientView
		case word == "text":
			r.Flags |= diag.Transcript
		case strings.Contains(word, "/"):
			r.Content, r.BodySize = diag.ParseContent(word), 100
		default:
			t.Fatalf("unknown word %q", word)
		}
	}
	binary.BigEndian.PutUint64(r.Span[:], uint64(len(f.requests)+1))
	copy(r.Trace[:], r.Span[:])
	if r.Flags == 0 && !f.unnumbered {
		f.seq[r.Instance]++
		r.Seq = f.seq[r.Instance]
	}
	f.requests[words[0]] = r
}

func (f *fixture) addOp(words []string) *diag.Op {
	r := f.requests[words[0]]
	from, to, _ := strings.Cut(words[2], "-")
	f.seq[r.Instance]++
	op := diag.Op{
		Kind: diag.ParseOpKind([]byte(words[1])), Start: millis(from), End: millis(to), Key: r.Session, Size: diag.NoSize,
		Trace: r.Trace, Parent: r.Span, Instance: r.Instance, Seq: f.seq[r.Instance],
	}
	binary.BigEndian.PutUint64(op.Span[:], uint64(1000+len(f.ops)))
	if f.unnumbered {
		op.Seq = 0
	}
	for _, word := range words[3:] {
		if strings.HasPrefix(word, "key:") {
			op.Key = diag.Pseudonym(word)
		} else if flags := diag.ParseLine([]byte("read(id)[" + word + "]"))[0]; len(flags.Flags.Names()) > 0 || flags.TTL > 0 {
			op.Flags, op.TTL = op.Flags|flags.Flags&^(diag.Own|diag.Untimed), max(op.TTL, flags.TTL)
		} else if op.Value, op.Size = diag.Pseudonym(word), 142; word[0] == '+' {
			size, _ := strconv.Atoi(word)
			op.Size = diag.Size(size)
		}
	}
	f.ops = append(f.ops, op)
	return &op
}

// history returns the spans in a random order, some of them twice.
func (f *fixture) history(rng *rand.Rand) *diag.History {
	var h diag.History
	for name, r := range f.requests {
		for range 1 + rng.IntN(2) {
			h.AddRequest(*r, f.headers[name])
		}
	}
	for _, i := range rng.Perm(len(f.ops)) {
		for range 1 + rng.IntN(2) {
			h.Ops.Append(f.ops[i])
		}
	}
	return &h
}

func spell(f analyzer.Finding) string {
	text := string(f.Kind)
	if f.Confidence == analyzer.Suspected {
		text += " suspected"
	}
	if f.Severity == analyzer.Warning {
		text += " warning"
	}
	return text
}

// blames reports whether the finding's witness points at the wanted line.
func (w want) blames(f analyzer.Finding, r *diag.Request) bool {
	return slices.ContainsFunc(f.Witness, func(lane analyzer.Lane) bool {
		return lane.TraceID == r.Trace.String() && (w.op == nil || slices.ContainsFunc(lane.Calls, func(c analyzer.Call) bool {
			return c.Role == analyzer.Guilty && c.Start-lane.Start == w.op.Start.Sub(r.Start)
		}))
	})
}

func (f *fixture) check(t *testing.T, report *analyzer.Report) {
	var got, wanted []string
	for _, finding := range report.Findings {
		got = append(got, spell(finding))
	}
	var cause analyzer.Kind
	for _, w := range f.wants {
		wanted = append(wanted, w.finding)
		if i := slices.Index(got, w.finding); i >= 0 && !w.blames(report.Findings[i], f.requests[w.request]) {
			t.Errorf("%s: the witness does not blame the marked line of %s: %+v", w.finding, w.request, report.Findings[i].Witness)
		}
		if e, _ := analyzer.Explain(analyzer.Kind(strings.Fields(w.finding)[0])); cause == "" && e.IsCause && !strings.HasSuffix(w.finding, "warning") {
			cause = e.Kind
		}
	}
	if slices.Sort(got); fmt.Sprint(got) != fmt.Sprint(slices.Sorted(slices.Values(wanted))) {
		t.Fatalf("findings %q, want %q", got, wanted)
	}
	if d := report.Diagnosis; d == nil && cause != "" || d != nil && d.Cause != cause {
		t.Errorf("diagnosis %+v, want %q", d, cause)
	}
	if s := report.Summary; s.Requests != len(f.requests) || len(f.headers) == 0 && s.StoreOps != len(f.ops) {
		t.Errorf("summary %+v, want %d requests and %d calls", s, len(f.requests), len(f.ops))
	}
}

func TestFixtures(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no fixtures")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range txtar.Parse(text).Files {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar")+"/"+file.Name, func(t *testing.T) {
				f := parseFixture(t, string(file.Data))
				for seed := range uint64(5) {
					f.check(t, analyzer.Analyze(f.history(rand.New(rand.NewPCG(seed, 0)))))
				}
			})
		}
	}
}
