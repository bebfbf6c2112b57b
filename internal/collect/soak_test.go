package collect_test

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/archive"
	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/live"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

var (
	soakLength = flag.Duration("soak", 40*time.Second, "how much traffic the soak test replays")
	soakRush   = flag.Bool("soak-rush", false, "let the monitor see the real clock, so that the traffic comes as fast as it can")
)

// fleet is four instances that serve a thousand sessions at a time. A session
// lasts for 40 requests. A request loads it, saves it, and loads it again.
type fleet struct {
	rng      *rand.Rand
	now      time.Time
	sessions [1000]struct {
		id, value diag.ID
		left      int
	}
	instances [4]struct {
		seq      uint64
		requests []diag.Request
		calls    []diag.Op
		sent     time.Time
	}
	// lagging is the share of reloads that return the older value, and stale counts them.
	lagging float64
	stale   int
}

func newFleet() *fleet {
	return &fleet{rng: rand.New(rand.NewPCG(1, 2)), now: time.Unix(1_900_000_000, 0)}
}

// serve lets a millisecond pass, with one request. It returns a batch if one is ready.
func (f *fleet) serve() []byte {
	f.now = f.now.Add(time.Millisecond)
	n, s := f.rng.IntN(len(f.instances)), &f.sessions[f.rng.IntN(len(f.sessions))]
	in, clock := &f.instances[n], diag.TimeOf(f.now)
	in.seq++
	r := diag.Request{
		Method: "tools/call", Tool: "add_item", ID: "7", Start: clock, Seq: in.seq, Instance: diag.Instance(n + 1),
		Verb: diag.POST, Status: 200, Content: diag.JSON, Outcome: diag.OK, BodySize: 120,
	}
	binary.BigEndian.PutUint64(r.Trace[:], f.rng.Uint64())
	binary.BigEndian.PutUint64(r.Trace[8:], f.rng.Uint64())
	binary.BigEndian.PutUint64(r.Span[:], f.rng.Uint64())
	call := func(kind diag.OpKind, value diag.ID) {
		in.seq++
		op := diag.Op{Kind: kind, Key: s.id, Value: value, Size: 142, Store: 1, Instance: r.Instance, Seq: in.seq, Trace: r.Trace, Parent: r.Span}
		binary.BigEndian.PutUint64(op.Span[:], f.rng.Uint64())
		op.Start, op.End = clock+10_000, clock+100_000+diag.Time(f.rng.IntN(100_000))
		clock, in.calls = op.End, append(in.calls, op)
	}
	older, newer := s.value, diag.ID(f.rng.Uint64())
	if s.left == 0 {
		s.id, s.left, r.Method, r.Tool = diag.ID(f.rng.Uint64()), 40, "initialize", ""
	} else {
		call(diag.Read, older)
	}
	call(diag.Write, newer)
	if r.Tool != "" && f.rng.Float64() < f.lagging {
		call(diag.Read, older)
		r.Outcome, r.Status, f.stale = diag.Dropped, 202, f.stale+1
	} else {
		call(diag.Read, newer)
	}
	s.value, s.left, r.Session, r.End = newer, s.left-1, s.id, clock+10_000
	in.requests = append(in.requests, r)
	// The first instance fills its batches. The others send when their five seconds are up.
	if n == 0 && len(in.requests) >= 128 || f.now.Sub(in.sent) >= 5*time.Second {
		return f.flush(n)
	}
	return nil
}

func (f *fleet) flush(n int) []byte {
	in := &f.instances[n]
	lines := otlpfile.Encode(in.requests, in.calls)
	in.requests, in.calls, in.sent = in.requests[:0], in.calls[:0], f.now
	return lines
}

// station is collect without its listeners, on the clock of a fleet.
type station struct {
	*collect.Monitor
	fleet    *fleet
	receiver *collect.Receiver
	dir      string
	file     *archive.Archive
	news     []live.News
}

func newStation(t *testing.T, capacity int64) *station {
	s := &station{fleet: newFleet(), dir: t.TempDir()}
	s.start(t, capacity)
	return s
}

// start runs collect on the station's file. A run before it ends as if it were killed.
func (s *station) start(t *testing.T, capacity int64) {
	if s.file != nil {
		_ = s.file.Close()
	}
	fail := func(err error) { t.Error(err) }
	file := must(archive.Open(filepath.Join(s.dir, "traces.jsonl"), capacity, fail))
	s.file, s.news = file, nil
	t.Cleanup(func() { _ = file.Close() })
	config := collect.MonitorConfig{Now: func() time.Time { return s.fleet.now }, Warn: fail}
	if *soakRush {
		config.Now = time.Now
	}
	config.Live = live.Config{Limits: live.DefaultLimits, Announce: func(n live.News) { s.news = append(s.news, n) }}
	s.Monitor = collect.NewMonitor(file, config)
	s.receiver = collect.NewReceiver(s.Monitor, fail)
}

func (s *station) post(lines []byte) {
	for len(lines) > 0 {
		var line []byte
		line, lines, _ = bytes.Cut(lines, []byte("\n"))
		post(s.receiver, jsonType, "", bytes.NewReader(line))
	}
}

func (s *station) run(d time.Duration) {
	for n := range d / time.Millisecond {
		s.post(s.fleet.serve())
		if n*time.Millisecond%collect.TickEvery == 0 {
			s.Tick()
		}
	}
}

