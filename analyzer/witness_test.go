package analyzer_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
)

func analyzeText(t *testing.T, history string, opts ...analyzer.Option) *analyzer.Report {
	t.Helper()
	f := parseFixture(t, history)
	return analyzer.Analyze(f.history(rand.New(rand.NewPCG(1, 0))), append(f.options, opts...)...)
}

// marks lists what some lanes mark, as "A write guilty".
func marks(lanes []analyzer.Lane) string {
	var list []string
	for _, lane := range lanes {
		if lane.Role != "" {
			list = append(list, lane.RequestID+" "+string(lane.Role))
		}
		for _, c := range lane.Calls {
			if c.Role != "" {
				list = append(list, strings.Join(strings.Fields(fmt.Sprint(lane.RequestID, " ", c.Op, " ", c.Node, " ", c.Role)), " "))
			}
		}
	}
	return strings.Join(list, ", ")
}

func TestEveryWitnessPointsAtOneThing(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txtar")
	findings := 0
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range txtar.Parse(text).Files {
			for _, f := range analyzeText(t, string(file.Data)).Findings {
				findings++
				if strings.Count(marks(f.Witness), "guilty") != 1 {
					t.Errorf("%s: %s marks %q", file.Name, f.Kind, marks(f.Witness))
				}
				if f.Healthy != nil && slices.ContainsFunc(f.Witness, func(l analyzer.Lane) bool { return l.TraceID == f.Healthy.TraceID }) {
					t.Errorf("%s: the healthy example of %s is part of its witness", file.Name, f.Kind)
				}
			}
		}
	}
	if findings == 0 {
		t.Fatal("no fixture has a finding")
	}
}

// twoRaces has a race of values of equal size, a clearer one, and long after them a request that ran alone.
const twoRaces = `A tools/call 0-12 dropped
B tools/call 0-12 ok
A write 3-4 a
B write 5-6 b
A read  7-8 b
C tools/call 20-32 dropped
D tools/call 20-32 ok
C write 23-24 100
D write 25-26 120
C read  27-28 120
E tools/call 900-912 ok
E write 903-904 e
E read  905-906 e`

func TestARaceShowsTheOverwrite(t *testing.T) {
	f := analyzeText(t, twoRaces).Findings[0]
	if f.Message != "a request's write of 100B was overwritten by another request's write of 120B" {
		t.Errorf("message: %s", f.Message)
	}
	for _, mark := range []string{"C write missed", "D write guilty", "C read misled"} {
		if !strings.Contains(marks(f.Witness), mark) {
			t.Errorf("%q is not among %q", mark, marks(f.Witness))
		}
	}
	if f.Healthy == nil || f.Healthy.RequestID != "E" {
		t.Errorf("the healthy example is %+v, and B and D both overwrote a reply", f.Healthy)
	}
}

func TestARaceSeenFromOutsideShowsBothRequests(t *testing.T) {
	f := analyzeText(t, "A tools/call 0-9 ok @0 client\nC tools/call 20-29 misrouted @0 client\nD tools/call 21-28 dropped @0 client").Findings[0]
	if f.Kind != analyzer.ConcurrentOverwrite || len(f.Witness) != 2 || f.Witness[1].Start >= f.Witness[0].End {
		t.Errorf("%s has the witness %+v", f.Kind, f.Witness)
	}
}

