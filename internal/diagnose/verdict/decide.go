package verdict

import (
	"cmp"
	"slices"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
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
	// Open holds the rivals that are left, likeliest first, and Excluded is the proof.
	Open, Excluded []Weighed
	Tell           func() Story
}

// decide is the one place where confidence and gravity are set. It returns nil
// if the evidence rules out every fault that has a kind.
func decide(o Observation, rivals []Weighed) *Ruling {
	for i := range rivals {
		if rivals[i].Nature == Harmless && o.Harmed {
			rivals[i].Standing = min(rivals[i].Standing, unlikely)
		}
	}
	slices.SortStableFunc(rivals, func(a, b Weighed) int { return cmp.Compare(b.Standing, a.Standing) })
	left, relevant := 0, 0
	for _, r := range rivals {
		if r.IsOpen() {
			left++
		}
		if r.Standing > irrelevant {
			relevant++
		}
	}
	ruling := &Ruling{Observation: o, Confirmed: left == 1, Gravity: Broken, Open: rivals[:left], Excluded: rivals[left:relevant]}
	for _, r := range ruling.Open {
		switch {
		case r.Nature == Fault:
			ruling.Kind = cmp.Or(ruling.Kind, r.Cause)
		case r.Standing == likely:
			ruling.Gravity = Benign
		case r.Standing == open:
			ruling.Gravity = min(ruling.Gravity, Unresolved)
		}
	}
	if ruling.Kind == "" {
		return nil
	}
	if o.Mild {
		ruling.Gravity = Benign
	}
	return ruling
}

// Rule runs every pattern of the checks, tier by tier, and gives each ruling to
// file. Within a tier no pattern can see another's rulings, so their order does not matter.
func Rule(f *facts.Facts, checks []*Check, file func(*Ruling)) {
	explainedIn := map[int32]Tier{}
	for _, tier := range []Tier{Direct, Indirect, Symptom} {
		explained := func(request int32) bool {
			in, found := explainedIn[request]
			return found && in < tier
		}
		for _, check := range checks {
			for _, pattern := range check.Patterns {
				if pattern.tier() != tier {
					continue
				}
				pattern.rule(f, explained, func(r *Ruling) {
					for _, victim := range r.Victims {
						if r.Gravity == Broken && !explained(victim) {
							explainedIn[victim] = tier
						}
					}
					file(r)
				})
			}
		}
	}
}