// drain sends what the instances hold, and lets 15 seconds pass.
func (s *station) drain() {
	for n := range s.fleet.instances {
		s.post(s.fleet.flush(n))
	}
	for range 15 * time.Second / collect.TickEvery {
		s.fleet.now = s.fleet.now.Add(collect.TickEvery)
		s.Tick()
	}
}

func (s *station) metrics() string {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(http.MethodGet, collect.MetricsPath, nil))
	return w.Body.String()
}

func (s *station) diskUse() (size int64) {
	must(0, filepath.WalkDir(s.dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			size += must(entry.Info()).Size()
		}
		return err
	}))
	return size
}

func (s *station) analyzeFiles(t *testing.T) *analyzer.Report {
	var reader decode.Reader
	files, _, err := decode.Files([]string{s.dir})
	for _, file := range must(files, err) {
		must(0, reader.ReadFile(file))
	}
	if reader.Damage != nil {
		t.Fatal(reader.Damage)
	}
	return analyzer.Analyze(reader.History())
}

// TestSoak replays a thousand requests a second. Run it for an hour with -soak 1h -timeout 0 -v.
func TestSoak(t *testing.T) {
	const megabyte, most = 1 << 20, 300
	for name, lagging := range map[string]float64{"healthy": 0, "faulty": 0.03} {
		t.Run(name, func(t *testing.T) {
			collect.TuneGC()
			s := newStation(t, archive.DefaultCap)
			s.fleet.lagging = lagging
			var heaps []uint64
			for n := range 6 {
				s.run(*soakLength / 6)
				runtime.GC()
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				heaps = append(heaps, memory.HeapAlloc/megabyte)
				held := (memory.Sys - memory.HeapReleased) / megabyte
				t.Logf("after %s: %d MB live, %d MB held, %d MB on disk", *soakLength/6*time.Duration(n+1), heaps[n], held, s.diskUse()/megabyte)
				if held > most || s.diskUse() > archive.DefaultCap {
					t.Error("that is too much")
				}
			}
			// The remnants of old sessions take a while to fill their budget.
			if *soakLength >= time.Hour && heaps[5] > slices.Max(heaps[:4])*11/10 {
				t.Errorf("memory is not flat: %d MB", heaps)
			}
			s.drain()
			want := fmt.Sprintf(`mcpdiag_findings_total{kind="stale-read",confidence="confirmed"} %d`+"\n", s.fleet.stale)
			if !*soakRush && !strings.Contains(s.metrics(), want) {
				t.Errorf("the metrics lack %s", want)
			}
			r, records := s.Finish()
			t.Logf("%d spans: %s", records, r.Headline)
			if r.Count(analyzer.StaleRead) != s.fleet.stale || r.Overall.Failed.Count != s.fleet.stale || r.Summary.Missing != 0 ||
				lagging == 0 && (r.Verdict != analyzer.OK || len(s.news) > 0) {
				t.Errorf("%d stale reads, want %d; %+v %+v", r.Count(analyzer.StaleRead), s.fleet.stale, r.Summary, r.Overall)
			}
		})
	}
}

func TestAFindingOutlastsItsSpans(t *testing.T) {
	const capacity = 2 << 20
	s := newStation(t, capacity)
	s.run(2 * time.Second)
	s.fleet.lagging = 0.01
	s.run(time.Second)
	s.fleet.lagging = 0
	s.run(25 * time.Second)
	s.drain()

	left := s.analyzeFiles(t)
	whole, _ := s.Finish()
	if left.Summary.Requests > whole.Summary.Requests/2 || s.diskUse() > capacity {
		t.Fatalf("%d of %d requests are left in %d bytes", left.Summary.Requests, whole.Summary.Requests, s.diskUse())
	}
	for name, r := range map[string]*analyzer.Report{"what is left": left, "the run": whole} {
		var found []string
		for _, f := range r.Findings {
			found = append(found, fmt.Sprint(f.Kind, " ", f.Confidence))
		}
		if got := strings.Join(found, ", "); got != "stale-read confirmed, dropped-response confirmed" {
			t.Errorf("%s shows %s", name, got)
		}
	}
}

func TestTheNextRunJudgesWhatAKilledOneLeft(t *testing.T) {
	const capacity = 2 << 20
	s := newStation(t, capacity)
	fault := func() {
		s.fleet.lagging, s.fleet.stale = 0.05, 0
		s.run(1500 * time.Millisecond)
		for n := range s.fleet.instances {
			s.post(s.fleet.flush(n))
		}
		s.fleet.lagging = 0
	}
	wantCounted := func(n int) {
		t.Helper()
		want := fmt.Sprintf(`mcpdiag_faults_total{kind="stale-read"} %d`+"\n", n)
		if !strings.Contains(s.metrics(), want) || (len(s.news) > 0) != (n > 0) {
			t.Errorf("%d news, and the metrics should have %s", len(s.news), want)
		}
	}
	fault()
	s.start(t, capacity)
	wantCounted(s.fleet.stale)
	s.run(25 * time.Second)
	s.drain()
	if r := s.analyzeFiles(t); r.Count(analyzer.StaleRead) == 0 || r.Summary.Requests > 20_000 {
		t.Errorf("of %d requests that are left: %s", r.Summary.Requests, r.Headline)
	}

	fault()
	s.drain() // this one is judged in time
	fault()
	s.start(t, capacity)
	wantCounted(s.fleet.stale)
	s.start(t, capacity)
	wantCounted(0)
}
