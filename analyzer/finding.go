package analyzer

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// tallies gathers rulings into one finding for each kind and confidence.
type tallies struct {
	facts     *facts.Facts
	session   *participant // if set, the only one whose rulings count
	byKind    map[tallyKey]*tally
	involved  index.Set         // the requests that have a part in any ruling
	ofSession []*verdict.Ruling // all that count, if only one session's do
}

type tallyKey struct {
	kind      Kind
	confirmed bool
}

type tally struct {
	witness           *verdict.Ruling
	requests, victims index.Set
	unrated           index.Set // the requests that show it only because failures are always kept
	others            int       // occurrences outside any request
	alternatives      map[Kind]bool
	sizes             *SizeRange
}

func newTallies(f *facts.Facts, session diag.ID) *tallies {
	all := &tallies{facts: f, byKind: map[tallyKey]*tally{}}
	if session != 0 {
		all.session = newParticipant(f.Index, session)
	}
	return all
}

func (all *tallies) add(r *verdict.Ruling) {
	request := all.facts.Request(r.Actor)
	all.involved.Add(r.Actor)
	if r.Other.Op != nil {
		all.involved.Add(r.Other.Actor)
	}
	if all.session != nil {
		if !all.session.hasPartIn(r) {
			return
		}
		all.ofSession = append(all.ofSession, r.Keep())
	}
	key := tallyKey{r.Kind, r.Confirmed}
	t := all.byKind[key]
	if t == nil {
		t = &tally{witness: r.Keep(), alternatives: map[Kind]bool{}}
		all.byKind[key] = t
	}
	if request != nil {
		t.requests.Add(r.Actor)
		if all.facts.Like(r.Actor).Is(diag.OutsideSample) && (r.Call == nil || r.Call.Is(diag.Untimed)) {
			t.unrated.Add(r.Actor)
		}
	} else {
		t.others += max(r.Count, 1)
	}
	for _, victim := range r.Victims {
		if r.Gravity == verdict.Broken {
			t.victims.Add(victim)
		}
	}
	for _, kind := range r.Alternatives {
		t.alternatives[kind] = true
	}
	if r.Call != nil && r.Call.Size >= 0 {
		size := int(r.Call.Size)
		if t.sizes == nil {
			t.sizes = &SizeRange{size, size}
		}
		t.sizes.Min, t.sizes.Max = min(t.sizes.Min, size), max(t.sizes.Max, size)
	}
	if all.compareWitnesses(r, t.witness) > 0 {
		t.witness = r.Keep()
	}
}

// compareWitnesses prefers the graver, then the clearer, then the larger, then
// the earlier. It leaves no tie to the order of the input.
func (all *tallies) compareWitnesses(a, b *verdict.Ruling) int {
	order := cmp.Or(cmp.Compare(a.Gravity, b.Gravity), cmp.Compare(b.Tier, a.Tier), cmp.Compare(min(len(a.Victims), 1), min(len(b.Victims), 1)),
		cmp.Compare(b.Left, a.Left), cmp.Compare(a.Clarity, b.Clarity), verdict.Points(a.Call != nil)-verdict.Points(b.Call != nil))
	if order == 0 && a.Call != nil {
		order = cmp.Or(cmp.Compare(a.Call.Size, b.Call.Size), cmp.Compare(b.Call.Start, a.Call.Start), cmp.Compare(b.Call.Key, a.Call.Key))
	}
	if order == 0 && all.facts.Request(a.Actor) != nil && all.facts.Request(b.Actor) != nil {
		order = all.facts.Compare(b.Actor, a.Actor)
	}
	return order
}

// findings returns the findings in the order in which to deal with them.
func (all *tallies) findings() []Finding {
	findings := []Finding{}
	explained := map[Kind]int{} // by the findings of a kind together
	for _, check := range checks.All {
		var victims index.Set
		for _, confirmed := range []bool{true, false} {
			t := all.byKind[tallyKey{check.Kind, confirmed}]
			if t != nil {
				findings = append(findings, all.finding(check, t))
				for victim := range t.victims.All() {
					victims.Add(victim)
				}
			}
		}
		explained[check.Kind] = victims.Len()
	}
	urgency := func(f Finding) []int {
		return []int{
			verdict.Points(f.Severity == Error), verdict.Points(isFault(f)), verdict.Points(f.Unresolved), verdict.Points(!all.outshone(f)),
			explained[f.Kind], verdict.Points(f.Confidence == Confirmed), f.Count,
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return slices.Compare(urgency(b), urgency(a)) })
	return findings
}

