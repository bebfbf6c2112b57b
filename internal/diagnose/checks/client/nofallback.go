package client

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// NoFallback is the check for a client that speaks only a newer revision than its server.
var NoFallback = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.ClientNoFallback, IsCause: true,
		Title: "The client gives up on a server of an older revision",
		Meaning: "The client opens with server/discover, which is new in revision 2026-07-28. The server answers that it does not speak that revision. " +
			"The client should then fall back to initialize, but it never does.",
		Cure: "Make the client send initialize when server/discover gets a 4xx or the error -32601. " +
			"It should do the same when the server lists only older revisions. Until then, set the client to use revision 2025-11-25.",
		Ready: "The client of mcp-go 1.6 does not fall back when the server lists only older revisions. " +
			"Give it client.WithProtocolVersion(\"2025-11-25\"). In TypeScript, set versionNegotiation.mode to \"auto\", and do not pin a revision.",
	},
	Needs: needs,
	Patterns: []verdict.AnyPattern{verdict.Pattern[turnedAway]{
		Observe: observeTurnedAway,
		Rivals: []verdict.Rival[turnedAway]{
			{Cause: kind.ClientNoFallback, Claim: "The client does not fall back to initialize.", Weigh: func(_ *facts.Facts, t turnedAway) verdict.Weight {
				if t.byModernServer() {
					return verdict.RuledOut("This error exists only in revision 2026-07-28. So the server speaks that revision, and the client was right not to fall back.")
				}
				return verdict.Open("")
			}},
			{Cause: kind.RoutingHeaderStripped, Claim: "A gateway drops Mcp-Method or Mcp-Protocol-Version.", Weigh: func(_ *facts.Facts, t turnedAway) verdict.Weight {
				if t.refusal.Code != codeHeaderMismatch {
					return verdict.Irrelevant
				}
				return verdict.Open("Run mcpdiag probe, whose headers are known to be right.")
			}},
			{Cause: kind.ErrorResponse, Claim: "The server speaks the client's revision, and finds something missing in the request.", Weigh: func(_ *facts.Facts, t turnedAway) verdict.Weight {
				if !t.byModernServer() {
					return verdict.Irrelevant
				}
				return verdict.Open(settle.ServerLog)
			}},
			{Nature: verdict.Innocent, Claim: "The recording ended before the client's next request.", Weigh: func(f *facts.Facts, t turnedAway) verdict.Weight {
				switch {
				case t.next.Request != nil:
					return verdict.RuledOut("The client went on, and sent no initialize.")
				case f.Clients.End.Sub(t.refusal.End) >= policy.Fallback:
					return verdict.RuledOut("A client falls back at once, and the recording went on for long enough to show that.")
				}
				return verdict.Unlikely(recordAnew)
			}},
			{Nature: verdict.Innocent, Claim: "The client is slow to fall back, and a later request is its own.", Weigh: func(f *facts.Facts, t turnedAway) verdict.Weight {
				if recovery(f, t.refusal).Request != nil {
					return verdict.Open(recordAnew)
				}
				return verdict.RuledOut("No initialize follows from this client, or from another that looks like it.")
			}},
			unrecorded[turnedAway]("initialize"),
		},
		Tell: func(f *facts.Facts, t turnedAway) verdict.Story {
			what := "was refused, and no initialize followed"
			if !t.refusal.Failed() {
				what = "was offered only older revisions, and no initialize followed"
			}
			story := verdict.AboutRequest(f.Index, t.refusal.Actor, what)
			story.Exhibits = append(story.Exhibits, show(t.next, "came in place of initialize"))
			return story
		},
	}},
}

// turnedAway is a client whose opening in the new revision failed.
type turnedAway struct {
	refusal index.Sent
	next    index.Sent // what the client sent after it had the refusal; may be zero
}

func (t turnedAway) byModernServer() bool {
	return t.refusal.Code == codeHeaderMismatch || t.refusal.Code == codeMissingCapability
}

