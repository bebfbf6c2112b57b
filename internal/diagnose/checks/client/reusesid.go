package client

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// ReusesID is the check for two calls of a session that share an id.
var ReusesID = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.ClientReusesID, IsCause: true,
		Title: "The client sends two calls at once under one id",
		Meaning: "A server uses the JSON-RPC id to match each reply to its call. " +
			"If two open calls of a session have the same id, one may get the other's result, or no result. " +
			"The client cannot tell that it got the wrong result, because the id matches.",
		Cure: "Make the client take every request's id from one counter for the whole session. " +
			"If several clients or workers share a session id, give each its own session.",
		Limits: "Until the client is fixed, mcpdiag proxy --serialize keeps the calls from overlapping.",
	},
	Needs: needs,
	Patterns: []verdict.AnyPattern{verdict.Pattern[twins]{
		Observe: observeTwins,
		Rivals: []verdict.Rival[twins]{
			{Cause: kind.ClientReusesID, Claim: "The client gave two open calls the same id."},
			{Nature: verdict.Harmless, Claim: "The client had finished with the first call, although its HTTP response was still open.", Weigh: firstWasDone},
			{Cause: kind.SharedTransport, Claim: "The server gave several clients the same session id.", Weigh: func(_ *facts.Facts, t twins) verdict.Weight {
				if t.shared {
					return verdict.Likely("Run mcpdiag probe, which opens two sessions and compares them.")
				}
				return verdict.RuledOut("The id was not issued twice in this recording.").Assuming("The server issues a new id for each initialize.")
			}},
		},
		Tell: func(_ *facts.Facts, t twins) verdict.Story {
			message := fmt.Sprintf("%s was sent with the id %s while %s was open under it", verdict.Name(t.second.Request), t.second.ID, verdict.Name(t.first.Request))
			if t.second.Status != 0 {
				message += " (" + verdict.Answer(t.second.Request) + ")"
			}
			return verdict.Story{
				Message: message, Detail: "Both calls belong to one session, so the server cannot tell their replies apart.",
				Exhibits: []verdict.Exhibit{show(t.first, "still open"), show(t.second, "the same id")},
			}
		},
	}},
}

// twins is two calls of a session that were open together under one id.
type twins struct {
	first, second index.Sent
	shared        bool // the session's id was issued more than once
}

// brief reports whether the first call ended so soon that the client may have been done with it.
func (t twins) brief() bool { return t.first.End.Sub(t.second.Start) <= policy.Linger }

func firstWasDone(_ *facts.Facts, t twins) verdict.Weight {
	const step = "Check whether the client sends a call before it has the answer to the previous one."
	switch {
	case rejected(t.first) && !t.second.Failed(), rejected(t.second) && !t.first.Failed():
		return verdict.RuledOut("The server accepted one of the calls, and refused the other as invalid.").Assuming("Nothing else was wrong with that call.")
	case t.brief():
		return verdict.Likely(step)
	case t.first.Outcome != diag.OK:
		return verdict.RuledOut("The first call never got its result.")
	case t.first.Content != diag.EventStream:
		return verdict.RuledOut("The first call's result came after the second call was sent.")
	}
	return verdict.RuledOut("The first call's stream stayed open well after the second call was sent.").Assuming("The server closes a stream once it has sent the response.")
}

// unanswered reports whether a call went without its result, as one does when another takes its id.
func unanswered(r index.Sent) bool { return r.Lost() || r.Reason == diag.NoResponse }

// rejected reports whether a call was turned away as invalid, as go-sdk does with an id that is in use.
func rejected(r index.Sent) bool {
	return r.Outcome == diag.Error && r.Reason == 0 && (r.Code == codeInvalidRequest || r.Status == http.StatusConflict)
}

// findTwins also returns the number of calls that went unanswered although their ids were their own.
func findTwins(f *facts.Facts) (all []twins, otherLosses int) {
	for _, session := range f.Clients.BySession {
		shared := slices.ContainsFunc(session[1:], func(r index.Sent) bool { return r.Method == "initialize" })
		longest := map[string]index.Sent{} // for each id, the call that ends last
		paired := map[int32]bool{}
		for _, r := range session {
			if r.ID == "" || r.Method == "" || r.Method == "initialize" {
				continue
			}
			first, seen := longest[r.ID]
			if seen && r.Start < first.End {
				all, paired[first.Actor], paired[r.Actor] = append(all, twins{first, r, shared}), true, true
			}
			if !seen || r.End > first.End {
				longest[r.ID] = r
			}
		}
		for _, r := range session {
			if unanswered(r) && !paired[r.Actor] && f.Suffered(r.Actor) {
				otherLosses++
			}
		}
	}
	return all, otherLosses
}

func observeTwins(f *facts.Facts, report func(twins, verdict.Observation)) {
	all, otherLosses := findTwins(f)
	for _, t := range all {
		o := verdict.Observation{Actor: t.second.Actor}
		for _, r := range []index.Sent{t.first, t.second} {
			// A server that loses other replies too, or whose store shows why, keeps the blame for these.
			if f.Suffered(r.Actor) && !f.Troubled(r.Actor) && (rejected(r) || unanswered(r) && otherLosses < policy.Several) {
				o.Victims = append(o.Victims, r.Actor)
			}
		}
		o.Harmed, o.Clarity = len(o.Victims) > 0, verdict.Points(!t.brief())
		if o.Harmed || !t.brief() {
			report(t, o)
		}
	}
}