func TestARaceSeenInHeadersShowsTheOverwrite(t *testing.T) {
	const history = `times 8
A tools/call 0-9 ok @0 sequential
A header read(id)=142B write(id)=300B read(id)=300B
C tools/call 20-29 misrouted @0 parallel
C header read(id)=142B write(id)=300B read(id)=500B[changed]
D tools/call 21-28 ok @0 parallel
D header exists(id) read(id)=142B read(id)=142B write(id)=500B read(id)=500B`
	r := analyzeText(t, history, analyzer.WithSession(1))
	f := r.Findings[0]
	if f.Kind != analyzer.ConcurrentOverwrite || marks(f.Witness) != "C write missed, C read misled, D write guilty" || f.Healthy.RequestID != "A" {
		t.Fatalf("%s marks %q, beside %+v", f.Kind, marks(f.Witness), f.Healthy)
	}
	save, reload, overwrite := f.Witness[0].Calls[0], f.Witness[0].Calls[1], f.Witness[1].Calls[0]
	if overwrite.Start <= save.Start || overwrite.Start >= reload.Start {
		t.Errorf("the overwrite is not drawn between the save and the reload: %+v", f.Witness)
	}
	if !strings.Contains(marks(r.Timeline), "D write guilty") {
		t.Errorf("the session marks %q", marks(r.Timeline))
	}
}

func TestAWriteThatOnlyACounterShowsToBeRefusedIsMarked(t *testing.T) {
	f := parseFixture(t, "times 12\nA tools/list 100-109 dropped @0 sequential\nB ping 500-509 ok @0 sequential")
	h := f.history(rand.New(rand.NewPCG(1, 0)))
	for tick := range 121 { // the count rises while each tools/list runs
		at := epoch.Add(time.Duration(tick)*100*time.Millisecond - 50*time.Millisecond)
		h.Readings.Append(diag.Reading{Start: at, End: at, Node: 9, NodeState: diag.NodeState{CountsRefusals: true, Refused: int64(tick+8) / 10, RefusedWith: diag.OutOfMemory}})
	}
	finding := analyzer.Analyze(h).Findings[0]
	if finding.Kind != analyzer.FailedWrite || marks(finding.Witness) != "A write primary guilty" {
		t.Errorf("%s marks %q", finding.Kind, marks(finding.Witness))
	}
	if !strings.Contains(finding.Message, "out of memory") || !strings.Contains(finding.Proof, "OOM") || strings.Contains(finding.Advice.Cure, "failover") {
		t.Errorf("the store said why it refused, and the finding does not: %s. %s %s", finding.Message, finding.Proof, finding.Advice.Cure)
	}
}

func TestASessionsTimelineMarksEveryOccurrence(t *testing.T) {
	got := marks(analyzeText(t, twoRaces, analyzer.WithSession(1)).Timeline)
	for _, mark := range []string{"A guilty", "B write guilty", "C guilty", "D write guilty"} {
		if !strings.Contains(got, mark) || strings.Contains(got, "E") {
			t.Errorf("got %q, want %q and nothing of E", got, mark)
		}
	}
}

func TestAMonitorWitnessShowsTheNodesAndTheArrival(t *testing.T) {
	const (
		primary = `1800000000.000000 [0 10.0.0.1:1] "SET" "k" "old"
1800000000.100000 [0 10.0.0.1:2] "SET" "k" "newer"
1800000000.900000 [0 10.0.0.1:2] "GET" "k"
`
		replica = `1800000000.000000 [0 10.0.0.9:6379] "SET" "k" "old"
1800000000.110000 [0 10.0.0.1:3] "GET" "k"
1800000000.140000 [0 10.0.0.9:6379] "SET" "k" "newer"
`
	)
	var in decode.Reader
	in.Read("primary.log", strings.NewReader(primary))
	in.Read("replica.log", strings.NewReader(replica))
	f := analyzer.Analyze(in.History()).Findings[0]
	if got := marks(f.Witness); got != "write primary missed, read replica guilty, write replica missed" {
		t.Fatalf("%s marks %q", f.Kind, got)
	}
	if arrival := f.Witness[len(f.Witness)-1]; arrival.Start != 140*time.Millisecond || !strings.Contains(f.Proof, "about 40ms to reach the replica") {
		t.Errorf("the write arrives at %s: %s", arrival.Start, f.Proof)
	}
}

