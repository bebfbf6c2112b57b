package session

import (
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// NotFound is the check for refused sessions.
var NotFound = verdict.Check{
	Explanation: kind.Explanation{
		Kind:  kind.SessionNotFound,
		Title: "The server refused a session that it had issued",
		Meaning: "The server issued a session id, and later said that it does not know it. The status may be 404, 400, 401, or 200 with an error. " +
			"A session is not counted if its client had deleted it. " +
			"Nor is it counted if it was idle past its time to live (TTL), or for 5 minutes where the TTL is unknown. " +
			"The finding is a warning if the recording does not show that the session was issued and still alive.",
		Cure: "Check that all instances share their sessions. " +
			"Then check that the store does not evict them.",
	},
	Needs: sessionNeeds,
	Patterns: []verdict.AnyPattern{verdict.Pattern[refused]{
		Tier: verdict.Symptom,
		Observe: func(f *facts.Facts, report func(refused, verdict.Observation)) {
			for i := range f.Refusals {
				r := newRefused(f, &f.Refusals[i])
				report(r, verdict.Observation{Actor: r.Request, Clarity: r.clarity()})
			}
		},
		Rivals: append([]verdict.Rival[refused]{{Cause: kind.SessionNotFound, Claim: "The server lost a session that was in use."}}, innocentEnds...),
		Tell: func(f *facts.Facts, r refused) verdict.Story {
			story := verdict.AboutRequest(f.Index, r.Request, "was told that its session does not exist")
			story.Exhibits = r.exhibits()
			return story
		},
	}},
}
