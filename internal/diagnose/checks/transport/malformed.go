package transport

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Malformed is the check for replies that look right in curl, and that clients do not take.
var Malformed = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.MalformedReply, IsCause: true,
		Title: "The server sends its reply in a form that clients discard",
		Meaning: "The server does send the reply, so it looks fine in curl. But the reply breaks a rule of the protocol. " +
			"The official clients reject it, or wait until they time out. The finding says which rule is broken. " +
			"A 202 that is labelled as an event stream is only a warning.",
		Cure: "Send each reply with status 200, either as application/json or as an event. An event is \"data: \", then the JSON, then two line ends. " +
			"Give the event no type, or the type \"message\". Never send an \"error\" member beside a result, even if it is null. " +
			"Send a 202 without a Content-Type. In revision 2026-07-28, every result needs resultType. " +
			"The results of lists and of resources/read also need ttlMs and cacheScope.",
		Limits: "If the server is built on an official SDK, look for a gateway or middleware that rewrites its replies.",
	},
	Needs: []facts.Need{facts.Outcomes, facts.Bodies},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: func(f *facts.Facts, report func(int32, verdict.Observation)) {
			for i, r := range f.Notable() {
				// A client that cancels such a call does so because it saw no reply, so that is no excuse.
				if flaws[r.Reason] != "" && f.Excuse(i) != facts.Asked {
					report(i, verdict.Observation{Actor: i, Victims: []int32{i}, Mild: !r.Failed()})
				}
			}
		},
		Rivals: []verdict.Rival[int32]{{Cause: kind.MalformedReply, Claim: "The reply breaks a rule that clients rely on."}},
		Tell: func(f *facts.Facts, i int32) verdict.Story {
			return verdict.AboutRequest(f.Index, i, flaws[f.Request(i).Reason])
		},
	}},
}

var flaws = map[diag.Reason]string{
	diag.UnfinishedEvent: "got its reply in an event that lacks the closing blank line",
	diag.ForeignEvent:    "got its reply in an event whose type is not message",
	diag.BareJSON:        "got bare JSON in an event stream, without data:",
	diag.AnsweredAs202:   "got its reply under status 202, whose body clients do not read",
	diag.NoContentType:   "got its reply without a Content-Type",
	diag.NullError:       `got a result with "error": null beside it`,
	diag.NoResultType:    "got a result without resultType, which revision 2026-07-28 requires",
	diag.NoCacheHints:    "got a result without ttlMs or cacheScope, which revision 2026-07-28 requires",
	diag.LabelledStream:  "got a 202 that is labelled text/event-stream",
}
