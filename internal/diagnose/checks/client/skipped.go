package client

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// SkippedInitialize is the check for a client that leaves out some of the handshake.
var SkippedInitialize = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.ClientSkippedInitialize, IsCause: true,
		Title: "The client sends calls without a whole handshake",
		Meaning: "The server keeps sessions, and it refuses calls that belong to no session. This client skipped a step of the handshake. " +
			"It sent no initialize, left out notifications/initialized, or did not send back its session id.",
		Cure: "Make the client send initialize first, and then notifications/initialized. " +
			"Copy Mcp-Session-Id from the reply to initialize into every later request. Never make up an id.",
		Ready: "In mcp-go, call Initialize after Start. In Python, await session.initialize(). " +
			"In TypeScript, do not give a new transport a sessionId, because connect would then skip the handshake.",
		Limits: "If the client cannot be changed, run the server without sessions.",
	},
	Needs:    needs,
	Patterns: []verdict.AnyPattern{withoutSession, unfinishedHandshake, unissuedID, abandonedHandshake, unheardReply},
}

// sessionless is a request for which the server saw no session.
type sessionless struct {
	index.Sent
	// initialize is the last that its client sent before. It may be zero.
	initialize index.Sent
}

// lostOnTheWay reports whether the session header went missing beyond the recorder, in either direction.
func (s sessionless) lostOnTheWay() bool {
	return s.Session != 0 || s.initialize.Request != nil && s.initialize.Session == 0
}

var withoutSession = verdict.Pattern[sessionless]{
	Observe: observeSessionless,
	Rivals: []verdict.Rival[sessionless]{
		{Cause: kind.CORSBlocksSession, Claim: "CORS hides Mcp-Session-Id from the page.", Weigh: func(_ *facts.Facts, s sessionless) verdict.Weight {
			if !s.Client.InBrowser() || s.initialize.Request == nil || s.lostOnTheWay() {
				return verdict.Irrelevant
			}
			return verdict.Likely("Run mcpdiag probe, which checks Access-Control-Expose-Headers.")
		}},
		{Cause: kind.ClientSkippedInitialize, Claim: "The client sends no initialize, or drops the id that it is given.", Weigh: func(_ *facts.Facts, s sessionless) verdict.Weight {
			if s.lostOnTheWay() {
				return verdict.RuledOut("The client sent whatever id it had been given.")
			}
			return verdict.Open("")
		}},
		{Cause: kind.SessionHeaderStripped, Claim: "A gateway drops the session header.", Weigh: strippedHeader},
		{Nature: verdict.Innocent, Claim: "The request was a stray one, and the client works.", Weigh: func(f *facts.Facts, s sessionless) verdict.Weight {
			_, served := facts.Around(f.Clients.Served[s.Client], s.Sent)
			if served.Request != nil {
				return verdict.Open(recordAnew)
			}
			return verdict.RuledOut("No later call succeeded, either from this client or from one that looks like it.")
		}},
	},
	Tell: func(f *facts.Facts, s sessionless) verdict.Story {
		what, note := "was sent without a session, and no initialize came before it", ""
		switch {
		case s.Session != 0:
			what, note = "carried a session id, and the server saw none", "issued the id"
		case s.lostOnTheWay():
			what, note = "needs a session id, and the reply to initialize had none", "came back without an id"
		case s.initialize.Request != nil:
			what, note = "was sent without the session id that initialize had issued", "issued the id"
		}
		story := verdict.AboutRequest(f.Index, s.Actor, what)
		story.Exhibits = append(story.Exhibits, show(s.initialize, note))
		return story
	},
}

func strippedHeader(f *facts.Facts, s sessionless) verdict.Weight {
	switch {
	case s.lostOnTheWay():
		return verdict.Open("Probe one instance directly, with no gateway in between.")
	case s.initialize.Request != nil:
		return verdict.RuledOut("The client received the id, and then sent the request without it.").
			Assuming("No gateway stands between the client and the recording.")
	case facts.InHandshake(s.Request):
		return verdict.Likely(recordAnew)
	case len(f.Clients.BySession) > 0:
		return verdict.RuledOut("Other requests have their session ids.")
	case s.ID == "0":
		return verdict.RuledOut("The request has the id 0, so no initialize came before the recording began.").Assuming("The client counts its ids upwards.")
	}
	return verdict.Unlikely(recordAnew) // an initialize before the recording may have come back without an id
}

