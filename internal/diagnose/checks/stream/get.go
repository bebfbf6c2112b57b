package stream

import (
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// GetBroken is the check for a GET stream that clients cannot use, or that harms its session.
var GetBroken = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.GetStreamBroken, IsCause: true,
		Title: "The GET stream does not work, or breaks its session",
		Meaning: "A client opens a GET stream to listen for messages from the server. " +
			"Most clients open one straight after the handshake, and open it again whenever it ends. " +
			"The finding is an error if the GET gets a web page, a 5xx or no status line. " +
			"It is also an error if other requests hang while the stream is open. " +
			"So is a session that ends with its stream, or a stream that cannot be opened again. A server may refuse the GET with 405. " +
			"Any other refusal is a warning.",
		Cure: "If the server never sends messages of its own accord, answer GET with 405. " +
			"Otherwise, route GET to the MCP handler, and flush the headers at once. Keep serving POSTs while the stream is open. " +
			"When the client hangs up, free the stream but keep the session.",
		Ready: "If nginx withholds the headers, set proxy_buffering off. In TypeScript, do not call transport.close() when a GET's response closes. " +
			"In mcp-go, WithDisableStreaming(true) answers GET with 405.",
		Limits: "If the server answers GET with 405, it can reach a client only during one of that client's calls.",
	},
	Needs:    []facts.Need{facts.GetStream},
	Patterns: []verdict.AnyPattern{noStream, blocksRequests, endsSession, cannotReopen, withheldInTraffic},
}

// trialsThat observes the trials that show something.
func trialsThat(show func(*facts.Facts, facts.GetTrial) (verdict.Observation, bool)) func(*facts.Facts, func(facts.GetTrial, verdict.Observation)) {
	return func(f *facts.Facts, report func(facts.GetTrial, verdict.Observation)) {
		for _, t := range f.Streams.Trials {
			o, shows := show(f, t)
			if shows {
				report(t, o)
			}
		}
	}
}

// endsAtOnce reports whether the server ended a stream straight away, with nothing to resume from.
func endsAtOnce(r *diag.Request) bool {
	return facts.Opened(r) && r.Stream.Ending != diag.Left && r.Stream.Lasted < policy.ShortStream && !r.Stream.Resumable
}

// refusal words what a GET got in place of a stream. It is empty for a stream, and for an answer that is no fault of the GET.
func refusal(f *facts.Facts, r *diag.Request) string {
	switch {
	case r.Status == http.StatusMethodNotAllowed, r.Status == http.StatusTooManyRequests:
		return ""
	case r.Status/100 == 4 && r.Status != http.StatusConflict && losesSessions(f):
		return ""
	case withheld(r):
		return "got no status line in " + verdict.Seconds(r.Stream.Lasted)
	case r.Status == 0:
		return "lost its connection before a status line"
	case endsAtOnce(r):
		return "got a stream that ended at once"
	case facts.Opened(r):
		return ""
	case r.Content == diag.HTML && r.BodySize != 0:
		return "got a web page in place of a stream or 405"
	}
	return "got neither a stream nor 405"
}

// losesSessions reports whether the server turns POSTs away for want of their session. It would do the same to a GET.
func losesSessions(f *facts.Facts) bool {
	for i, r := range f.Scripted() {
		if r.Verb == diag.POST && f.Suffered(i) && (f.Refused(i) || facts.Unready(r)) {
			return true
		}
	}
	return false
}

// noStream is a first GET that gets neither a stream nor 405.
var noStream = verdict.Pattern[facts.GetTrial]{
	Observe: trialsThat(func(f *facts.Facts, t facts.GetTrial) (verdict.Observation, bool) {
		r := f.Request(t.First)
		// Clients carry on without a stream after a refusal, but they parse a 200 and retry a 5xx.
		harms := r.Status == 0 || r.Status == http.StatusOK && !facts.Opened(r) || facts.BlameOf(r) == facts.OnServer
		heldBack := withheld(r) && slices.ContainsFunc(f.Streams.SlowCalls, func(c facts.SlowCall) bool { return lumped(f.Request(c.Call)) })
		return verdict.Observation{Actor: t.First, Mild: !harms}, refusal(f, r) != "" && !heldBack && !failsElsewhere(f, r)
	}),
	Rivals: []verdict.Rival[facts.GetTrial]{{Cause: kind.GetStreamBroken, Claim: "The server or a gateway does not serve the GET stream."}},
	Tell: func(f *facts.Facts, t facts.GetTrial) verdict.Story {
		return verdict.AboutRequest(f.Index, t.First, refusal(f, f.Request(t.First)))
	},
}

