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
		Meaning: fmt.Sprintf("Over %d or more requests, the value that each one leaves behind keeps growing, by half and by %d bytes at least. ",
			policy.GrowingSaves, policy.GrowingBytes) +
			"Larger values replicate more slowly, and are the first that a full store refuses. It is a warning.",
		Cure: "Find what the session accumulates, such as history or replies that nobody collects. Cap it, or move it to keys of its own with a TTL.",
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
				Detail:   fmt.Sprintf("%d of its %d later saves were larger than the one before.", g.Grew, g.Saves-1),
				Exhibits: []verdict.Exhibit{verdict.Show(g.First, "", "the first save"), verdict.Show(g.Last, verdict.Guilty, "the last save")},
			}
		},
	}},
}
