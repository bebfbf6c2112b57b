package analyzer_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/http"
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
//	A ping 0-1 ok agent:x           a request that the proxy saw from the client x, or from a "browser"
//	A write 3-4 big                 a call of A, with a value's name, "miss" or nothing, and flags
//	A header read(id)=142B ...      calls that only A's header shows
//	A read 5-6 big key:cache        the same on a key other than the session's
//	A read 5-6 big store:2 noctx    the same through another wrapper, without the request's context
//	gap                             instance 1 lost a span here
//	unnumbered                      no span has a sequence number
//	unsent A                        the span of request A was not exported
//	times 5                         the lines below happen in 5 sessions, a second apart
//	together 5                      the same, line by line, all at once
//	skew 0                          the user states the skew
//	verdict unknown                 the verdict, if it is neither ok nor, with an error, fault
//	unchecked lost-update           the kind is listed as not checked
//
// Each instance numbers its spans in the order of the lines.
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
	options    []analyzer.Option
	verdict    analyzer.Verdict
	unchecked  []analyzer.Kind
	copy       int       // of the lines, under times or together
	shift      diag.Time // of that copy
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
	f.parse(t, strings.Split(text, "\n"))
	return f
}

func (f *fixture) parse(t *testing.T, lines []string) {
	for n, line := range lines {
		directive, count, _ := strings.Cut(line, " ")
		copies, _ := strconv.Atoi(count)
		switch directive {
		case "times":
			for f.copy = range copies {
				f.shift = diag.Time(f.copy) * diag.Time(time.Second)
				f.parse(t, lines[n+1:])
			}
			return
		case "together":
			for _, line := range lines[n+1:] {
				for f.copy = range copies {
					f.shift = diag.Time(f.copy) * diag.Time(time.Microsecond)
					f.parseLine(t, line)
				}
			}
			return
		}
		f.parseLine(t, line)
	}
}

// named tells a request from its copies.
func (f *fixture) named(name string) string { return name + strings.Repeat("'", f.copy) }

func (f *fixture) parseLine(t *testing.T, line string) {
	line, comment, _ := strings.Cut(line, "//")
	words := strings.Fields(line)
	var op *diag.Op
	switch {
	case len(words) == 0:
		return
	case words[0] == "gap":
		f.seq[1]++
	case words[0] == "unnumbered":
		f.unnumbered = true
	case words[0] == "unsent":
		delete(f.requests, f.named(words[1]))
	case words[0] == "skew":
		f.options = append(f.options, analyzer.WithSkew(millis(words[1]).Sub(epoch)))
	case words[0] == "verdict":
		f.verdict = analyzer.Verdict(words[1])
	case words[0] == "unchecked":
		f.unchecked = append(f.unchecked, analyzer.Kind(words[1]))
	case words[1] == "header":
		f.headers[f.named(words[0])] = diag.ParseLine([]byte(line))
	case diag.ParseOpKind([]byte(words[1])) != 0:
		op = f.addOp(words)
	default:
		f.addRequest(t, words)
	}
	for _, finding := range strings.Split(comment, "want ")[1:] {
		if f.copy == 0 {
			f.wants = append(f.wants, want{strings.TrimSpace(finding), words[0], op})
		}
	}
}

