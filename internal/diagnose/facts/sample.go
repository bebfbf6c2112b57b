package facts

import (
	"fmt"
	"math"
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// Sample describes a recording that was sampled by key. Within such a sample
// nothing is missing: it has every call of its keys and every request of its sessions.
type Sample struct {
	// Share is the smallest share that any instance kept, or zero if all kept everything.
	Share diag.Share

	periods     map[sampler]stretch
	callsUnseen bool // some request made calls on keys outside the sample
}

// sampler is an instance at one setting.
type sampler struct {
	instance diag.Instance
	share    diag.Share
}

func (f *Facts) findSample() {
	if !f.Sampled {
		return
	}
	s := &f.Sample
	s.periods = map[sampler]stretch{}
	visit := func(by sampler, at diag.Time) {
		s.Share = max(s.Share, by.share)
		s.periods[by] = hull(s.periods[by], stretch{at, at})
	}
	for _, r := range f.History.Requests.All() {
		if index.IsNumbered(r) {
			visit(sampler{r.Instance, r.Share}, r.Start)
		}
		s.Share = max(s.Share, r.Share)
		s.callsUnseen = s.callsUnseen || r.Is(diag.CallsLeftOut)
	}
	for c := range f.Calls() {
		if c.Seq != 0 && !c.Is(diag.Untimed) && f.Like(c.Actor) == nil {
			visit(sampler{c.Instance, c.Share}, c.Start)
		}
	}
}

// hull returns the shortest stretch that covers both. A may be the zero value.
func hull(a, b stretch) stretch {
	if a == (stretch{}) {
		return b
	}
	return stretch{min(a.from, b.from), max(a.to, b.to)}
}

// addMixedShares files the times at which the instances of a pool kept different
// shares. Some keys then have only part of their calls, and no number is missing to show it.
func (c *Coverage) addMixedShares() {
	periods := map[*poolCoverage]map[diag.Share]stretch{}
	for by, period := range c.facts.Sample.periods {
		pool := c.pools[c.facts.Pool(by.instance)]
		if periods[pool] == nil {
			periods[pool] = map[diag.Share]stretch{}
		}
		periods[pool][by.share] = hull(periods[pool][by.share], period)
	}
	for pool, byShare := range periods {
		for smaller, a := range byShare {
			for larger, b := range byShare {
				if smaller > larger && a.from <= b.to && b.from <= a.to {
					pool.mixed = true
					pool.gaps = append(pool.gaps, stretch{math.MinInt64, math.MaxInt64})
				}
			}
		}
	}
}

// findSampleLacks comes after the other lacks, since it gives the better reason for them.
func (f *Facts) findSampleLacks() {
	for _, pool := range f.Coverage.pools {
		if pool.mixed {
			f.lacks[AllSpans] = Lack{"the instances keep different shares of the keys, so give them all the same MCPDIAG_SAMPLE", true}
		}
	}
	const advice = "so record for longer or raise MCPDIAG_SAMPLE"
	if f.StoreCalls == 0 && f.Sample.callsUnseen {
		f.lacks[StoreCalls] = Lack{fmt.Sprintf("no key fell into the %s sample, %s", f.Sample.Share, advice), true}
	}
	if len(f.Totals) == 0 && len(f.Outside) > 0 {
		f.lacks[Outcomes] = Lack{fmt.Sprintf("no session fell into the %s sample, %s", f.Sample.Share, advice), true}
	}
	failed := f.failuresOnlyOutside()
	if policy.Widespread(failed) {
		f.lacks[Outcomes] = Lack{fmt.Sprintf("%d requests failed outside the %s sample and none inside it, %s", failed.Count, f.Sample.Share, advice), true}
	}
}

// failuresOnlyOutside estimates the failure rate of all traffic, if no request in the sample
// failed at all. A few busy sessions can all fail while the sample holds none of them.
func (f *Facts) failuresOnlyOutside() stats.Rate {
	failed, sampled := 0, 0
	for _, class := range f.Classes() {
		if Failed(class.Sample) {
			return stats.Rate{}
		}
		sampled += class.Count
	}
	for _, i := range f.Outside {
		if f.Suffered(i) {
			failed++
		}
	}
	return stats.NewRate(failed, failed+int(float64(sampled)/f.Sample.Share.Fraction()))
}

// HasAllCalls reports whether a request has timed calls, and no others that a sample left out.
func (f *Facts) HasAllCalls(request int32) bool {
	return f.HasCalls(request) && !f.Request(request).Is(diag.CallsLeftOut)
}

// refusalsOutsideSample lists the refusals whose sessions' other requests were not kept.
func (f *Facts) refusalsOutsideSample() (refusals []Refusal) {
	for i, r := range f.Each(f.Outside) {
		if r.Outcome == diag.SessionNotFound && f.excuses[i] == 0 {
			refusals = append(refusals, Refusal{Request: i, Prior: index.None, Next: index.None, Looked: f.troubled[i]})
		}
	}
	return refusals
}

// ExcuseMayBeUnseen reports whether an actor is a failed request outside the
// sample, and only requests that were not kept could show whether that is a
// fault. If such failures are one, those inside the sample show it.
func (f *Facts) ExcuseMayBeUnseen(actor int32) bool {
	r := f.Request(actor)
	if r == nil || !r.Is(diag.OutsideSample) {
		return false
	}
	switch {
	case r.Outcome == diag.SessionNotFound: // the session may have been deleted, or idle
		return !InHandshake(r)
	case r.Reason == diag.ToolError || r.Unsatisfied() && r.Reason != diag.Internal: // it is a fault only if it is the rule
		return true
	case r.Outcome != diag.Error || r.Reason == diag.BadHost:
		return false
	case BlameOf(r) == OnCredentials:
		return true
	}
	// A client may have sent it again, with success.
	return r.Session != 0 && r.ID != "" && r.Status >= http.StatusInternalServerError && (r.Busy() || f.FailuresOf(r).Retried > 0)
}
