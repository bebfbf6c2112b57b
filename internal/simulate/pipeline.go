package simulate

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Pipeline is what happens to spans on their way to a file.
type Pipeline struct {
	Offset, Step time.Duration // how far clocks differ, and how far one is stepped midway
	SampledOut   float64       // the share of traces
	Dropped      float64       // the share of single spans
	Silent       bool          // the last of several instances exports nothing
	Unnamed      bool          // spans do not say which store they went to
}

// Export adds the spans to h in a random order, some of them twice. The seed
// alone decides clocks and sampling, so a higher share removes more of the same spans.
func (w *World) Export(h *diag.History, p Pipeline, seed uint64, order *rand.Rand) *diag.History {
	chance := func(salt string, of any) float64 {
		return float64(diag.Pseudonym(fmt.Sprint(seed, salt, of))>>11) / (1 << 53)
	}
	offsets := map[diag.Instance]diag.Time{}
	for instance := range w.seq {
		offsets[instance] = diag.Time(chance("offset", instance) * float64(p.Offset))
	}
	// A span's end is its start plus a duration from a monotonic clock.
	shift := func(instance diag.Instance, start diag.Time) diag.Time {
		if instance == diag.Instance(1+w.FirstInstance) && start > upheaval {
			return offsets[instance].Add(p.Step)
		}
		return offsets[instance]
	}
	kept := func(instance diag.Instance, trace [16]byte, span [8]byte) bool {
		silent := p.Silent && w.Instances > 1 && int(instance) == w.FirstInstance+w.Instances
		return !silent && (p.SampledOut == 0 || chance("trace", trace) >= p.SampledOut) && (p.Dropped == 0 || chance("span", span) >= p.Dropped)
	}
	shifts := map[[16]byte]diag.Time{} // a request's calls run on its own clock
	for _, i := range order.Perm(len(w.Requests)) {
		r := w.Requests[i]
		by := shift(r.Instance, r.Start)
		r.Start, r.End, shifts[r.Trace] = r.Start+by, r.End+by, by
		if kept(r.Instance, r.Trace, r.Span) {
			h.Requests.Append(r)
		}
	}
	for _, i := range order.Perm(len(w.Ops)) {
		op := w.Ops[i]
		op.Start, op.End = op.Start+shifts[op.Trace], op.End+shifts[op.Trace]
		if p.Unnamed {
			op.Store = 0
		}
		for n := 1 + order.IntN(20)/19; n > 0 && kept(op.Instance, op.Trace, op.Span); n-- {
			h.Ops.Append(op)
		}
	}
	return h
}

// Pipelines holds the usual ways in which spans suffer, by name.
var Pipelines = map[string]Pipeline{
	"whole":                   {},
	"with unnamed stores":     {Unnamed: true},
	"clocks 5 ms off":         {Offset: 5 * time.Millisecond},
	"clocks 300 ms off":       {Offset: 300 * time.Millisecond},
	"a clock set back":        {Step: -40 * time.Millisecond},
	"a clock set forward":     {Step: 200 * time.Millisecond},
	"a tenth sampled out":     {SampledOut: 0.1},
	"half sampled out":        {SampledOut: 0.5, Offset: 5 * time.Millisecond},
	"nine tenths sampled out": {SampledOut: 0.9},
	"some spans dropped":      {Dropped: 0.03},
	"one instance silent":     {Silent: true},
}
