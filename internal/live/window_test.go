package live_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/live"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

// pool is instances whose spans a test writes one by one, on the clock of its rig.
type pool struct {
	*rig
	seq    map[diag.Instance]uint64
	unsent map[diag.Instance]*diag.History
	ids    uint64
	last   diag.Time
	// requests and calls hold every span that has ended.
	requests []diag.Request
	calls    []diag.Op
}

func newPool(limits live.Limits) *pool {
	return &pool{rig: newRig(limits), seq: map[diag.Instance]uint64{}, unsent: map[diag.Instance]*diag.History{}}
}

func (p *pool) clock() diag.Time {
	p.last = max(p.last.Add(100*time.Microsecond), diag.TimeOf(p.now))
	return p.last
}

func (p *pool) number(instance diag.Instance) (seq uint64, span [8]byte) {
	if p.unsent[instance] == nil {
		p.unsent[instance] = new(diag.History)
	}
	p.seq[instance]++
	p.ids++
	binary.BigEndian.PutUint64(span[:], p.ids)
	return p.seq[instance], span
}

// exchange is a request in progress.
type exchange struct {
	p     *pool
	r     diag.Request
	field diag.ID
}

func (x *exchange) on(field diag.ID) *exchange {
	x.field = field
	return x
}

func (p *pool) begin(instance diag.Instance, session diag.ID, method string) *exchange {
	r := diag.Request{Method: method, Start: p.clock(), Session: session, Instance: instance, Verb: diag.POST}
	r.Seq, r.Span = p.number(instance)
	copy(r.Trace[:], r.Span[:])
	r.ID = r.Span.String()
	return &exchange{p: p, r: r}
}

func (p *pool) tool(instance diag.Instance, session diag.ID) *exchange {
	return p.begin(instance, session, "tools/call")
}

// call is on the session's key. The value zero is its absence.
func (x *exchange) call(kind diag.OpKind, value diag.ID) *exchange {
	op := diag.Op{Kind: kind, Key: x.r.Session, Field: x.field, Value: value, Size: 10, Store: 1, Instance: x.r.Instance, Trace: x.r.Trace, Parent: x.r.Span}
	op.Start, op.End = x.p.clock(), x.p.clock()
	op.Seq, op.Span = x.p.number(op.Instance)
	switch {
	case kind == diag.Write:
		op.TTL = diag.MillisOf(24 * time.Hour)
	case kind == diag.Read && value == 0:
		op.Flags, op.Size = diag.Miss, diag.NoSize
	}
	x.p.unsent[op.Instance].Ops.Append(op)
	x.p.calls = append(x.p.calls, op)
	return x
}

func (x *exchange) read(value diag.ID) *exchange  { return x.call(diag.Read, value) }
func (x *exchange) write(value diag.ID) *exchange { return x.call(diag.Write, value) }
func (x *exchange) ok()                           { x.end(diag.OK, 200) }

func (x *exchange) end(outcome diag.Outcome, status uint16) {
	x.r.End, x.r.Outcome, x.r.Status = x.p.clock(), outcome, status
	x.p.unsent[x.r.Instance].Requests.Append(x.r)
	x.p.requests = append(x.p.requests, x.r)
}

func (p *pool) send(instances ...diag.Instance) {
	for _, instance := range instances {
		if h := p.unsent[instance]; h != nil {
			p.Add(p.now, h, 0)
			p.unsent[instance] = new(diag.History)
		}
	}
}

// busy lets time pass, with a new healthy session every five seconds on instances 1 and 2.
func (p *pool) busy(d time.Duration) {
	for range d / batchEvery {
		session := diag.ID(1000 + p.ids)
		p.begin(1, session, "initialize").write(1).ok()
		p.tool(2, session).read(1).write(2).ok()
		p.tool(1, session).read(2).ok()
		p.send(1, 2)
		p.wait(batchEvery)
	}
}

func (p *pool) want(t *testing.T, want string) {
	t.Helper()
	p.send(1, 2, 3)
	p.wait(15 * time.Second)
	if got := counts(p.Counts().Findings).String(); got != want {
		t.Errorf("counted %s, want %s", got, want)
	}
}

func TestAnnouncesWithin15SecondsOfTheLastSpan(t *testing.T) {
	for delay := time.Duration(0); delay < 6*time.Second; delay += 400 * time.Millisecond {
		p := newPool(live.DefaultLimits)
		p.busy(10 * time.Second)
		p.wait(delay)
		p.tool(1, 7).end(diag.Dropped, 202)
		p.send(1)
		sent := p.now.Sub(p.began)
		p.wait(time.Minute)
		// The rest of the 15 seconds is for the analysis itself.
		if len(p.news) == 0 || slices.Max(p.announced)-sent > 13500*time.Millisecond {
			t.Errorf("sent at %s, announced at %v", sent, p.announced)
		}
	}
}

func TestWhatHappenedAnHourAgoIsEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		before, after func(*pool)
		want          string
	}{
		"a write": {
			func(p *pool) { p.begin(1, 7, "initialize").write(1).ok(); p.tool(1, 7).read(1).write(2).ok() },
			func(p *pool) { p.tool(1, 7).read(1).ok(); p.tool(1, 7).read(2).ok() },
			"[stale-read/confirmed 1]",
		},
		"a write of one field among many": {
			func(p *pool) {
				p.begin(1, 7, "initialize").on(1).write(1).ok()
				p.tool(1, 7).on(1).read(1).write(2).ok()
				for value := range diag.ID(40) {
					p.tool(1, 7).on(2).write(10 + value).ok()
				}
			},
			func(p *pool) { p.tool(1, 7).on(1).read(1).ok(); p.tool(1, 7).on(1).read(2).ok() },
			"[stale-read/confirmed 1]",
		},
		"a DELETE": {
			func(p *pool) {
				p.begin(1, 7, "initialize").ok()
				x := p.begin(2, 7, "")
				x.r.Verb = diag.DELETE
				x.ok()
			},
			func(p *pool) { p.tool(1, 7).end(diag.SessionNotFound, 404) },
			"[]",
		},
		"an initialize, for a session that has lain idle": {
			func(p *pool) { p.begin(1, 7, "initialize").ok() },
			func(p *pool) { p.tool(1, 7).end(diag.SessionNotFound, 404) },
			"[]",
		},
		"a key with a TTL of a day": {
			func(p *pool) { p.begin(1, 7, "initialize").write(1).ok(); p.tool(1, 7).read(1).write(2).ok() },
			func(p *pool) { p.tool(2, 7).read(0).end(diag.SessionNotFound, 404) },
			"[session-not-found/confirmed 1 store-lost-key/suspected 1]",
		},
		"the load of a slow request": {
			func(p *pool) { p.begin(1, 7, "initialize").write(1).ok() },
			func(p *pool) {
				slow := p.tool(1, 7).read(1)
				p.tool(1, 7).read(1).write(2).ok()
				p.busy(10 * time.Minute)
				slow.write(3).ok()
			},
			"[lost-update/confirmed 1]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(tight)
			c.before(p)
			p.busy(time.Hour)
			c.after(p)
			p.want(t, c.want)
			if offline := countsOf(analyzeLines(otlpfile.Encode(p.requests, p.calls))).String(); offline != c.want {
				t.Errorf("offline it is %s", offline)
			}
		})
	}
}

func TestWaitsForEvidenceThatIsOnItsWay(t *testing.T) {
	for name, play := range map[string]func(*pool){
		"a write in another instance's batch": func(p *pool) {
			p.tool(1, 7).read(1).write(2).ok()
			p.tool(2, 7).read(2).write(1).ok()
			p.tool(1, 7).read(1).ok()
			p.send(1)
			p.wait(batchEvery)
		},
		"a cancellation in another instance's batch": func(p *pool) {
			x := p.tool(1, 7)
			p.begin(2, 7, "notifications/cancelled").ok()
			x.end(diag.Dropped, 200)
			p.send(1)
			p.wait(batchEvery)
		},
		"the request that went on to read from the primary": func(p *pool) {
			p.tool(1, 7).read(1).write(2).ok()
			x := p.tool(1, 7).read(1).read(2)
			p.busy(90 * time.Second)
			x.ok()
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(tight)
			p.begin(1, 7, "initialize").write(1).ok()
			p.busy(time.Minute)
			play(p)
			p.busy(3 * time.Minute)
			p.want(t, "[]")
		})
	}
}

func TestACallIsCountedOnceWheneverItsRequestArrives(t *testing.T) {
	for _, lasts := range []time.Duration{0, 15 * time.Second, time.Minute, 10 * time.Minute} {
		p := newPool(tight)
		p.begin(1, 7, "initialize").write(1).ok()
		p.tool(1, 7).read(1).write(2).ok()
		stream := p.tool(1, 7).read(1)
		p.tool(1, 7).read(2).ok()
		p.busy(lasts)
		if lasts > 3*time.Minute && len(p.news) == 0 {
			t.Error("an open request hides its call for good")
		}
		stream.ok()
		p.busy(time.Minute)
		total := 0
		for _, n := range p.Counts().Findings {
			total += n
		}
		if final := p.Finish().Count(analyzer.StaleRead); total != 1 || final != 1 {
			t.Errorf("after %s: the counters have %d, and the report %d", lasts, total, final)
		}
	}
}

func TestASpanThatComesTooLateRaisesNoAlarm(t *testing.T) {
	p := newPool(tight)
	p.begin(3, 7, "initialize").write(1).ok()
	p.send(3)
	for n := range 40 {
		value := diag.ID(1 + n%2)
		p.tool(1, 7).read(value).write(3 - value).ok()
		p.tool(3, 7).read(3 - value).ok() // its exporter is stuck
		p.busy(batchEvery)
	}
	p.want(t, "[]")
	if r := p.Finish(); p.Counts().Late == 0 || r.Verdict != analyzer.Unknown {
		t.Errorf("%d late: %s", p.Counts().Late, r.Headline)
	}
}

