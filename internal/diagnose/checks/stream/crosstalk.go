package stream

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Crosstalk is a pattern of a shared transport: a call loses its response when another client uses its id.
var Crosstalk = verdict.Pattern[facts.SlowCall]{
	Observe: func(f *facts.Facts, report func(facts.SlowCall, verdict.Observation)) {
		t := tallyCollisions(f)
		if t.spared > 0 || t.controlsFailed > 0 {
			return
		}
		for _, c := range f.Streams.SlowCalls {
			victims := failures(f, c)
			if c.SameID && !failsElsewhere(f, f.Request(victims[0])) {
				report(c, verdict.Observation{Actor: victims[0], Victims: victims, Harmed: true})
			}
		}
	},
	Rivals: []verdict.Rival[facts.SlowCall]{
		{Cause: kind.SharedTransport, Claim: "All clients share one transport, which tells requests apart by their id alone."},
		{Claim: "The call failed by chance.", Weigh: func(f *facts.Facts, _ facts.SlowCall) verdict.Weight {
			t := tallyCollisions(f)
			if t.hit > 1 && t.controls > 1 {
				return verdict.RuledOut("The call failed each time that two clients used the same id. It worked each time that their ids differed.")
			}
			return verdict.Unlikely("Run the probe again.")
		}},
	},
	Tell: func(f *facts.Facts, c facts.SlowCall) verdict.Story {
		failed, other := c.Call, c.Neighbour
		if !f.Suffered(failed) {
			failed, other = other, failed
		}
		story := verdict.AboutRequest(f.Index, failed, "failed when another client used the same id at the same time")
		story.Detail = "Every client numbers its requests from the same start, so two clients often use the same id. " +
			"One of them can then receive the other's result."
		story.Exhibits = append(story.Exhibits, verdict.ShowRequest(other, "another client, with the same id"))
		return story
	},
}

// failures returns those of the two requests that failed. A refused session says nothing about ids.
func failures(f *facts.Facts, c facts.SlowCall) []int32 {
	return slices.DeleteFunc([]int32{c.Call, c.Neighbour}, func(i int32) bool { return !f.Suffered(i) || f.Refused(i) })
}

// collisions sets the slow calls whose id another client used against the controls, whose id it did not.
type collisions struct{ hit, spared, controls, controlsFailed int }

func tallyCollisions(f *facts.Facts) (t collisions) {
	for _, c := range f.Streams.SlowCalls {
		failed := len(failures(f, c)) > 0
		switch {
		case c.SameID && failed:
			t.hit++
		case c.SameID:
			t.spared++
		case failed:
			t.controlsFailed++
		default:
			t.controls++
		}
	}
	return t
}
