package live_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/live"
)

const (
	batchEvery = 5 * time.Second
	tickEvery  = 200 * time.Millisecond
)

// tight makes a monitor drop records as soon as it may.
var tight = live.Limits{Least: 1, Most: 1 << 30, RemnantBytes: 1 << 30}

// rig is a monitor on a clock of its own.
type rig struct {
	*live.Monitor
	began, now time.Time
	news       []live.News
	announced  []time.Duration // when each of the news came
}

func newRig(limits live.Limits) *rig {
	r := &rig{began: time.Unix(1_900_000_000, 0)}
	r.now = r.began
	r.Monitor = live.New(live.Config{Limits: limits, Announce: func(n live.News) {
		r.news, r.announced = append(r.news, n), append(r.announced, r.now.Sub(r.began))
	}})
	return r
}

func (r *rig) wait(d time.Duration) {
	for end := r.now.Add(d); r.now.Before(end); {
		r.now = r.now.Add(min(tickEvery, end.Sub(r.now)))
		r.Tick(r.now)
	}
}

// batch is what one instance sends at some time after the start.
type batch struct {
	at time.Duration
	*diag.History
}

func (r *rig) play(batches []batch) {
	for _, b := range batches {
		r.wait(b.at - r.now.Sub(r.began))
		r.Add(r.now, b.History, 0)
	}
	r.wait(15 * time.Second)
}

// export batches a history as SDKs do: each instance sends every five seconds, at
// moments of its own. A tenth of the batches are sent again later. Ended tells when a span truly ended.
func export(h *diag.History, rng *rand.Rand, ended func(trace.SpanID, diag.Time) time.Duration) (batches []batch) {
	type slot struct {
		instance diag.Instance
		at       time.Duration
	}
	phases, slots := map[diag.Instance]time.Duration{}, map[slot]*diag.History{}
	batchOf := func(instance diag.Instance, at time.Duration) *diag.History {
		if _, known := phases[instance]; !known {
			phases[instance] = time.Duration(rng.Int64N(int64(batchEvery)))
		}
		s := slot{instance, (at+phases[instance])/batchEvery*batchEvery + batchEvery - phases[instance]}
		if slots[s] == nil {
			slots[s] = new(diag.History)
			batches = append(batches, batch{s.at, slots[s]})
			if rng.IntN(10) == 0 {
				batches = append(batches, batch{s.at + time.Duration(rng.Int64N(int64(time.Minute))), slots[s]})
			}
		}
		return slots[s]
	}
	requests := map[trace.SpanID]*diag.History{}
	for _, r := range h.Requests.All() {
		b := batchOf(r.Instance, ended(r.Span, r.End))
		b.Requests.Append(*r)
		b.Spans++
		requests[r.Span] = b
	}
	for _, op := range h.Ops.All() {
		if op.Is(diag.Untimed) {
			requests[op.Parent].Ops.Append(*op)
			continue
		}
		b := batchOf(op.Instance, ended(op.Span, op.End))
		b.Ops.Append(*op)
		b.Spans++
	}
	slices.SortStableFunc(batches, func(a, b batch) int { return cmp.Compare(a.at, b.at) })
	for _, link := range h.Links.All() {
		batches[0].Links.Append(*link)
	}
	return batches
}

// counts is the findings of a report, or the counters of a monitor.
type counts map[live.Series]int

func countsOf(r *analyzer.Report) counts {
	c := counts{}
	for _, f := range r.Findings {
		c[live.Series{Kind: f.Kind, Confidence: f.Confidence}] = f.Count
	}
	return c
}

func (c counts) String() string {
	var lines []string
	for s, n := range c {
		lines = append(lines, fmt.Sprint(s.Kind, "/", s.Confidence, " ", n))
	}
	slices.Sort(lines)
	return fmt.Sprint(lines)
}

func (c counts) equal(other counts) bool { return maps.Equal(c, other) }
