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

// Ignores404 is the check for a client that keeps a dead session.
var Ignores404 = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.ClientIgnores404, IsCause: true,
		Title: "The client keeps sending a session id that has ended",
		Meaning: "A server may end a session at any time, and it says so with a 404. The client must then send a new initialize. " +
			"This client got the 404 three times or more, and never sent one. If the server loses sessions again and again, fix that first. " +
			"This finding is then only a warning.",
		Cure: "Change the client. When a request with Mcp-Session-Id gets a 404, treat the session as ended. " +
			"Close the connection, connect again without the id, and repeat the call.",
		Ready: "The SDKs do not reconnect for you, so your code must catch their error. In go-sdk, it is mcp.ErrSessionMissing. " +
			"In mcp-go, it is transport.ErrSessionTerminated. " +
			"In TypeScript, look for the status 404 on a StreamableHTTPError (1.x) or an SdkHttpError (2.x).",
		Limits: "The new session does not have the old one's state. " +
			"The go-sdk client misses the end of a session if the 404 holds a JSON-RPC error with the request's id.",
	},
	Needs: needs,
	Patterns: []verdict.AnyPattern{leftAfterExpiry, verdict.Pattern[*deadSession]{
		Observe: observeDeadSessions,
		Rivals: []verdict.Rival[*deadSession]{
			{Cause: kind.ClientIgnores404, Claim: "The client does not start a new session after a 404."},
			{Nature: verdict.Innocent, Claim: "The requests were already on their way, or the recording ended before the client could react.",
				Weigh: func(*facts.Facts, *deadSession) verdict.Weight {
					return verdict.RuledOut("The client had already received a 404 each time that it sent the id again.")
				}},
			{Nature: verdict.Innocent, Claim: "The client started a new session, and these are the last requests of the old one.",
				Weigh: func(*facts.Facts, *deadSession) verdict.Weight {
					return verdict.RuledOut("The client sent no initialize between these requests.")
				}},
			unrecorded[*deadSession]("initialize"),
		},
		Tell: func(_ *facts.Facts, d *deadSession) verdict.Story {
			first, last := d.inTurn[0], d.inTurn[len(d.inTurn)-1]
			return verdict.Story{
				Message: fmt.Sprintf("one session id was refused %d times (%s), and the client sent no initialize", len(d.refusals), verdict.Answer(first.Request)),
				Detail:  "The server ended the session, which caused the first refusal. The client caused the others, by sending the same id again.",
				Exhibits: []verdict.Exhibit{
					show(d.lastGood, "the session works"), show(first, "told that the session has ended"), show(d.inTurn[1], "the same id again"), show(last, "and again"),
				},
			}
		},
	}},
}

// deadSession is the 404s that one session id got, after it last worked and with no initialize between them.
type deadSession struct {
	lastGood index.Sent // may be zero
	refusals []index.Sent
	inTurn   []index.Sent // those of which each was sent after the one before had come back
}

// ignored reports whether the client had its chance to start anew. One that
// did so in the end is excused, unless it took longer than any retry.
func (d *deadSession) ignored(f *facts.Facts) bool {
	if len(d.inTurn) < policy.Ignored {
		return false
	}
	first, last := d.refusals[0], d.refusals[len(d.refusals)-1]
	_, initialize := facts.Around(f.Clients.Initializes[last.Client], last)
	return initialize.Request == nil || initialize.Start.Sub(first.End) > policy.Retry
}

// ignoredEnd returns the first series of 404s on a session that its client ignored, or nil.
func ignoredEnd(f *facts.Facts, session []index.Sent) *deadSession {
	var (
		found *deadSession
		d     deadSession
	)
	for _, r := range session {
		if facts.Accepted(r.Request) { // the client was right to try again
			found, d = nil, deadSession{lastGood: r}
		}
		// A gateway without a route answers 404 too, with a page.
		if r.Outcome != diag.SessionNotFound || r.Status != http.StatusNotFound || r.Verb == diag.DELETE || r.Content == diag.HTML {
			continue
		}
		initialize, _ := facts.Around(f.Clients.Initializes[r.Client], r)
		if len(d.refusals) > 0 && initialize.Request != nil && initialize.Start > d.refusals[0].Start {
			if found == nil && d.ignored(f) {
				ended := d
				found = &ended
			}
			d = deadSession{lastGood: d.lastGood}
		}
		d.refusals = append(d.refusals, r)
		if len(d.inTurn) == 0 || r.Start >= d.inTurn[len(d.inTurn)-1].End {
			d.inTurn = append(d.inTurn, r)
		}
	}
	if found == nil && d.ignored(f) {
		return &d
	}
	return found
}

// serverLosesSessions reports whether more is wrong with the server than that a session came to an end.
func serverLosesSessions(f *facts.Facts, d *deadSession) bool {
	first := d.refusals[0]
	if f.Excuse(first.Actor) != 0 {
		return false
	}
	pool := f.SessionsOf(f.Request(first.Actor))
	neverWorked := d.lastGood.Request != nil && d.lastGood.Method == "initialize"
	return neverWorked || f.Troubled(first.Actor) || pool.Relapses || pool.Repeats || pool.FollowInstance()
}

func observeDeadSessions(f *facts.Facts, report func(*deadSession, verdict.Observation)) {
	for _, session := range f.Clients.BySession {
		d := ignoredEnd(f, session)
		if d == nil {
			continue
		}
		onlyListens := !slices.ContainsFunc(d.refusals, func(r index.Sent) bool { return r.Verb == diag.POST })
		mild := onlyListens || serverLosesSessions(f, d)
		for _, r := range d.refusals[1:] {
			report(d, verdict.Observation{Actor: r.Actor, Victims: []int32{r.Actor}, Mild: mild})
		}
	}
}
