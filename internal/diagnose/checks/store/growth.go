package store

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Growth is the check for a value that keeps growing.
var Growth = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.SessionGrowth, IsCause: true,
		Title: "A session's value grows with each request",
		Meaning: "Each request leaves a larger value in the store than the one before it. " +
			fmt.Sprintf("This is reported when a value has grown by half, and by at least %d bytes, over %d or more requests. ", policy.GrowingBytes, policy.GrowingSaves) +
			"A large value takes longer to reach a replica, and a full store refuses it first. This finding is always a warning.",
		Cure: "Find out what piles up in the session. It is often a history, or replies that nobody collects. " +
			"Put a limit on it, or move it to separate keys that expire.",
	},
	Needs: []facts.Need{facts.StoreCalls},
	Patterns: []verdict.AnyPattern{verdict.Pattern[facts.Growth]{
		Observe: func(f *facts.Facts, report func(facts.Growth, verdict.Observation)) {
			for _, g := range f.Growths {
				report(g, verdict.Observation{Actor: g.Last.Actor, Call: g.Last.Op, Mild: true})
			}
		},
		Rivals: []verdict.Rival[facts.Growth]{{Cause: kind.SessionGrowth, Claim: "The value keeps growing."}},
		Tell: func(_ *facts.Facts, g facts.Growth) verdict.Story {
			return verdict.Story{
				Message:  fmt.Sprintf("a value grew from %dB to %dB over %d requests", g.First.Size, g.Last.Size, g.Saves),
				Detail:   fmt.Sprintf("After the first save, %d of the next %d were larger than the save before them.", g.Grew, g.Saves-1),
				Gradual:  true,
				Exhibits: []verdict.Exhibit{verdict.Show(g.First, "", "the first save"), verdict.Show(g.Last, verdict.Guilty, "the last save, which is far larger")},
			}
		},
	}},
}
