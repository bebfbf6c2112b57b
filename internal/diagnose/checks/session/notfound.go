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
		Meaning: "A session id was refused, whatever the status: 404, 400, 401, or 200 with an error. " +
			"A session that was deleted, or lay idle past its TTL or for 5 minutes, is not counted. " +
			"It is a warning if the session may have ended unseen, or was never issued.",
		Cure: "Fix the cause. If none is named, check that all instances share their sessions, and that the store does not evict them.",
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
