package transport

import (
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/stream"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// SharedTransport is the check for one transport or server object that serves every client.
var SharedTransport = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.SharedTransport, IsCause: true,
		Title: "All clients share one transport",
		Meaning: "A transport is the SDK's object that carries the messages of one client. " +
			"This program creates one transport or server object when it starts, and uses it for every client. " +
			"Such a server may serve only the first request, only the first session or only the newest session. " +
			"It may also hand one client's reply to another client.",
		Cure: "Create a new transport and a new server object for each session. Keep them in a map by session id. " +
			"If the server has no sessions, create both for each request.",
		Ready: "In TypeScript, move new StreamableHTTPServerTransport and new McpServer into the route's handler. " +
			"Put the transport into the map in onsessioninitialized.",
		Limits: "Once its only transport is used up, the process keeps failing until you restart it.",
	},
	Needs:    []facts.Need{facts.Probe, facts.SharedID},
	Patterns: []verdict.AnyPattern{saysTaken, admitsOne, usedUp, newestWins, stream.Crosstalk},
}

const claimShared = "One transport serves every client."

// saysTaken is a new client that is told that the server is initialized already.
var saysTaken = verdict.Pattern[int32]{
	Observe: requestsThat(func(_ *facts.Facts, _ int32, r *diag.Request) bool { return r.Reason == diag.TransportTaken }),
	Rivals:  []verdict.Rival[int32]{{Cause: kind.SharedTransport, Claim: claimShared}},
	Tell:    saying("of a new client was told that the server is in use already"),
}

// all reports whether a test holds for each of some requests.
func all(f *facts.Facts, requests []int32, test func(*diag.Request) bool) bool {
	return !slices.ContainsFunc(requests, func(i int32) bool { return !test(f.Request(i)) })
}

// reportFailures reports each failed request of a run.
func reportFailures(f *facts.Facts, a facts.Admission, report func(facts.Admission, verdict.Observation)) {
	for i, r := range f.Each(a.Failed) {
		report(a, verdict.Observation{Actor: i, Victims: []int32{i}, Clarity: verdict.Points(r.Method == "initialize")})
	}
}

// admitsOne is a server that takes the first initialize, and no other.
var admitsOne = verdict.Pattern[facts.Admission]{
	Observe: func(f *facts.Facts, report func(facts.Admission, verdict.Observation)) {
		for _, a := range f.Admissions() {
			if len(a.Admitted) != 1 || len(a.Refused) < policy.Several || f.Compare(a.Admitted[0], a.Refused[0]) > 0 {
				continue
			}
			stillServes := a.Later != index.None && all(f, a.Refused, func(r *diag.Request) bool { return !r.Busy() })
			if stillServes || a.Later == index.None && all(f, a.Failed, isCrash) {
				reportFailures(f, a, report)
			}
		}
	},
	Rivals: []verdict.Rival[facts.Admission]{
		{Cause: kind.SharedTransport, Claim: claimShared},
		{Claim: "The server limits its sessions, and is full.", Weigh: func(f *facts.Facts, a facts.Admission) verdict.Weight {
			switch {
			case f.Request(a.Refused[0]).Reason == diag.TransportTaken:
				return verdict.RuledOut("The server said that it was initialized already.")
			case f.Request(a.Admitted[0]).Session == 0:
				return verdict.RuledOut("The server keeps no sessions.")
			}
			return verdict.Open(settle.ServerLog)
		}},
		{Claim: "Something that the server depends on broke at that moment.", Weigh: func(f *facts.Facts, a facts.Admission) verdict.Weight {
			switch {
			case a.Later != index.None:
				return verdict.RuledOut("The first session still worked afterwards.")
			case all(f, a.Failed, isBareCrash):
				return verdict.RuledOut("Exactly one request worked. From the next one on, even a notification got an empty 500.").
					Assuming("Nothing else broke between the probe's first two requests.")
			}
			return verdict.Open(stepRestart)
		}},
	},
	Tell: func(f *facts.Facts, a facts.Admission) verdict.Story {
		what := "of a second client fails, while the first client's session works"
		if a.Later == index.None {
			what = "worked once, and every POST after it fails"
		}
		story := verdict.AboutRequest(f.Index, a.Refused[0], what)
		story.Exhibits = []verdict.Exhibit{
			verdict.ShowRequest(a.Admitted[0], "the first client"), verdict.ShowRequest(a.Refused[0], "the second client"), verdict.ShowRequest(a.Later, "the first client again"),
		}
		return story
	},
}

const stepRestart = "Restart the server, and probe it before any other client connects. " +
	"If the transport is shared, the first request will work and later ones will fail."

func isCrash(r *diag.Request) bool { return r.Status == http.StatusInternalServerError }

// isBareCrash reports whether a response is what Node sends when a used transport throws.
func isBareCrash(r *diag.Request) bool {
	return isCrash(r) && r.BodySize == 0 && r.Content != diag.HTML
}

// usedUp is a server that takes no initialize, and answers as a transport does after its only request or session.
var usedUp = verdict.Pattern[facts.Admission]{
	Observe: func(f *facts.Facts, report func(facts.Admission, verdict.Observation)) {
		ended := func(r *diag.Request) bool { return r.Status == http.StatusNotFound && r.Reason == diag.SessionRequired }
		for _, a := range f.Admissions() {
			if len(a.Admitted) == 0 && len(a.Refused) > 0 && a.Later == index.None && (all(f, a.Refused, isBareCrash) || all(f, a.Refused, ended)) {
				reportFailures(f, a, report)
			}
		}
	},
	Rivals: []verdict.Rival[facts.Admission]{
		{Cause: kind.SharedTransport, Claim: "One transport serves every client, and an earlier client has used it up."},
		{Claim: "The server fails every initialize for another reason.", Weigh: func(*facts.Facts, facts.Admission) verdict.Weight {
			return verdict.Open(stepRestart)
		}},
	},
	Tell: func(f *facts.Facts, a facts.Admission) verdict.Story {
		return verdict.AboutRequest(f.Index, a.Refused[0], "always fails, in the way that a used-up shared transport does")
	},
}

// newestWins is sessions that each end when the next one begins.
var newestWins = verdict.Pattern[facts.Succession]{
	Observe: func(f *facts.Facts, report func(facts.Succession, verdict.Observation)) {
		for _, s := range f.Successions() {
			for _, i := range s.Failed {
				report(s, verdict.Observation{Actor: i, Victims: []int32{i}})
			}
		}
	},
	Rivals: []verdict.Rival[facts.Succession]{
		{Cause: kind.SharedTransport, Claim: "The server holds one transport, and each initialize replaces it."},
		{Cause: kind.SessionExpiredEarly, Claim: "A very short timer ends the sessions.", Weigh: func(*facts.Facts, facts.Succession) verdict.Weight {
			return verdict.RuledOut("The newest session was never refused, however long it was in use.")
		}},
		{Cause: kind.NoSessionAffinity, Claim: "Each instance keeps its own sessions.", Weigh: func(*facts.Facts, facts.Succession) verdict.Weight {
			return verdict.RuledOut("The newest session worked on every connection, and the older sessions worked on none.")
		}},
	},
	Tell: func(f *facts.Facts, s facts.Succession) verdict.Story {
		story := verdict.AboutRequest(f.Index, s.Ended, "is refused as soon as another client has sent initialize")
		story.Exhibits = []verdict.Exhibit{
			verdict.ShowRequest(s.Worked, "the session works"), verdict.ShowRequest(s.Next, "another client begins"), verdict.ShowRequest(s.Ended, "the first session is refused"),
		}
		return story
	},
}
