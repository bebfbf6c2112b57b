package stream

import (
	"net/http"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// Cut is the check for a timer that ends streams.
var Cut = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.StreamCut, IsCause: true,
		Title: "A timer cuts streams",
		Meaning: "A timer ends streams at a fixed age, or after a fixed time of silence. A slow call then loses its response. " +
			"The GET stream, on which a client listens for the server's messages, breaks again and again. " +
			"The finding is a warning if only the GET stream ends, and it closes cleanly or can be resumed. " +
			"A server may close a stream on purpose for the client to resume. That is not reported.",
		Cure: "Find the timeout whose value matches the measured time, and raise it. " +
			"If the finding says \"at most\", the timeout may be shorter than that time. " +
			"If streams are cut after silence, look at proxy_read_timeout in nginx, or at the load balancer's idle timeout. " +
			"You can also send heartbeats more often than that timeout. " +
			"If streams are cut at a fixed age, look at WriteTimeout in Go's http.Server, or at the gateway's request timeout.",
		Ready: "To send heartbeats in TypeScript, set keepAliveMs on the transport. In mcp-go, WithHeartbeatInterval sends them on the GET stream. " +
			"In go-sdk, StreamKeepAlive sends them during calls, but not on the GET stream.",
		Limits: "Heartbeats do not help if streams are cut at a fixed age. A plain JSON response cannot carry them. " +
			"If you cannot change the timer, give the server an event store, so that clients can resume their streams.",
	},
	Needs: []facts.Need{facts.LongStream},
	Patterns: []verdict.AnyPattern{cutInTraffic, verdict.Pattern[cut]{
		Observe: observeCuts,
		Rivals: []verdict.Rival[cut]{
			{Cause: kind.StreamCut, Claim: "A timer in the server or a gateway ends the stream."},
			{Nature: verdict.Innocent, Claim: "The connection broke by accident.", Weigh: func(_ *facts.Facts, c cut) verdict.Weight {
				if c.twin != index.None {
					return verdict.RuledOut("Another stream ended after the same time, at a different moment.")
				}
				return verdict.Open("Probe again with a longer --hold. If a timer is the cause, it will cut the stream after the same time again.")
			}},
			{Claim: "The tool's handler fails at that point, and sends no response.", Weigh: func(f *facts.Facts, c cut) verdict.Weight {
				switch {
				case c.Verb == diag.GET || c.Stream.Ending == diag.Broken && c.Session != 0 || timedOut(c.Request):
					return verdict.Irrelevant
				case f.Request(c.twin).Verb == diag.GET:
					return verdict.RuledOut("A GET stream, which runs no tool, ended after the same time.")
				}
				return verdict.Unlikely(settle.ServerLog)
			}},
		},
		Tell: tellCut,
	}},
}

// cut is a stream that ended before its client was done with it.
type cut struct {
	*diag.Request
	at int32
	// twin is another that the same timer would explain, or None.
	twin int32
}

// statusCloudflareTimeout is what Cloudflare sends in place of 504.
const statusCloudflareTimeout = 524

func timedOut(r *diag.Request) bool {
	return r.Status == http.StatusGatewayTimeout || r.Status == statusCloudflareTimeout
}

// findCuts returns the GET streams first. A stream that ended with its session is none.
func findCuts(f *facts.Facts) (cuts []cut) {
	add := func(i int32, early bool) {
		r := f.Request(i)
		if early && r.Stream.Ending != diag.Left && r.Stream.Lasted >= policy.ShortestTimer && !f.EndedWithSession(r) {
			cuts = append(cuts, cut{r, i, index.None})
		}
	}
	for i, r := range f.Each(f.Streams.Held) {
		add(i, r.Stream.Ending == diag.Broken || !r.Stream.Resumable)
	}
	for _, c := range f.Streams.SlowCalls {
		r := f.Request(c.Call)
		// A 202 or an empty JSON response was complete, and was not cut.
		severed := hung(r) || r.Outcome == diag.Dropped && facts.Opened(r) || timedOut(r) || r.Status == http.StatusBadGateway
		add(c.Call, severed && !c.SameID && (r.Stream.Ending == diag.Broken || !failsElsewhere(f, r)))
	}
	for n := range cuts {
		twin := slices.IndexFunc(cuts, cuts[n].sameTimer)
		if twin >= 0 {
			cuts[n].twin = cuts[twin].at
		}
	}
	return cuts
}

