package client

import (
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// The patterns of this file show a client that failed while each of its
// exchanges looks right. They keep such a recording from being called healthy.

const (
	askTheClient = "Look at the error that the client shows."
	askTheProbe  = askTheClient + " Run mcpdiag probe, which reads replies as strictly as the official clients."
)

// abandonedHandshake is a client that got its reply to initialize, and never sent anything else.
var abandonedHandshake = verdict.Pattern[index.Sent]{
	Tier: verdict.Indirect,
	Observe: func(f *facts.Facts, report func(index.Sent, verdict.Observation)) {
		wentOn, used := map[diag.Client]bool{}, map[diag.ID]bool{}
		for _, r := range f.Traffic {
			opening := r.Method == "initialize" || r.Method == "server/discover" || r.Verb > diag.GET
			wentOn[r.Client] = wentOn[r.Client] || !opening
			used[r.Session] = used[r.Session] || !opening && r.Session != 0
		}
		for client, initializes := range f.Clients.Initializes {
			for _, r := range initializes {
				if !wentOn[client] && !used[r.Session] && r.Outcome == diag.OK {
					report(r, verdict.Observation{Actor: r.Actor})
				}
			}
		}
	},
	Rivals: []verdict.Rival[index.Sent]{
		{Cause: kind.CORSBlocksSession, Claim: "CORS keeps the page from reading the reply, or from sending the session id.", Weigh: func(_ *facts.Facts, r index.Sent) verdict.Weight {
			if !r.Client.InBrowser() {
				return verdict.Irrelevant
			}
			return verdict.Likely(askTheProbe)
		}},
		{Cause: kind.VersionRefused, Claim: "The client does not speak the revision that the server chose."},
		{Cause: kind.MalformedReply, Claim: "The client could not read the reply."},
		{Nature: verdict.Innocent, Claim: "It was a health check, or the recording ended there.", Weigh: func(f *facts.Facts, _ index.Sent) verdict.Weight {
			return verdict.LikelyIf(len(f.Clients.Served) > 0, askTheProbe)
		}},
	},
	Tell: func(f *facts.Facts, r index.Sent) verdict.Story {
		return verdict.AboutRequest(f.Index, r.Actor, "was answered, and the client sent nothing more")
	},
}

// unheardReply is a client that timed out on a call, although each call had been answered.
var unheardReply = verdict.Pattern[index.Sent]{
	Tier: verdict.Indirect,
	Observe: func(f *facts.Facts, report func(index.Sent, verdict.Observation)) {
		unanswered := map[diag.ID]bool{}
		for _, r := range f.Traffic {
			unanswered[r.Session] = unanswered[r.Session] || r.ID != "" && (r.Outcome == 0 || r.Lost() || r.Failed() && r.Code == 0 && f.Suffered(r.Actor))
			if r.Reason == diag.GaveUp && !unanswered[r.Session] {
				report(r, verdict.Observation{Actor: r.Actor})
			}
		}
	},
	Rivals: []verdict.Rival[index.Sent]{
		{Cause: kind.MalformedReply, Claim: "The client could not read the reply."},
		{Nature: verdict.Innocent, Claim: "The reply came just as the client gave up.", Weigh: func(*facts.Facts, index.Sent) verdict.Weight {
			return verdict.Open(askTheProbe)
		}},
	},
	Tell: func(f *facts.Facts, r index.Sent) verdict.Story {
		return verdict.AboutRequest(f.Index, r.Actor, "says that a call timed out, although the server had answered it")
	},
}

// leftAfterExpiry is a client whose idle session had rightly expired, and that never came back.
var leftAfterExpiry = verdict.Pattern[index.Sent]{
	Tier: verdict.Indirect,
	Observe: func(f *facts.Facts, report func(index.Sent, verdict.Observation)) {
		for _, session := range f.Clients.BySession {
			n := slices.IndexFunc(session, func(r index.Sent) bool {
				return r.ID != "" && r.Status == http.StatusNotFound && f.Excuse(r.Actor) == facts.Idle
			})
			if n >= 0 && recovery(f, session[n]).Request == nil && ignoredEnd(f, session) == nil {
				report(session[n], verdict.Observation{Actor: session[n].Actor})
			}
		}
	},
	Rivals: []verdict.Rival[index.Sent]{
		{Cause: kind.ClientIgnores404, Claim: "The client fails when its session has expired, and does not start a new one."},
		{Nature: verdict.Innocent, Claim: "The client reconnects on its next call, and the recording ended before that call.", Weigh: func(*facts.Facts, index.Sent) verdict.Weight {
			return verdict.Open(askTheClient)
		}},
	},
	Tell: func(f *facts.Facts, r index.Sent) verdict.Story {
		return verdict.AboutRequest(f.Index, r.Actor, "found its idle session expired, and no initialize followed")
	},
}