func (f *fixture) addRequest(t *testing.T, words []string) {
	from, to, _ := strings.Cut(words[2], "-")
	r := &diag.Request{Method: words[1], ID: f.named(words[0]), Start: millis(from) + f.shift, End: millis(to) + f.shift, Session: 1, Instance: 1, Verb: diag.POST, Content: diag.JSON}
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
		case strings.HasPrefix(word, "tool:"):
			r.Tool = strings.TrimPrefix(word, "tool:")
		case strings.HasPrefix(word, "id:"):
			r.ID = strings.TrimPrefix(word, "id:")
		case diag.ParseReason([]byte(word)) != 0:
			r.Reason = diag.ParseReason([]byte(word))
		case diag.ParseStep([]byte(word)) != 0:
			r.Step, r.Flags = diag.ParseStep([]byte(word)), r.Flags|diag.ClientView
		case word == "handler":
			r.Flags |= diag.Foreign | diag.HandlerOnly
		case word == "client":
			r.Flags |= diag.ClientView
		case strings.HasPrefix(word, "agent:"), word == "browser":
			header := http.Header{"User-Agent": {word}}
			if word == "browser" {
				header.Set("Origin", "https://app.example")
			}
			r.Client, r.Instance, r.Flags = diag.ClientOf(header), 0, r.Flags|diag.ClientView
		case strings.HasPrefix(word, "code:"):
			code, _ := strconv.Atoi(strings.TrimPrefix(word, "code:"))
			r.Code = int32(code)
		case word == "text":
			r.Flags |= diag.Transcript
		case strings.Contains(word, "/"):
			r.Content, r.BodySize = diag.ParseContent(word), 100
		default:
			t.Fatalf("unknown word %q", word)
		}
	}
	if r.Session != 0 {
		r.Session += diag.ID(100 * f.copy)
	}
	binary.BigEndian.PutUint64(r.Span[:], uint64(diag.Pseudonym(f.named(words[0]))))
	copy(r.Trace[:], r.Span[:])
	if r.Flags == 0 && !f.unnumbered {
		f.seq[r.Instance]++
		r.Seq = f.seq[r.Instance]
	}
	f.requests[f.named(words[0])] = r
}

func (f *fixture) addOp(words []string) *diag.Op {
	r := f.requests[f.named(words[0])]
	from, to, _ := strings.Cut(words[2], "-")
	f.seq[r.Instance]++
	op := diag.Op{
		Kind: diag.ParseOpKind([]byte(words[1])), Start: millis(from) + f.shift, End: millis(to) + f.shift, Key: r.Session, Size: diag.NoSize,
		Trace: r.Trace, Parent: r.Span, Instance: r.Instance, Seq: f.seq[r.Instance],
	}
	binary.BigEndian.PutUint64(op.Span[:], uint64(1000+len(f.ops)))
	if f.unnumbered {
		op.Seq = 0
	}
	for _, word := range words[3:] {
		flagged := diag.ParseLine([]byte("read(id)[" + strings.Replace(word, "store:", "s:", 1) + "]"))[0]
		flags := flagged.Flags &^ (diag.Own | diag.Untimed)
		switch {
		case strings.HasPrefix(word, "key:"):
			op.Key = diag.Pseudonym(f.named(word))
		case word == "noctx":
			op.Trace, op.Parent = [16]byte{}, [8]byte{}
		case flags != 0 || flagged.TTL > 0 || flagged.Store != 0:
			op.Flags, op.TTL, op.Store = op.Flags|flags, max(op.TTL, flagged.TTL), max(op.Store, flagged.Store)
		default:
			size, _ := strconv.Atoi(word)
			op.Value, op.Size = diag.Pseudonym(f.named(word)), diag.Size(cmp.Or(size, 142))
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
		return r != nil && lane.TraceID == r.Trace.String() && (w.op == nil || slices.ContainsFunc(lane.Calls, func(c analyzer.Call) bool {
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
	verdict := analyzer.OK
	if len(report.Errors()) > 0 {
		verdict = analyzer.Fault
	}
	if report.Verdict != cmp.Or(f.verdict, verdict) {
		t.Errorf("verdict %s: %s; want %s", report.Verdict, report.Headline, cmp.Or(f.verdict, verdict))
	}
	for _, kind := range f.unchecked {
		if !slices.ContainsFunc(report.NotChecked, func(n analyzer.NotChecked) bool { return n.Kind == kind }) {
			t.Errorf("%s is not among %v", kind, report.NotChecked)
		}
	}
	for _, finding := range report.Findings {
		if finding.Confidence == analyzer.Suspected && finding.Advice.Settle == "" {
			t.Errorf("%s is suspected, with nothing that would settle it", finding.Kind)
		}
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
					f.check(t, analyzer.Analyze(f.history(rand.New(rand.NewPCG(seed, 0))), f.options...))
				}
			})
		}
	}
}