// sameTimer reports whether two streams ended after the same age or silence, which one event cannot have done to both.
func (c cut) sameTimer(other cut) bool {
	apart := c.End.Sub(other.End).Abs()
	same := func(a, b time.Duration) bool {
		return a >= policy.ShortestTimer && (a-b).Abs() <= min(policy.TimerSlack(a), apart/2)
	}
	return apart > policy.TimerJitter && (same(c.Stream.Lasted, other.Stream.Lasted) || same(c.Stream.Silence, other.Stream.Silence))
}

func observeCuts(f *facts.Facts, report func(cut, verdict.Observation)) {
	for _, c := range findCuts(f) {
		o := verdict.Observation{Actor: c.at, Clarity: verdict.Points(c.byAge(f))}
		switch {
		case c.Verb != diag.GET:
			o.Victims, o.Harmed = []int32{c.at}, true
		case c.Stream.Ending == diag.Closed || c.Stream.Resumable:
			o.Mild = true
		}
		// A call that fails once has its own symptom.
		if c.twin != index.None || c.Verb == diag.GET && !o.Mild {
			report(c, o)
		}
	}
}

// outlasted returns a stream that stayed open well past the age at which c was cut, or None.
func (c cut) outlasted(f *facts.Facts) int32 {
	for i, r := range f.Scripted() {
		if r.Stream != nil && facts.Opened(r) && r.Stream.Lasted > c.Stream.Lasted+policy.TimerSlack(c.Stream.Lasted) && r.Stream.Silence < c.Stream.Silence/2 {
			return i
		}
	}
	return index.None
}

// byAge reports whether the stream was cut although it was busy.
func (c cut) byAge(f *facts.Facts) bool {
	return c.Stream.Silence < c.Stream.Lasted/2 && c.outlasted(f) == index.None
}

// asUpperBound amends the words for a cut that may be a write deadline, which shows only when the server next writes.
// A gateway's timeout comes on time. So does one that also ends a stream which runs no tool.
func (c cut) asUpperBound(f *facts.Facts, what, detail string) (string, string) {
	if timedOut(c.Request) || listens(c.Request) || c.twin != index.None && listens(f.Request(c.twin)) {
		return what, detail
	}
	return what + ", so the timer is at most " + verdict.Seconds(c.Stream.Lasted),
		detail + " A write deadline, such as WriteTimeout in Go, shows only when the server next writes, and may have passed earlier."
}

const (
	eitherTimer = "The timer may be an idle timeout, or a deadline for the whole response. The two look the same on a silent stream."
	noteTwin    = "another stream, cut after an equally long time"
)

func tellCut(f *facts.Facts, c cut) verdict.Story {
	busy := c.outlasted(f)
	what, detail := "was cut at "+verdict.Seconds(c.Stream.Silence)+" of silence", "A stream that kept sending stayed open for longer, so the timer is an idle timeout."
	switch {
	case c.byAge(f):
		what = "was cut at an age of " + verdict.Seconds(c.Stream.Lasted)
		detail = "Its last bytes had come " + verdict.Seconds(c.Stream.Silence) + " before. A timer that ends busy streams is a deadline for the whole response."
	case busy == index.None:
		detail = eitherTimer + " To tell them apart, pass a --slow-tool that reports progress for longer than the timer."
	}
	if busy == index.None {
		what, detail = c.asUpperBound(f, what, detail)
	}
	story := verdict.AboutRequest(f.Index, c.at, what)
	story.Detail = detail
	story.Exhibits = append(story.Exhibits, verdict.ShowRequest(c.twin, noteTwin), verdict.ShowRequest(busy, "kept sending, and stayed open for longer"))
	return story
}