// blocksRequests is a request that hangs while the stream is open.
var blocksRequests = verdict.Pattern[facts.GetTrial]{
	Observe: trialsThat(func(f *facts.Facts, t facts.GetTrial) (verdict.Observation, bool) {
		during := f.Request(t.During)
		victims := slices.DeleteFunc([]int32{t.During, t.After, t.Bystander}, func(i int32) bool { return !hung(f.Request(i)) })
		return verdict.Observation{Actor: t.During, Victims: victims, Harmed: true}, hung(during) && !diverted(f, t) && !failsElsewhere(f, during)
	}),
	Rivals: []verdict.Rival[facts.GetTrial]{
		{Cause: kind.GetStreamBroken, Claim: "The open stream holds a lock or the only worker."},
		{Claim: "The server stalled for another reason.", Weigh: func(f *facts.Facts, t facts.GetTrial) verdict.Weight {
			if worked(f.Request(t.After)) {
				return verdict.RuledOut("No other request hung, and the same one worked once the stream was closed.")
			}
			return verdict.Unlikely(settle.ServerLog)
		}},
	},
	Tell: func(f *facts.Facts, t facts.GetTrial) verdict.Story {
		during := f.Request(t.During)
		return verdict.Story{
			Message: verdict.Name(during) + " got no answer in " + verdict.Seconds(during.End.Sub(during.Start)) + " while a GET stream was open",
			Exhibits: []verdict.Exhibit{
				verdict.ShowRequest(t.First, "open"), verdict.ShowRequest(t.During, "hangs"), verdict.ShowRequest(t.After, "after the stream was closed"),
			},
		}
	},
}

// diedWithStream reports whether a session ended when its client closed the stream, while an older one lived on.
func diedWithStream(f *facts.Facts, t facts.GetTrial) bool {
	return worked(f.Request(t.During)) && f.Refused(t.After) && worked(f.Request(t.Bystander))
}

// endsSession is a session that is refused once its stream has closed.
var endsSession = verdict.Pattern[facts.GetTrial]{
	Observe: trialsThat(func(f *facts.Facts, t facts.GetTrial) (verdict.Observation, bool) {
		// One loss may be chance, so a session that survived the same treatment clears the stream.
		if slices.ContainsFunc(f.Streams.Trials, func(other facts.GetTrial) bool { return worked(f.Request(other.After)) }) || !diedWithStream(f, t) {
			return verdict.Observation{}, false
		}
		victims := slices.DeleteFunc(slices.Clone(f.Sessions()[f.Request(t.After).Session]), func(i int32) bool { return !f.Refused(i) })
		return verdict.Observation{Actor: t.After, Victims: victims, Harmed: true}, true
	}),
	Rivals: []verdict.Rival[facts.GetTrial]{
		{Cause: kind.GetStreamBroken, Claim: "The server ends a session when its GET stream closes."},
		{Cause: kind.SessionExpiredEarly, Claim: "A timer ended the session.", Weigh: func(*facts.Facts, facts.GetTrial) verdict.Weight {
			return verdict.RuledOut("An older session without a stream still worked.")
		}},
		{Cause: kind.StoreLostKey, Claim: "The session was lost at that moment by chance.", Weigh: func(f *facts.Facts, t facts.GetTrial) verdict.Weight {
			if slices.ContainsFunc(f.Streams.Trials, func(other facts.GetTrial) bool { return other != t && diedWithStream(f, other) }) {
				return verdict.RuledOut("A second session ended in the same way.")
			}
			return verdict.Unlikely("Run the probe again, with a larger --budget.")
		}},
	},
	Tell: func(f *facts.Facts, t facts.GetTrial) verdict.Story {
		story := verdict.AboutRequest(f.Index, t.After, "was refused once the session's GET stream had closed")
		story.Exhibits = append(story.Exhibits, verdict.ShowRequest(t.First, "closed by the client"),
			verdict.ShowRequest(t.During, "the session works"), verdict.ShowRequest(t.Bystander, "a session without a stream works"))
		return story
	},
}

// cannotReopen is a GET that fails after the session's first stream has closed.
var cannotReopen = verdict.Pattern[facts.GetTrial]{
	Observe: trialsThat(func(f *facts.Facts, t facts.GetTrial) (verdict.Observation, bool) {
		again := f.Request(t.Again)
		return verdict.Observation{Actor: t.Again},
			again != nil && refusal(f, f.Request(t.First)) == "" && refusal(f, again) != "" && !failsElsewhere(f, again)
	}),
	Rivals: []verdict.Rival[facts.GetTrial]{{Cause: kind.GetStreamBroken, Claim: "The server still counts the closed stream as open."}},
	Tell: func(f *facts.Facts, t facts.GetTrial) verdict.Story {
		first, again := f.Request(t.First), f.Request(t.Again)
		story := verdict.AboutRequest(f.Index, t.Again, refusal(f, again)+", "+verdict.Seconds(again.Start.Sub(first.End))+" after the session's first stream had closed")
		story.Detail = "A client that loses its stream cannot get it back, and misses the server's notifications and requests."
		story.Exhibits = append(story.Exhibits, verdict.ShowRequest(t.First, "closed by the client"))
		return story
	},
}
