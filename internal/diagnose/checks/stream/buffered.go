package stream

import (
	"fmt"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Buffered is the check for events that are held back until their call ends.
var Buffered = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.StreamBuffered, IsCause: true,
		Title: "Events are held back until the call ends",
		Meaning: "All the progress events of a slow call arrive together, when the call ends. " +
			"A gateway or a compression layer collects the whole stream before it passes it on. " +
			"Clients time out even though the tool reports progress. A tool that asks the client a question never gets an answer.",
		Cure: "In nginx, set proxy_buffering off for this location. Or make the server send the header X-Accel-Buffering: no. " +
			"Do not compress text/event-stream, either through gzip_types or in a middleware.",
		Limits: "If a tool blocks the server's event loop, it holds back its own progress. No setting of the gateway helps with that.",
	},
	Needs: []facts.Need{facts.Progress},
	Patterns: []verdict.AnyPattern{lumpInTraffic, verdict.Pattern[int32]{
		Observe: func(f *facts.Facts, report func(int32, verdict.Observation)) {
			for _, c := range f.Streams.SlowCalls {
				if lumped(f.Request(c.Call)) {
					report(c.Call, verdict.Observation{Actor: c.Call})
				}
			}
		},
		Rivals: []verdict.Rival[int32]{
			{Cause: kind.StreamBuffered, Claim: "Something between the tool and the client holds the events back."},
			{Nature: verdict.Innocent, Claim: "The tool reports all of its progress as it finishes.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
				switch {
				case flowsUncompressed(f, i) != index.None:
					return verdict.RuledOut("The same call's progress came early when it was not compressed.")
				case withheldGet(f) != index.None:
					return verdict.RuledOut("The headers of a GET stream were held back too.")
				}
				return verdict.Unlikely("Probe the server directly, with no gateway in between. If the progress is late there too, look at the tool and the middleware.")
			}},
		},
		Tell: tellLump,
	}},
}

// lumped reports whether all of a call's progress arrived at once, near its end.
func lumped(r *diag.Request) bool {
	s := r.Stream
	return facts.ShowsProgress(r) && s.FirstProgress.Seconds() > policy.LateShare*s.Lasted.Seconds() && s.LastProgress-s.FirstProgress < policy.TimerJitter
}

// flowsUncompressed returns a call whose progress came in time without compression, if the given one was compressed.
func flowsUncompressed(f *facts.Facts, call int32) int32 {
	for _, c := range f.Streams.SlowCalls {
		r := f.Request(c.Call)
		if f.Request(call).Stream.Compressed && !r.Stream.Compressed && facts.ShowsProgress(r) && !lumped(r) {
			return c.Call
		}
	}
	return index.None
}

func withheldGet(f *facts.Facts) int32 {
	n := slices.IndexFunc(f.Streams.Trials, func(t facts.GetTrial) bool { return withheld(f.Request(t.First)) })
	if n < 0 {
		return index.None
	}
	return f.Streams.Trials[n].First
}

func tellLump(f *facts.Facts, i int32) verdict.Story {
	s := f.Request(i).Stream
	story := verdict.AboutRequest(f.Index, i, fmt.Sprintf("got all %d progress events at once, %s into a call of %s",
		s.Progress, verdict.Seconds(s.FirstProgress), verdict.Seconds(s.Lasted)))
	if s.Compressed {
		story.Detail = "The stream was compressed with gzip. MCP clients ask for gzip, but curl does not, so the stream may look fine in curl."
	}
	story.Exhibits = append(story.Exhibits,
		verdict.ShowRequest(flowsUncompressed(f, i), "not compressed, and on time"), verdict.ShowRequest(withheldGet(f), "got no status line"))
	return story
}