func observeSessionless(f *facts.Facts, report func(sessionless, verdict.Observation)) {
	newerRevision, excused := map[int32]bool{}, exploring(f)
	for _, failures := range stranded(f) {
		for _, r := range failures {
			newerRevision[r.Actor] = true
		}
	}
	for _, r := range f.Traffic {
		sawNone := r.Reason == diag.SessionRequired || r.Reason == diag.NotInitialized && r.Session == 0
		if !sawNone || r.Verb != diag.POST || r.Method == "initialize" || r.Method == "server/discover" || newerRevision[r.Actor] {
			continue
		}
		initialize, _ := facts.Around(f.Clients.Initializes[r.Client], r)
		// A client whose initialize failed has the server to thank for that.
		if initialize.Request != nil && initialize.Failed() || excused[r.Actor] {
			continue
		}
		report(sessionless{r, initialize}, verdict.Observation{Actor: r.Actor, Victims: []int32{r.Actor}})
	}
}

// unready is a call that failed on a session whose handshake the client never finished.
type unready struct{ call, initialize index.Sent }

var unfinishedHandshake = verdict.Pattern[unready]{
	Observe: func(f *facts.Facts, report func(unready, verdict.Observation)) {
		for _, session := range f.Clients.BySession {
			finished := slices.ContainsFunc(session[1:], func(r index.Sent) bool {
				// A request whose body was not saved may be the notification.
				return facts.InHandshake(r.Request) || r.Verb == diag.POST && r.Method != "ping" && (r.Outcome == diag.OK && r.ID != "" || r.Method == "")
			})
			if finished || session[0].Method != "initialize" || session[0].Outcome != diag.OK {
				continue
			}
			for _, r := range session[1:] {
				// Python's SDK calls a request before the handshake's end invalid.
				if r.Outcome == diag.Error && (r.Reason == diag.NotInitialized || r.Code == codeInvalidParams) && !f.Troubled(r.Actor) {
					report(unready{r, session[0]}, verdict.Observation{Actor: r.Actor, Victims: []int32{r.Actor}})
				}
			}
		}
	},
	Rivals: []verdict.Rival[unready]{
		{Cause: kind.ClientSkippedInitialize, Claim: "The client leaves out notifications/initialized."},
		{Nature: verdict.Innocent, Claim: "The call's parameters were wrong.", Weigh: func(_ *facts.Facts, u unready) verdict.Weight {
			if u.call.Reason == diag.NotInitialized {
				return verdict.RuledOut("The server said that the session was not initialized.")
			}
			return verdict.OpenIf(u.call.Method != "tools/list", settle.ServerLog)
		}},
		unrecorded[unready]("notifications/initialized"),
	},
	Tell: func(f *facts.Facts, u unready) verdict.Story {
		story := verdict.AboutRequest(f.Index, u.call.Actor, "was refused, and the client had sent no notifications/initialized")
		story.Exhibits = append(story.Exhibits, show(u.initialize, "began the session"))
		return story
	},
}

// unissuedID is a client whose very first call carries a session id, which is refused.
var unissuedID = verdict.Pattern[index.Sent]{
	Observe: func(f *facts.Facts, report func(index.Sent, verdict.Observation)) {
		for _, session := range f.Clients.BySession {
			first, last := session[0], session[len(session)-1]
			known := slices.ContainsFunc(session, func(r index.Sent) bool { return facts.Accepted(r.Request) || facts.InHandshake(r.Request) })
			if known || first.ID != "0" && first.ID != "1" || recovery(f, last).Request != nil || ignoredEnd(f, session) != nil {
				continue
			}
			for _, r := range session {
				if r.Outcome == diag.SessionNotFound && !f.Troubled(r.Actor) {
					report(first, verdict.Observation{Actor: r.Actor, Victims: []int32{r.Actor}})
				}
			}
		}
	},
	Rivals: []verdict.Rival[index.Sent]{
		{Cause: kind.ClientSkippedInitialize, Claim: "The client starts with an id that it made up, or kept from an earlier run."},
		{Nature: verdict.Innocent, Claim: "The session began before the recording did, and has ended.", Weigh: func(_ *facts.Facts, r index.Sent) verdict.Weight {
			return verdict.OpenIf(r.ID != "0", recordAnew) // some clients give initialize the id 0, and their first call the id 1
		}},
		unrecorded[index.Sent]("initialize"),
	},
	Tell: func(f *facts.Facts, r index.Sent) verdict.Story {
		return verdict.AboutRequest(f.Index, r.Actor, "carried a session id that no recorded initialize had issued")
	},
}