func TestCausesSayWhichFailuresTheyShare(t *testing.T) {
	const history = `A tools/call 0-12 dropped
B tools/call 0-12 ok
A read  1-2 idle
B read  1-2 idle
A write 3-4 a
B write 5-6 b
A read  7-8 b`
	r := analyzeText(t, history)
	want := []analyzer.Shared{{Kind: analyzer.LostUpdate, Confidence: analyzer.Confirmed, Count: 1}}
	if f := r.Findings[0]; f.Kind != analyzer.ConcurrentOverwrite || f.Explains != 1 || !slices.Equal(f.Shared, want) {
		t.Fatalf("%s explains %d, and shares %+v", f.Kind, f.Explains, f.Shared)
	}
	r.Ignore(analyzer.LostUpdate)
	if shared := r.Findings[0].Shared; len(shared) > 0 {
		t.Errorf("an ignored kind is still named: %+v", shared)
	}
}

func TestHandshakesDoNotDiluteALevel(t *testing.T) {
	f := parseFixture(t, "times 5\nA initialize 0-1 ok clients\nB notifications/initialized 2-3 ok clients\nC ping 4-5 dropped clients\nD DELETE 6-7 ok clients")
	for _, r := range f.requests {
		r.Concurrency = 4
	}
	level := analyzer.Analyze(f.history(rand.New(rand.NewPCG(1, 0)))).Levels[0]
	if level.Calls.Failed != analyzer.NewRate(5, 5) || level.Handshakes.Failed != analyzer.NewRate(0, 15) || level.Overall.Failed != analyzer.NewRate(5, 20) {
		t.Errorf("calls %+v, handshakes %+v, overall %+v", level.Calls.Failed, level.Handshakes.Failed, level.Overall.Failed)
	}
}

func TestEveryExperimentIsExplained(t *testing.T) {
	for step := diag.Setup; step <= diag.Parting; step++ {
		r := analyzeText(t, "A ping 0-1 ok "+step.String())
		switch {
		case step.Control() && r.Controls != 1:
			t.Errorf("%s is not counted as a control", step)
		case !step.Control() && r.Experiments[0].About == "":
			t.Errorf("%s has no explanation", step)
		}
	}
}

func TestAScenariosLostUpdateShowsTheOverlap(t *testing.T) {
	f := parseFixture(t, `times 20
Z tools/call 0-5 ok @0 readback tool:get
Y tools/call 10-15 ok @0 interleaved-readback tool:get
A tools/call 100-120 ok @0 scenario tool:add #2
B tools/call 101-125 ok @0 scenario tool:add #3
C tools/call 130-135 error 200 unexpected @0 overlapping-readback tool:get #2
D tools/call 700-705 error 200 unexpected @0 recheck tool:get #2`)
	for f.copy = range 20 {
		client := f.requests[f.named("A")].Trace
		f.requests[f.named("C")].Trace, f.requests[f.named("D")].Trace = client, client
	}
	finding := analyzer.Analyze(f.history(rand.New(rand.NewPCG(1, 0)))).Findings[0]
	var shown []string
	for _, lane := range finding.Witness {
		shown = append(shown, lane.RequestID)
	}
	if finding.Kind != analyzer.LostUpdate || !slices.Equal(shown, []string{"A", "B", "C"}) || marks(finding.Witness) != "C guilty" {
		t.Errorf("%s shows %q and marks %q", finding.Kind, shown, marks(finding.Witness))
	}
	if finding.Count != 40 || !strings.Contains(finding.Message, "20 of 40") || !strings.Contains(finding.Proof, "40 failures in 80 tries") {
		t.Errorf("the count is %d: %s. %s", finding.Count, finding.Message, finding.Proof)
	}
}

func TestAStrippedHeaderShowsTheInitialize(t *testing.T) {
	f := analyzeText(t, "times 5\nA initialize 0-1 ok @0 setup #0\nB tools/list 2-3 error 400 session-required @0 sequential #0").Findings[0]
	if f.Kind != analyzer.SessionHeaderStripped || len(f.Witness) != 2 || f.Witness[0].Method != "initialize" || marks(f.Witness) != "B guilty" {
		t.Errorf("%s has the witness %+v", f.Kind, f.Witness)
	}
}
