package session

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// HeaderStripped is the check for a gateway that drops the session header.
var HeaderStripped = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.SessionHeaderStripped, IsCause: true,
		Title: "Mcp-Session-Id is lost between client and server",
		Meaning: "The initialize request works, and then the server says that a session id is missing. " +
			"A gateway or a CDN drops the Mcp-Session-Id header. Either the id never reaches the client, or it never gets back to the server.",
		Cure: "Make every gateway forward Mcp-Session-Id in both directions. " +
			"For browsers, also list it in Access-Control-Allow-Headers and Access-Control-Expose-Headers.",
	},
	Needs: []facts.Need{facts.Probe},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: observeStripping,
		Rivals: []verdict.Rival[int32]{
			{Cause: kind.SessionHeaderStripped, Claim: "A gateway drops the session header."},
			{Cause: kind.NoSessionAffinity, Claim: "Each instance keeps its own sessions.", Weigh: unlessDemanded("Probe one instance directly, with no gateway in between.")},
			{Cause: kind.FailedWrite, Claim: "The store refused to save the session.", Weigh: unlessDemanded(settle.RedisErrors)},
		},
		Tell: tellStripping,
	}},
}

// tellStripping shows a refused request after the initialize that began its session.
func tellStripping(f *facts.Facts, i int32) verdict.Story {
	refused := f.Request(i)
	what, began := "was answered as if it had carried no session id", "the reply had a session id, and the probe sent it from then on"
	if refused.Session == 0 {
		what, began = "needs a session id, and the reply to initialize had none", "the reply had no Mcp-Session-Id header"
	}
	initialize := index.None
	for j, r := range f.Scripted() {
		if r.Method == "initialize" && r.Outcome == diag.OK && r.Session == refused.Session && r.End <= refused.Start {
			initialize = j
		}
	}
	story := verdict.AboutRequest(f.Index, i, what)
	story.Exhibits = append(story.Exhibits, verdict.ShowRequest(initialize, began))
	return story
}

func unlessDemanded(step string) func(*facts.Facts, int32) verdict.Weight {
	return func(f *facts.Facts, i int32) verdict.Weight {
		if facts.Unready(f.Request(i)) {
			return verdict.RuledOut("The server said that the session id was missing. It did not say that the id was unknown.")
		}
		return verdict.Open(step)
	}
}

// observeStripping needs every request after initialize to fail, just as one with no id does.
func observeStripping(f *facts.Facts, report func(int32, verdict.Observation)) {
	var refusals []int32
	var control *diag.Request
	sessionless := false // the server may speak both eras
	for i, r := range f.Scripted() {
		works := facts.Accepted(r) && r.ID != "" && r.Method != "ping" // a ping needs no handshake
		switch {
		case index.Has(r, index.WithoutID):
			control = r
		case index.Has(r, index.Control) || r.Method == "initialize" || r.Verb != diag.POST:
		case works && r.Session != 0:
			return
		case works:
			sessionless = true
		case facts.Unready(r) || r.Outcome == diag.SessionNotFound:
			refusals = append(refusals, i)
		}
	}
	for i, r := range f.Each(refusals) {
		likeControl := control != nil && control.Status == r.Status && (control.BodySize == r.BodySize || facts.Unready(control) && facts.Unready(r))
		if r.Reason == diag.SessionRequired || r.Session == 0 && !sessionless || r.Session != 0 && likeControl {
			report(i, verdict.Observation{Actor: i, Victims: []int32{i}})
		}
	}
}
