package stream

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// WrongStream is the check for responses that leave on the GET stream.
var WrongStream = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.ReplyOnWrongStream, IsCause: true,
		Title: "Responses go to the GET stream",
		Meaning: "A POST ends without its response. The response arrives on the session's GET stream instead, as it did in the old HTTP+SSE transport. " +
			"A client that has no GET stream open gets no response at all.",
		Cure: "Send each response in the body of the POST that asked for it. Use the GET stream only for the server's own notifications and requests.",
		Ready: "Serve this URL with the SDK's Streamable HTTP transport. In TypeScript, that is StreamableHTTPServerTransport. " +
			"In go-sdk, it is NewStreamableHTTPHandler.",
	},
	Needs: []facts.Need{facts.GetStream},
	Patterns: []verdict.AnyPattern{verdict.Pattern[facts.GetTrial]{
		Observe: trialsThat(func(f *facts.Facts, t facts.GetTrial) (verdict.Observation, bool) {
			if !diverted(f, t) {
				return verdict.Observation{}, false
			}
			return verdict.Observation{Actor: t.During, Victims: unansweredLike(f, t.During), Harmed: true}, true
		}),
		Rivals: []verdict.Rival[facts.GetTrial]{{Cause: kind.ReplyOnWrongStream, Claim: "The server sends responses to the GET stream."}},
		Tell: func(f *facts.Facts, t facts.GetTrial) verdict.Story {
			story := verdict.AboutRequest(f.Index, t.During, "got its response on the GET stream, and none of its own")
			story.Exhibits = append(story.Exhibits, verdict.ShowRequest(t.First, "carried the response"))
			return story
		},
	}},
}

// diverted reports whether the response to the request beside a stream arrived on that stream alone.
func diverted(f *facts.Facts, t facts.GetTrial) bool {
	during := f.Request(t.During)
	return unanswered(during) && slices.Contains(f.Request(t.First).Stream.Replies, during.ID)
}

// unansweredLike returns the probe's calls that ended as empty as a given one.
func unansweredLike(f *facts.Facts, request int32) (all []int32) {
	model := f.Request(request)
	for i, r := range f.Scripted() {
		if r.ID != "" && r.Outcome == model.Outcome && r.Reason == model.Reason && r.Status == model.Status {
			all = append(all, i)
		}
	}
	return all
}
