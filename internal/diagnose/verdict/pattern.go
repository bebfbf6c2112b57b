// Package verdict turns observations into rulings. A check describes a pattern
// and lists every explanation of it. Only evidence rules an explanation out,
// and a cause is confirmed when it is the only one left.
package verdict

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
)

// Check is one kind: what it means, what evidence it needs, and the patterns that point to it.
type Check struct {
	kind.Explanation
	// Needs lists what the evidence must show. If one is not met, the kind is reported as not checked.
	Needs    []facts.Need
	Patterns []AnyPattern
	// Advise words the cure and its limits where they depend on the observation, whichever pattern made it.
	// Without it, the explanation's are used. A pattern that knows better sets [Story.Cure].
	Advise func(Observation) (cure, limits string)
}

// Tier says how directly a pattern's evidence shows a cause. A request that one
// tier explains needs no guess from a later one.
type Tier uint8

// The tiers.
const (
	Direct   Tier = iota // the evidence shows what went wrong
	Indirect             // the cause is inferred from which requests fail
	Symptom              // what a client suffered
)

// Pattern is something that can be observed, with every explanation of it. T is
// the evidence of one occurrence.
type Pattern[T any] struct {
	Tier Tier
	// Observe reports each occurrence. It states no confidence and no cause.
	Observe func(f *facts.Facts, report func(T, Observation))
	// Rivals are in the order of their likelihood, where the evidence does not rank them.
	Rivals []Rival[T]
	// Tell words an occurrence. It runs once for a finding, on the clearest.
	Tell func(*facts.Facts, T) Story
	// TellAs replaces Tell where the ruling names one of these kinds, so that the story blames that cause.
	TellAs map[kind.Kind]func(*facts.Facts, T) Story
}

// Observation says whom one occurrence of a pattern concerns.
type Observation struct {
	// Actor shows it. It is index.None for a call that names no request.
	Actor int32
	// Victims are the failed requests that it would account for.
	Victims []int32
	// Other is the store call of another request that took part, if there is one. That request is no healthy example.
	Other index.Call
	// Call is the store call whose key, time and size place it, if there is one.
	Call *diag.Op
	// Harmed says that a client suffered, which a harmless rival cannot explain.
	Harmed bool
	// Reload says that it concerns a request's reading back of its own write.
	Reload bool
	// OfHandle says that it concerns the state behind a handle, and not a session.
	OfHandle bool
	// Mild says that it is a warning at most, whatever its cause.
	Mild bool
	// Count is how many requests it stands for when it has no actor. Zero means one.
	Count int
	// Clarity ranks occurrences as witnesses, and decides nothing else.
	Clarity int
}

// Nature says what it would mean if a rival were the truth.
type Nature uint8

// The natures.
const (
	Fault    Nature = iota // the server is broken
	Innocent               // the server is healthy, even if a request failed
	Harmless               // the server is healthy, and no request would have failed
)

// Rival is one explanation of a pattern.
type Rival[T any] struct {
	// Cause is empty for an innocent rival, and for a fault that has no kind.
	Cause  kind.Kind
	Nature Nature
	// Claim states the explanation as a sentence.
	Claim string
	// Weigh sets it against the evidence. Without one it is always open.
	Weigh func(*facts.Facts, T) Weight
}

// AlwaysRuledOut weighs a rival that every occurrence of its pattern contradicts.
func AlwaysRuledOut[T any](because string) func(*facts.Facts, T) Weight {
	return func(*facts.Facts, T) Weight { return RuledOut(because) }
}

// AnyPattern is a Pattern of any evidence.
type AnyPattern interface {
	tier() Tier
	rule(f *facts.Facts, explained func(request int32) bool, file func(*Ruling))
}

func (p Pattern[T]) tier() Tier { return p.Tier }

func (p Pattern[T]) rule(f *facts.Facts, explained func(int32) bool, file func(*Ruling)) {
	var (
		ruling    = Ruling{Tier: p.Tier}
		room      = p.unweighed()
		evidence  T
		accounted bool
	)
	// Only a finding's witness needs its reasons, so they are worked out again when it is chosen.
	ruling.explainer = func(kept *Ruling) func() Explanation { return p.explainer(f, kept, evidence, accounted) }
	p.Observe(f, func(occurrence T, o Observation) {
		ruling.Observation, evidence, accounted = o, occurrence, p.Tier != Direct && explained(o.Actor)
		if accounted && p.Tier == Indirect {
			return
		}
		if !accounted && (p.Tier != Direct || !f.HasCalls(o.Actor)) && f.ExcuseMayBeUnseen(o.Actor) {
			ruling.Mild = true
		}
		if ruling.decide(p.weigh(room, f, evidence, accounted)) {
			file(&ruling)
		}
	})
}

func (p Pattern[T]) explainer(f *facts.Facts, r *Ruling, evidence T, accounted bool) func() Explanation {
	return func() Explanation {
		tell := p.TellAs[r.Kind]
		if tell == nil {
			tell = p.Tell
		}
		return explain(r.Observation, p.weigh(p.unweighed(), f, evidence, accounted), tell(f, evidence))
	}
}

func (p Pattern[T]) unweighed() []Weighed {
	list := make([]Weighed, len(p.Rivals))
	for i, r := range p.Rivals {
		list[i] = Weighed{Cause: r.Cause, Nature: r.Nature, Claim: r.Claim}
	}
	return list
}

// weigh fills in the weight of each rival. Accounted says that an earlier tier has named the request's cause.
func (p Pattern[T]) weigh(weighed []Weighed, f *facts.Facts, evidence T, accounted bool) []Weighed {
	for i := range p.Rivals {
		r, w := &p.Rivals[i], &weighed[i]
		if r.Weigh == nil {
			w.Weight = Weight{}
		} else {
			w.Weight = r.Weigh(f, evidence)
		}
		if accounted && r.Nature != Fault && w.IsOpen() {
			w.Weight = RuledOut("A fault in this report accounts for the request.")
		}
	}
	return weighed
}