// outshone reports whether one of a finding's open alternatives is itself a
// fault on better evidence. The finding may then be a mere consequence of it.
func (all *tallies) outshone(f Finding) bool {
	return slices.ContainsFunc(f.Alternatives, func(other Kind) bool { return all.strength(other) > all.strength(f.Kind) })
}

// strength grades the best evidence that a kind is a fault: none, inferred, seen, or confirmed.
func (all *tallies) strength(kind Kind) int {
	confirmed, suspected := all.byKind[tallyKey{kind, true}], all.byKind[tallyKey{kind, false}]
	switch {
	case confirmed != nil && confirmed.witness.Gravity == verdict.Broken:
		return 3
	case suspected == nil || suspected.witness.Gravity != verdict.Broken:
		return 0
	case suspected.witness.Tier == verdict.Direct:
		return 2
	}
	return 1
}

func (all *tallies) finding(e *verdict.Check, t *tally) Finding {
	story := t.witness.Explain()
	f := Finding{
		Kind: e.Kind, Severity: Warning, Confidence: Suspected, Count: t.requests.Len() + t.others,
		Message: story.Message, Proof: story.Detail, Alternatives: append([]Kind{}, slices.Sorted(maps.Keys(t.alternatives))...),
		Unresolved: t.witness.Gravity == verdict.Unresolved, Sizes: t.sizes,
		Witness: lanes(all.facts.Index, blame(all.facts.Index, story.Exhibits, t.witness.Actor)),
		Advice:  Advice{Cure: e.Cure, Limits: e.Limits},
	}
	if !story.Gradual {
		f.Healthy = all.healthyLike(t.witness.Actor, story.Exhibits)
	}
	switch {
	case story.Cure != "":
		f.Advice = Advice{Cure: story.Cure}
	case e.Advise != nil:
		f.Advice.Cure, f.Advice.Limits = e.Advise(t.witness.Observation)
	}
	if t.witness.Gravity == verdict.Broken {
		f.Severity = Error
	}
	if e.IsCause {
		f.Explains, f.Shared = t.victims.Len(), all.shared(t)
	}
	f.Rates, f.Tools = all.rates(t)
	f.OutsideSample = t.unrated.Len()
	for _, rival := range story.Excluded {
		f.Excluded = append(f.Excluded, newRival(rival))
	}
	if t.witness.Confirmed {
		f.Confidence = Confirmed
		return f
	}
	var steps []string
	own := slices.IndexFunc(story.Open, func(rival verdict.Weighed) bool { return rival.Cause == e.Kind })
	for i, rival := range story.Open {
		if i != own {
			f.Open = append(f.Open, newRival(rival))
		}
		step := settle.Untried(all.facts, rival.Settle)
		if step != "" && !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	f.Advice.SetSteps(steps)
	return f
}

// shared lists the other causes that account for some of a tally's victims, the largest share first.
func (all *tallies) shared(t *tally) []Shared {
	var list []Shared
	for _, check := range checks.All {
		for _, confidence := range []Confidence{Confirmed, Suspected} {
			other := all.byKind[tallyKey{check.Kind, confidence == Confirmed}]
			if other == nil || other == t || !check.IsCause {
				continue
			}
			both := 0
			for victim := range t.victims.All() {
				if other.victims.Has(victim) {
					both++
				}
			}
			if both > 0 {
				list = append(list, Shared{check.Kind, confidence, both})
			}
		}
	}
	slices.SortStableFunc(list, func(a, b Shared) int { return b.Count - a.Count })
	return list
}

func newRival(w verdict.Weighed) Rival {
	return Rival{Claim: w.Claim, Cause: w.Cause, Innocent: w.Nature != verdict.Fault, Because: w.Because, Assumes: w.Assumes}
}

// rates counts a tally's requests by method and by tool, the most frequent first.
func (all *tallies) rates(t *tally) (byMethod []MethodRate, byTool []ToolRate) {
	alike := map[*diag.Request]int{}
	for i := range t.requests.All() {
		if !t.unrated.Has(i) {
			alike[all.facts.Like(i)]++
		}
	}
	methods, tools := map[string]int{}, map[string]int{}
	for r, n := range alike {
		methods[r.Label()] += n
		if r.Tool != "" {
			tools[r.Tool] += n
		}
	}
	for _, method := range mostFrequent(methods) {
		byMethod = append(byMethod, MethodRate{method, NewRate(methods[method], max(all.facts.Totals[method], methods[method]))})
	}
	for _, tool := range mostFrequent(tools) {
		byTool = append(byTool, ToolRate{tool, NewRate(tools[tool], max(all.facts.ToolTotals[tool], tools[tool]))})
	}
	return byMethod, byTool
}

func mostFrequent(counts map[string]int) []string {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return names[:min(len(names), maxGroups)]
}
