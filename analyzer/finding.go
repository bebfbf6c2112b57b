package analyzer

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

// hit is one occurrence of a kind.
type hit struct {
	kind         Kind
	suspected    bool
	warning      bool
	alternatives []Kind
	actor        int32    // who shows it
	victim       call     // of another request whose failure it explains, if any
	write        *diag.Op // whose size is involved, if any
	count        int      // how many requests it stands for when it has no actor; zero means one
	// clarity ranks hits as witnesses.
	clarity int
	// tell runs for one hit of each finding.
	tell func() story
}

// story is a hit told for a reader.
type story struct {
	message, proof string
	exhibits       []exhibit
}

type findingKey struct {
	kind      Kind
	suspected bool
}

// tally gathers the hits of one finding.
type tally struct {
	best         hit
	bestRank     rank
	fault        bool
	actors       set
	strays       int
	explains     set
	alternatives []Kind
	sizes        *SizeRange
}

// set holds requests.
type set struct {
	bits []uint64
	size int
}

func (s *set) has(i int32) bool {
	return i >= 0 && int(i/64) < len(s.bits) && s.bits[i/64]&(1<<(i%64)) != 0
}

func (s *set) add(i int32) {
	if !s.has(i) {
		s.bits = append(s.bits, make([]uint64, max(0, int(i/64)+1-len(s.bits)))...)
		s.bits[i/64] |= 1 << (i % 64)
		s.size++
	}
}

// rank orders hits, so that the choice of witness does not depend on the order of the input.
type rank struct {
	score int
	size  diag.Size
	start diag.Time
}

func (p *pass) add(h hit) {
	if !h.suspected {
		p.confirmed[h.kind] = true
	}
	if r := p.request(h.actor); p.only != 0 && (r == nil || r.Session != p.only) && (h.write == nil || h.write.Key != p.only) {
		return
	}
	key := findingKey{h.kind, h.suspected}
	t := p.found[key]
	if t == nil {
		t = &tally{bestRank: rank{score: math.MinInt}}
		p.found[key] = t
	}
	r := rank{score: h.clarity}
	if request := p.request(h.actor); request != nil {
		t.actors.add(h.actor)
		r.start = request.Start
	} else {
		t.strays += max(h.count, 1)
	}
	if !h.warning {
		t.fault = true
		r.score += 100
		p.explain(t, h.actor)
		if h.victim.Op != nil {
			p.explain(t, h.victim.actor)
		}
	}
	if p.failed(h.actor) {
		r.score += 10
	}
	if h.write != nil && h.write.Size >= 0 {
		size := int(h.write.Size)
		if r.size, r.start = h.write.Size, h.write.Start; t.sizes == nil {
			t.sizes = &SizeRange{size, size}
		}
		t.sizes.Min, t.sizes.Max = min(t.sizes.Min, size), max(t.sizes.Max, size)
	}
	if cmp.Or(cmp.Compare(r.score, t.bestRank.score), cmp.Compare(r.size, t.bestRank.size), cmp.Compare(t.bestRank.start, r.start)) > 0 {
		t.best, t.bestRank = h, r
	}
	for _, kind := range h.alternatives {
		if !slices.Contains(t.alternatives, kind) {
			t.alternatives = append(t.alternatives, kind)
		}
	}
}

func (p *pass) explain(t *tally, actor int32) {
	if p.failed(actor) {
		t.explains.add(actor)
		p.explained.add(actor)
	}
}

// findings returns the findings in the order in which to deal with them.
func (p *pass) findings() []Finding {
	findings := []Finding{}
	for _, c := range checks {
		for _, confidence := range []Confidence{Confirmed, Suspected} {
			t := p.found[findingKey{c.Kind, confidence == Suspected}]
			if t == nil {
				continue
			}
			told := t.best.tell()
			f := Finding{
				Kind: c.Kind, Severity: Warning, Confidence: confidence, Count: t.actors.size + t.strays,
				Message: told.message, Proof: told.proof, Alternatives: []Kind{},
				Rates: rates(p.countMethods(&t.actors), p.totals), Sizes: t.sizes,
				Witness: p.lanes(told.exhibits), Healthy: p.healthyLike(t.best.actor),
				Advice: Advice{Cure: c.Cure, Limits: c.Limits},
			}
			if t.fault {
				f.Severity = Error
			}
			if c.IsCause {
				f.Explains = t.explains.size
			}
			if confidence == Suspected {
				f.Alternatives, f.Advice.Settle = append(f.Alternatives, t.alternatives...), c.Settle
				slices.Sort(f.Alternatives)
			}
			findings = append(findings, f)
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return slices.Compare(urgency(&b), urgency(&a)) })
	return findings
}

// urgency puts first the causes that account for failures, and among those the confirmed ones.
func urgency(f *Finding) []int {
	return []int{one(f.Severity == Error), one(isFault(*f)), one(f.Explains > 0), one(f.Confidence == Confirmed), f.Explains, f.Count}
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (p *pass) countMethods(among *set) map[string]int {
	counts := map[string]int{}
	for i := range int32(len(p.requests)) {
		if among.has(i) {
			counts[p.requests[i].Label()]++
		}
	}
	return counts
}

func rates(counts, totals map[string]int) []MethodRate {
	var list []MethodRate
	for _, method := range slices.Sorted(maps.Keys(counts)) {
		list = append(list, MethodRate{method, NewRate(counts[method], max(totals[method], counts[method]))})
	}
	slices.SortStableFunc(list, func(a, b MethodRate) int { return b.Count - a.Count })
	return list[:min(len(list), maxGroups)]
}
