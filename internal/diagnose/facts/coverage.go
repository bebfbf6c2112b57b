package facts

import (
	"cmp"
	"math"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Coverage knows when each pool did things that the history lacks. Every
// instance numbers its requests and calls, so a missing number is a missing span.
type Coverage struct {
	// Missing counts the numbers that no span carries, in all pools.
	Missing int

	facts *Facts
	pools map[diag.Instance]*poolCoverage
}

type poolCoverage struct {
	members []*index.Series
	gaps    stretches
	// joinedLate says that the recording lacks the first spans of some instance.
	joinedLate bool
	// quietFrom is the earliest that an instance went quiet, of those that may have had spans left to export at the end.
	quietFrom diag.Time
	// present and absent count spans. A request that is known to be open counts as neither.
	present, absent int
	lone            int  // gaps of a single number
	streams         int  // those of them that are taken for open streams
	unsent          int  // requests whose calls arrived without them
	mixed           bool // its instances kept different shares of the keys at one time
}

// border is a span next to a missing number.
type border struct {
	seq  uint64
	when stretch
}

func newCoverage(f *Facts) *Coverage {
	c := &Coverage{facts: f, pools: map[diag.Instance]*poolCoverage{}}
	for _, series := range f.Numbers.Of {
		c.Missing += series.Missing()
	}
	borders, requests := c.findBorders()
	unsent := map[diag.Instance][]uint64{}
	for _, op := range f.Unsent {
		if requests[op.Instance] {
			unsent[op.Instance] = append(unsent[op.Instance], op.Seq)
		}
	}
	for instance, series := range f.Numbers.Of {
		entry(c.pools, f.Pool(instance)).add(series, borders[instance], unsent[instance])
	}
	c.discountStreams()
	c.addMixedShares()
	for _, pool := range c.pools {
		pool.finish()
	}
	return c
}

// findBorders also returns the instances that number their requests.
func (c *Coverage) findBorders() (borders map[diag.Instance][]border, requests map[diag.Instance]bool) {
	if c.Missing == 0 {
		return nil, nil
	}
	borders, requests = map[diag.Instance][]border{}, map[diag.Instance]bool{}
	visit := func(instance diag.Instance, seq uint64, when stretch) {
		series := c.facts.Numbers.Of[instance]
		if series.Missing() > 0 && (!series.Has(seq-1) || !series.Has(seq+1)) {
			borders[instance] = append(borders[instance], border{seq, when})
		}
	}
	for _, r := range c.facts.History.Requests.All() {
		if index.IsNumbered(r) {
			requests[r.Instance] = true
			visit(r.Instance, r.Seq, numberedIn(r))
		}
	}
	for _, op := range c.facts.History.Ops.All() {
		if op.Seq != 0 && !op.Is(diag.Untimed) {
			visit(op.Instance, op.Seq, stretch{op.Start, op.End})
		}
	}
	for _, run := range c.facts.History.Census.Runs {
		visit(run.Instance, run.First.Seq, stretch{run.First.Start, run.First.End})
		visit(run.Instance, run.Last.Seq, stretch{run.Last.Start, run.Last.End})
	}
	return borders, requests
}

// numberedIn returns when a request got its number. Under sampling by key that waits until it
// is known to be kept, which for a stream in the sample is known at once.
func numberedIn(r *diag.Request) stretch {
	if r.Share == 0 || r.Verb == diag.GET && !r.Is(diag.OutsideSample) {
		return stretch{r.Start, r.Start}
	}
	return stretch{r.Start, r.End}
}

// add files the gaps of one instance. A request's span is sent when it ends, so
// the number of a stream that is still open is missing, and hides no store call.
//
//	#3 GET    still open, so not exported
//	#4 read   its parent is missing, which accounts for #3
func (p *poolCoverage) add(series *index.Series, borders []border, unsent []uint64) {
	slices.Sort(unsent)
	open := map[uint64]bool{}
	for _, call := range unsent {
		for seq := call - 1; seq > series.First && call-seq <= policy.InFlight; seq-- {
			if !series.Has(seq) && !open[seq] {
				open[seq] = true
				break
			}
		}
	}
	p.members, p.unsent = append(p.members, series), p.unsent+len(unsent)
	p.present, p.absent = p.present+series.Count, p.absent+series.Missing()-len(open)
	if series.First > 1 {
		p.joinedLate = true
		p.gaps = append(p.gaps, stretch{math.MinInt64, series.From - 1})
	}
	slices.SortFunc(borders, func(a, b border) int { return cmp.Or(cmp.Compare(a.seq, b.seq), cmp.Compare(a.when.from, b.when.from)) })
	for i := 1; i < len(borders); i++ {
		before, after := borders[i-1], borders[i]
		seq := before.seq + 1
		for open[seq] {
			seq++
		}
		if seq >= after.seq || series.Has(seq) {
			continue
		}
		if seq+1 == after.seq {
			p.lone++
		}
		p.gaps = append(p.gaps, stretch{min(before.when.from, after.when.from), max(before.when.to, after.when.to)})
	}
}

// discountStreams keeps open streams that made no store call from passing for
// sampling. Each session may have one. Their gaps stay, as they are not proven.
func (c *Coverage) discountStreams() {
	if c.Missing == 0 {
		return
	}
	sessions := map[diag.Instance]int{}
	for _, r := range c.facts.All() {
		if r.Method == "initialize" && r.Session != 0 {
			sessions[c.facts.Pool(r.Instance)]++
		}
	}
	for _, v := range c.facts.History.Census.Visits {
		if v.Like.Method == "initialize" {
			sessions[c.facts.Pool(v.Like.Instance)] += v.Count
		}
	}
	for name, pool := range c.pools {
		// Sampling loses runs of numbers as well.
		if 2*pool.lone > pool.absent && pool.lone <= sessions[name] {
			pool.absent, pool.streams = pool.absent-pool.lone, pool.lone
		}
	}
}

func (p *poolCoverage) lostShare() float64 {
	return float64(p.absent) / float64(max(p.absent+p.present, 1))
}

func (p *poolCoverage) finish() {
	if p.lostShare() > policy.SampledShare {
		for _, series := range p.members {
			p.gaps = append(p.gaps, stretch{math.MinInt64, series.From}, stretch{series.Until, math.MaxInt64})
		}
	}
	p.gaps.prepare()
	end := diag.Time(0)
	for _, series := range p.members {
		end = max(end, series.Until)
	}
	p.quietFrom = end
	for _, series := range p.members {
		if end.Sub(series.Until) < policy.ExportDelay {
			p.quietFrom = min(p.quietFrom, series.Until)
		}
	}
}

func (c *Coverage) of(instance diag.Instance) poolCoverage {
	return valueAt(c.pools, c.facts.Pool(instance))
}

// Sampled reports whether an instance's pool lost more than the odd span.
func (c *Coverage) Sampled(instance diag.Instance) bool {
	pool := c.of(instance)
	return pool.lostShare() > policy.SampledShare || pool.mixed
}

// KeepsWholeRequests reports whether a pool is sampled by trace: no call arrived without its request.
func (c *Coverage) KeepsWholeRequests(instance diag.Instance) bool {
	return c.Sampled(instance) && c.of(instance).unsent == 0 && !c.of(instance).mixed
}

// Whole reports whether no store call can be missing from the start of one call to the end of another.
func (c *Coverage) Whole(first, last *diag.Op) bool {
	if first.Is(index.FromStoreLog) || last.Is(index.FromStoreLog) {
		return true
	}
	from, to := min(first.Start, last.Start), max(first.End, last.End).Add(policy.LongestCall)
	return first.Seq != 0 && last.Seq != 0 && c.gapless(last.Instance, from, to) && c.gapless(first.Instance, from, to)
}

// WholeBetween reports whether no request can be missing from the start of one to the end of another.
func (c *Coverage) WholeBetween(first, last *diag.Request) bool {
	if last.Is(diag.Foreign | diag.FailuresOnly) {
		return false
	}
	return last.Is(diag.ClientView) || c.gapless(last.Instance, min(first.Start, last.Start), max(first.End, last.End))
}

func (c *Coverage) gapless(instance diag.Instance, from, to diag.Time) bool {
	pool := c.of(instance)
	if len(pool.members) > 1 {
		margin := c.facts.Clocks.Usual
		from, to = from-margin, to+margin
	}
	return !pool.gaps.overlap(from, to) && !c.Pending(instance, to)
}

// Pending reports whether spans may still be on their way that came before a time on an instance's clock.
func (c *Coverage) Pending(instance diag.Instance, at diag.Time) bool {
	from, pending := c.facts.History.Census.Pending[instance]
	return pending && from <= at
}

// MayBeUnexported reports whether another instance of the pool had gone quiet
// by the time of a call, so close to the end of the recording that it may have
// had spans left to export. Those leave no gap.
func (c *Coverage) MayBeUnexported(op *diag.Op) bool {
	pool := c.of(op.Instance)
	return len(pool.members) > 0 && pool.quietFrom < op.End
}

// AwaitsSpans reports whether spans may still be on their way that came before the end of a request.
func (f *Facts) AwaitsSpans(request int32) bool {
	if len(f.History.Census.Pending) == 0 {
		return false
	}
	r := f.Request(request)
	return r != nil && f.Coverage.Pending(r.Instance, r.End)
}
