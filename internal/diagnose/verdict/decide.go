package verdict

import (
	"cmp"
	"slices"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
)

// Weighed is a rival with its weight.
type Weighed struct {
	Cause  kind.Kind
	Nature Nature
	Claim  string
	Weight
}

// Gravity is what a ruling means for the verdict on the system.
type Gravity uint8

// The gravities.
const (
	Benign     Gravity = iota // it is most likely innocent, or a warning by its nature
	Unresolved                // the system may be healthy or broken
	Broken                    // nothing innocent is likely to explain it
)

// Ruling is the decision on one observation.
type Ruling struct {
	Observation
	// Kind is the likeliest fault among the rivals that are left.
	Kind      kind.Kind
	Tier      Tier
	Confirmed bool
	Gravity   Gravity
	// Left counts the rivals that are left, and Alternatives holds their other kinds.
	Left         int
	Alternatives []kind.Kind
	// Explain is set in a ruling that was kept.
	Explain func() Explanation

	explainer func(kept *Ruling) func() Explanation
}

// Keep returns a copy that outlasts the call in which the ruling was filed.
// Few rulings become a witness, so the others share their memory.
func (r *Ruling) Keep() *Ruling {
	kept := *r
	kept.Alternatives, kept.Explain = slices.Clone(r.Alternatives), r.explainer(&kept)
	return &kept
}

// standing is where a rival stands for an observation.
func (w *Weighed) standing(o *Observation) Standing {
	if w.Nature == Harmless && o.Harmed {
		return min(w.Standing, unlikely)
	}
	return w.Standing
}

// decide is the one place where confidence and gravity are set. It returns false
// if the evidence rules out every fault that has a kind.
func (r *Ruling) decide(rivals []Weighed) bool {
	o := &r.Observation
	r.Kind, r.Gravity, r.Left, r.Alternatives = "", Broken, 0, r.Alternatives[:0]
	best := ruledOut
	for i := range rivals {
		rival, standing := &rivals[i], rivals[i].standing(o)
		if standing <= ruledOut {
			continue
		}
		r.Left++
		switch {
		case rival.Nature == Fault && rival.Cause != "" && standing > best:
			r.Kind, best = rival.Cause, standing
		case rival.Nature == Fault:
		case standing == likely:
			r.Gravity = Benign
		case standing == open:
			r.Gravity = min(r.Gravity, Unresolved)
		}
	}
	if r.Kind == "" {
		return false
	}
	r.Confirmed = r.Left == 1
	if o.Mild {
		r.Gravity = Benign
	}
	for i := range rivals {
		if rivals[i].IsOpen() && rivals[i].Cause != "" && rivals[i].Cause != r.Kind {
			r.Alternatives = append(r.Alternatives, rivals[i].Cause)
		}
	}
	return true
}

// Explanation is a ruling with its reasons.
type Explanation struct {
	Story
	// Open holds the rivals that are left, likeliest first, and Excluded is the proof.
	Open, Excluded []Weighed
}

func explain(o Observation, rivals []Weighed, story Story) Explanation {
	slices.SortStableFunc(rivals, func(a, b Weighed) int { return cmp.Compare(b.standing(&o), a.standing(&o)) })
	e := Explanation{Story: story}
	for _, rival := range rivals {
		switch {
		case rival.IsOpen():
			e.Open = append(e.Open, rival)
		case rival.Standing == ruledOut:
			e.Excluded = append(e.Excluded, rival)
		}
	}
	return e
}

// Rule runs every pattern of the checks, tier by tier, and gives each ruling to
// file, which must use [Ruling.Keep] to hold on to one.
// Within a tier no pattern can see another's rulings, so their order does not matter.
func Rule(f *facts.Facts, checks []*Check, file func(*Ruling)) {
	var earlier, explained index.Set // the requests that the earlier tiers explain, and all tiers so far
	for _, tier := range []Tier{Direct, Indirect, Symptom} {
		for request := range explained.All() {
			earlier.Add(request)
		}
		var held copies
		for _, check := range checks {
			for _, pattern := range check.Patterns {
				if pattern.tier() != tier {
					continue
				}
				pattern.rule(f, earlier.Has, func(r *Ruling) {
					for _, victim := range r.Victims {
						if r.Gravity == Broken && (r.Confirmed || !f.AwaitsSpans(victim)) {
							explained.Add(victim)
						}
					}
					if !held.hold(f, r) {
						file(r)
					}
				})
			}
		}
		held.release(f, file)
	}
}