// refusesRevision reports whether a reply tells a client that its opening in the new revision will not do.
func refusesRevision(r index.Sent) bool {
	switch {
	case r.Session != 0 || r.Method == "initialize":
		return false
	case r.Method != "server/discover":
		return r.Code == codeUnsupportedVersion
	case r.Outcome == diag.OK:
		return r.Reason == diag.Unsupported
	}
	// A page or a redirect comes from a wrong address, where initialize would fail too.
	return r.Outcome == diag.Error && facts.BlameOf(r.Request) == facts.OnRequest && r.Content != diag.HTML && r.Status/100 != 3
}

// recovery returns the client's first initialize after r, or its first call that worked without a session, or zero.
func recovery(f *facts.Facts, r index.Sent) index.Sent {
	_, initialize := facts.Around(f.Clients.Initializes[r.Client], r)
	_, served := facts.Around(f.Clients.Served[r.Client], r)
	if served.Request != nil && served.Session == 0 && (initialize.Request == nil || served.Start < initialize.Start) {
		return served
	}
	return initialize
}

// exploring returns the refused requests that were no more than a client's way
// to find out the server's revision, because a fallback followed at once.
//
// Clients may look alike. One of them never sends an id twice, and asks again only when it is
// told to choose another version. So a fallback excuses only the last refusal of each sort.
func exploring(f *facts.Facts) map[int32]bool {
	excused := map[int32]bool{}
	waiting := map[diag.Client][]index.Sent{}
	for _, r := range f.Traffic {
		list := waiting[r.Client]
		for len(list) > 0 && (r.Start.Sub(list[0].End) >= policy.Fallback || len(list) > policy.InFlight) {
			list = list[1:]
		}
		switch {
		case r.Method == "initialize", r.Session == 0 && facts.Served(r.Request):
			sorts := map[string]bool{}
			for _, refusal := range slices.Backward(list) {
				sort := refusal.ID
				if refusal.Method == "server/discover" && refusal.Code != codeUnsupportedVersion {
					sort = refusal.Method
				}
				excused[refusal.Actor], sorts[sort] = !sorts[sort], true
			}
			list = slices.DeleteFunc(list, func(refusal index.Sent) bool { return excused[refusal.Actor] })
		case refusesRevision(r) || isRefusedWithoutSession(r):
			list = append(list, r)
		}
		waiting[r.Client] = list
	}
	return excused
}

func isRefusedWithoutSession(r index.Sent) bool {
	return r.Session == 0 && r.Outcome == diag.Error && facts.BlameOf(r.Request) == facts.OnRequest
}

// stranded returns the clients that were turned away, each with the requests
// without a session that failed from then until its next initialize.
func stranded(f *facts.Facts) map[turnedAway][]index.Sent {
	all, excused := map[turnedAway][]index.Sent{}, exploring(f)
	failures := map[diag.Client][]index.Sent{}
	file := func(client diag.Client) {
		list := failures[client]
		if len(list) == 0 {
			return
		}
		t := turnedAway{refusal: list[0]}
		if len(list) > 1 && list[1].Start >= list[0].End {
			t.next = list[1]
		}
		all[t] = list
		delete(failures, client)
	}
	for _, r := range f.Traffic {
		switch {
		case r.Method == "initialize":
			file(r.Client)
		case excused[r.Actor]:
		case refusesRevision(r), len(failures[r.Client]) > 0 && isRefusedWithoutSession(r):
			failures[r.Client] = append(failures[r.Client], r)
		}
	}
	for client := range failures {
		file(client)
	}
	return all
}

func observeTurnedAway(f *facts.Facts, report func(turnedAway, verdict.Observation)) {
	for t, failures := range stranded(f) {
		for _, r := range failures {
			report(t, verdict.Observation{Actor: r.Actor, Victims: []int32{r.Actor}})
		}
	}
}