func TestARareFaultIsConfirmedByItsPrecedents(t *testing.T) {
	p := newPool(tight)
	for n := range diag.ID(5) {
		p.begin(1, 7+n, "initialize").write(1).ok()
		p.tool(1, 7+n).read(1).write(2).ok()
		p.tool(1, 7+n).read(1).ok()
		p.busy(5 * time.Minute)
	}
	p.want(t, "[stale-read/confirmed 3 stale-read/suspected 2]")
}

func TestRepeatsCountOnceHoweverLate(t *testing.T) {
	p := newPool(live.Limits{Least: 1, Most: 300, RemnantBytes: 1 << 20})
	p.tool(1, 7).end(diag.Dropped, 202)
	batch := p.unsent[1]
	for range 5 {
		p.busy(5 * time.Minute)
		p.Add(p.now, batch, 0)
	}
	if n := p.Counts().Faults[analyzer.DroppedResponse]; n != 1 {
		t.Errorf("counted %d", n)
	}
}

func TestAWrongClockNeitherStallsNorFlushes(t *testing.T) {
	const decade = 10 * 365 * 24 * time.Hour
	for _, off := range []time.Duration{-decade, decade} {
		p := newPool(tight)
		sendOff := func() {
			for _, r := range p.unsent[3].Requests.All() {
				r.Start, r.End = r.Start.Add(off), r.End.Add(off)
			}
			p.send(3)
		}
		p.begin(3, 9, "initialize").ok()
		p.busy(time.Minute)
		x := p.tool(1, 7)
		p.begin(2, 7, "notifications/cancelled").ok()
		x.end(diag.Dropped, 200)
		p.send(1)
		p.tool(3, 9).end(diag.Error, 500)
		sendOff()
		p.wait(batchEvery)
		p.want(t, "[error-response/confirmed 1]")
	}
}

func TestForgottenSessionsRaiseNoAlarm(t *testing.T) {
	p := newPool(live.Limits{Least: 1, Most: 1 << 20, RemnantBytes: 4 << 10})
	for value := range diag.ID(10) {
		p.tool(1, 7).read(1 + value).write(2 + value).ok()
		p.busy(3 * time.Minute)
	}
	p.want(t, "[]")
	if r := p.Finish(); r.Verdict != analyzer.OK || r.Summary.Missing != 0 {
		t.Errorf("%s, with %d missing", r.Headline, r.Summary.Missing)
	}
}

func analyzeLines(files ...[]byte) *analyzer.Report {
	var reader decode.Reader
	for i, lines := range files {
		reader.Read(fmt.Sprint(i), bytes.NewReader(lines))
	}
	return analyzer.Analyze(reader.History())
}

// The session goes on after the fault, and all that lies between the evidence and the later spans is gone.
func TestEvidenceStandsBesideLaterSpans(t *testing.T) {
	p := newPool(tight)
	p.begin(1, 7, "initialize").write(1).ok()
	p.busy(time.Minute)
	first := p.tool(1, 7).read(1)
	p.tool(1, 7).read(1).write(2).ok()
	first.write(3).ok()
	p.busy(time.Minute)
	p.tool(1, 7).read(3).write(1).ok()
	p.busy(time.Minute)
	p.requests, p.calls = nil, nil
	p.tool(1, 7).read(1).ok()
	p.busy(time.Minute)
	if len(p.news) != 1 {
		t.Fatalf("%d news", len(p.news))
	}
	r := analyzeLines(p.news[0].Evidence, otlpfile.Encode(p.requests, p.calls))
	if got := countsOf(r).String(); got != "[lost-update/confirmed 1]" || r.Summary.Missing != 0 {
		t.Errorf("%s, with %d missing", got, r.Summary.Missing)
	}
}

func TestEvidenceAndItsOriginalCountOnce(t *testing.T) {
	p := newPool(tight)
	for n := range diag.ID(4) {
		p.begin(1, 7+n, "initialize").write(1).ok()
		p.tool(1, 7+n).read(1).write(2).read(1).end(diag.Dropped, 202)
		p.tool(1, 7+n).read(2).ok()
	}
	p.busy(time.Minute)
	var evidence [][]byte
	for _, n := range p.news {
		evidence = append(evidence, n.Evidence)
	}
	for name, original := range map[string][]byte{
		"whole":           otlpfile.Encode(p.requests, p.calls),
		"partly aged out": otlpfile.Encode(p.requests[4:], p.calls[7:]),
		"gone":            nil,
	} {
		r := analyzeLines(append(evidence, original)...)
		if got := countsOf(r).String(); got != "[dropped-response/confirmed 4 stale-read/confirmed 4]" || r.Overall.Failed.Count != 4 || r.Findings[0].Explains != 4 {
			t.Errorf("with the original %s: %s; %d failed", name, got, r.Overall.Failed.Count)
		}
		if original != nil && r.Summary.Requests != len(p.requests) {
			t.Errorf("with the original %s: %d requests, want %d", name, r.Summary.Requests, len(p.requests))
		}
	}
}
