package session

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// InitializeRace is the check for a handshake that is acknowledged too early.
var InitializeRace = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.InitializeRace, IsCause: true,
		Title: "Requests straight after the handshake are refused",
		Meaning: "The handshake is initialize followed by notifications/initialized. " +
			"This server acknowledges the notification before it has acted on it. " +
			"If a request follows at once, the server refuses it as not initialized. The same request works after a pause.",
		Cure: "Mark the session as ready before you answer notifications/initialized. Or accept requests as soon as you have answered initialize.",
	},
	Needs: []facts.Need{facts.Probe},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: observeHurriedRefusals,
		Rivals: []verdict.Rival[int32]{
			{Cause: kind.InitializeRace, Claim: "The server had not acted on the handshake yet."},
			{Cause: kind.StaleRead, Claim: "A lagging replica still had the session as it was before the handshake.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
				if f.Request(i).Reason == diag.NotInitialized {
					return verdict.RuledOut("The server said that the session was not initialized, and every later request worked.").
						Assuming("The server does not read the state of the handshake from a replica.")
				}
				return verdict.Open(settle.ServerLog)
			}},
		},
		Tell: func(f *facts.Facts, i int32) verdict.Story {
			story := verdict.AboutRequest(f.Index, i, "was refused straight after the handshake, and works after a pause")
			for j, r := range f.Each(f.Sessions()[f.Request(i).Session]) {
				if facts.InHandshake(r) && r.Session != 0 {
					story.Exhibits = append(story.Exhibits, verdict.ShowRequest(j, "ended the handshake"))
					break
				}
			}
			return story
		},
	}},
}

func observeHurriedRefusals(f *facts.Facts, report func(int32, verdict.Observation)) {
	var hurried []int32
	pacedWorks := false
	for i, r := range f.Scripted() {
		rejected := r.Reason == diag.NotInitialized || r.Outcome == diag.Error && facts.BlameOf(r) == facts.OnRequest && (r.Reason == 0 || r.Reason == diag.Internal)
		switch {
		case index.Has(r, index.Hurried) && rejected && r.ID != "":
			hurried = append(hurried, i)
		case !index.Has(r, index.Paced) || r.Method == "tools/call":
		case rejected:
			return
		case facts.Accepted(r):
			pacedWorks = true
		}
	}
	for _, i := range hurried {
		if pacedWorks {
			report(i, verdict.Observation{Actor: i, Victims: []int32{i}})
		}
	}
}
