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

// The patterns of this file read the streams of a real client. Nobody chose
// when they open or fall silent, so they have no controls but each other.

// timedTraffic returns the requests of real clients whose responses were timed.
func timedTraffic(f *facts.Facts) []index.Sent {
	return slices.DeleteFunc(slices.Clone(f.Traffic), func(r index.Sent) bool { return r.Stream == nil })
}

// listens reports whether a request only waits for what the server sends unasked.
func listens(r *diag.Request) bool { return r.Verb == diag.GET || r.Method == "subscriptions/listen" }

// seenCut is a cut in a real client's traffic.
type seenCut struct {
	cut
	// busy is a stream that was open for longer, because it never fell silent for as long. It may be None.
	busy int32
}

// byAge reports whether the stream was cut although it was busy.
func (c seenCut) byAge(f *facts.Facts) bool {
	twin := f.Request(c.twin)
	if twin != nil && !sameLength(c.Stream.Silence, twin.Stream.Silence) {
		return true
	}
	if twin != nil && !sameLength(c.Stream.Lasted, twin.Stream.Lasted) {
		return false
	}
	return c.Stream.Silence < c.Stream.Lasted/2 && c.busy == index.None
}

func (c seenCut) timer(f *facts.Facts) time.Duration {
	if c.byAge(f) {
		return c.Stream.Lasted
	}
	return c.Stream.Silence
}

func sameLength(a, b time.Duration) bool { return (a - b).Abs() <= policy.TimerSlack(a) }

var cutInTraffic = verdict.Pattern[seenCut]{
	Observe: observeSeenCuts,
	Rivals: []verdict.Rival[seenCut]{
		{Cause: kind.StreamCut, Claim: "A timer in the server or a gateway ends the stream."},
		{Claim: "The server stopped, or the connection broke by accident.", Weigh: func(_ *facts.Facts, c seenCut) verdict.Weight {
			switch {
			case c.twin != index.None:
				return verdict.RuledOut("Other streams ended after the same time, at different moments.")
			case timedOut(c.Request):
				return verdict.RuledOut("The gateway said that its time had run out.")
			}
			return verdict.Unlikely("Repeat the call. If a timer is the cause, it will cut the call after the same time again.")
		}},
		{Claim: "The tool hangs or fails at that point, and would not have answered.", Weigh: func(f *facts.Facts, c seenCut) verdict.Weight {
			switch {
			case listens(c.Request):
				return verdict.Irrelevant
			case c.twin != index.None && listens(f.Request(c.twin)):
				return verdict.RuledOut("A stream that runs no tool ended after the same time.")
			case c.twin != index.None && c.byAge(f):
				return verdict.RuledOut("The call was still sending when it was cut.").Assuming("The tool does not fail after the same time on each call.")
			}
			return verdict.Unlikely(settle.ServerLog)
		}},
	},
	Tell: func(f *facts.Facts, c seenCut) verdict.Story {
		what, detail := "was cut at "+verdict.Seconds(c.timer(f))+" of silence", eitherTimer
		switch {
		case c.byAge(f):
			what, detail = "was cut at an age of "+verdict.Seconds(c.timer(f)), "A timer that ends busy streams is a deadline for the whole response."
		case c.busy != index.None || !sameLength(c.Stream.Lasted, c.Stream.Silence):
			detail = "Streams stay open for longer while they are busy, so the timer is an idle timeout."
		}
		if c.byAge(f) || c.busy == index.None && sameLength(c.Stream.Lasted, c.Stream.Silence) {
			what, detail = c.asUpperBound(f, what, detail)
		}
		story := verdict.AboutRequest(f.Index, c.at, what)
		story.Detail = detail
		story.Exhibits = append(story.Exhibits, verdict.ShowRequest(c.twin, noteTwin), verdict.ShowRequest(c.busy, "open for longer"))
		return story
	},
}

// endedEarly reports whether a stream ended before its client was done with it.
func endedEarly(f *facts.Facts, r index.Sent) bool {
	switch {
	case r.Stream.Ending == diag.Left || r.Stream.Lasted < policy.ShortestTimer:
		return false
	case listens(r.Request):
		return facts.Opened(r.Request) && (r.Stream.Ending == diag.Broken || !r.Stream.Resumable) && !endedWithSession(f, r)
	case !f.Suffered(r.Actor):
		return false
	case facts.Opened(r.Request):
		return unanswered(r.Request)
	}
	// Only a tool has a reason to keep a gateway waiting.
	return r.Tool != "" && (hung(r.Request) || timedOut(r.Request) || r.Status == http.StatusBadGateway)
}

// endedWithSession reports whether a stream ended as its session was deleted, or before it was refused.
func endedWithSession(f *facts.Facts, stream index.Sent) bool {
	before, after := facts.Around(f.Clients.BySession[stream.Session], index.Sent{Request: &diag.Request{Start: stream.End}})
	return before.Request != nil && before.Verb == diag.DELETE || after.Request != nil && after.Outcome == diag.SessionNotFound
}

// findTwin returns a cut that the same timer would explain, or None. Among many
// accidents two agree by chance, so most of the cuts at other moments must.
func (c cut) findTwin(near []cut) int32 {
	twin, agreeing, apart := index.None, 0, 0
	for _, other := range near {
		if c.End.Sub(other.End).Abs() > policy.TimerJitter {
			apart++
		}
		if c.sameTimer(other) {
			agreeing++
			if twin == index.None || listens(other.Request) {
				twin = other.at
			}
		}
	}
	if float64(agreeing) < policy.MostShare*float64(apart) {
		return index.None
	}
	return twin
}

// isRound reports whether a time is one that somebody may have configured.
func isRound(d time.Duration) bool {
	return d >= policy.ShortestTimer && (d-d.Round(time.Second)).Abs() <= policy.RoundTimer
}

func observeSeenCuts(f *facts.Facts, report func(seenCut, verdict.Observation)) {
	var (
		cuts    []cut
		longest index.Sent // of the event streams
	)
	for _, r := range timedTraffic(f) {
		if endedEarly(f, r) {
			cuts = append(cuts, cut{r.Request, r.Actor, index.None})
		}
		if facts.Opened(r.Request) && (longest.Request == nil || r.Stream.Lasted > longest.Stream.Lasted) {
			longest = r
		}
	}
	for n := range cuts {
		c := seenCut{cuts[n], index.None}
		c.twin = c.findTwin(cuts[max(0, n-policy.Near):min(len(cuts), n+policy.Near)])
		if longest.Request != nil && longest.Stream.Lasted > c.Stream.Lasted && !sameLength(c.Stream.Lasted, longest.Stream.Lasted) {
			c.busy = longest.Actor
		}
		// A lone cut at an odd time has its own symptom.
		if c.twin == index.None && !timedOut(c.Request) && !isRound(c.timer(f)) {
			continue
		}
		o := verdict.Observation{Actor: c.at, Victims: []int32{c.at}, Harmed: true, Clarity: verdict.Points(c.byAge(f))}
		if listens(c.Request) {
			o.Victims, o.Harmed, o.Mild = nil, false, c.twin == index.None || c.Stream.Ending == diag.Closed || c.Stream.Resumable
		}
		report(c, o)
	}
}

// seenLump is a call of a real client whose progress arrived all at once.
type seenLump struct {
	index.Sent
	// flowing is a call whose progress came in time, and heldGet a GET without a status line. Either may be zero.
	flowing, heldGet index.Sent
}

func isWithheld(r index.Sent) bool {
	return r.Verb == diag.GET && withheld(r.Request) && r.Stream.Lasted >= policy.SlowCallTime
}

// lastOf returns the last request of a list that shows something, or zero.
func lastOf(list []index.Sent, shows func(index.Sent) bool) index.Sent {
	for _, r := range slices.Backward(list) {
		if shows(r) {
			return r
		}
	}
	return index.Sent{}
}

var lumpInTraffic = verdict.Pattern[seenLump]{
	Observe: func(f *facts.Facts, report func(seenLump, verdict.Observation)) {
		timed := timedTraffic(f)
		heldGet, flowing := lastOf(timed, isWithheld), map[bool]index.Sent{} // by compression
		for _, r := range timed {
			if facts.ShowsProgress(r.Request) && !lumped(r.Request) {
				flowing[r.Stream.Compressed] = r
			}
		}
		for _, r := range timed {
			if lumped(r.Request) {
				report(seenLump{r, flowing[r.Stream.Compressed], heldGet}, verdict.Observation{Actor: r.Actor})
			}
		}
	},
	Rivals: []verdict.Rival[seenLump]{
		{Cause: kind.StreamBuffered, Claim: "Something between the tool and the client holds the events back."},
		{Nature: verdict.Innocent, Claim: "The tool reports all of its progress as it finishes.", Weigh: func(_ *facts.Facts, l seenLump) verdict.Weight {
			const step = "Point the proxy directly at the server, with no gateway in between. " +
				"If the progress is late there too, look at the tool and the middleware."
			switch {
			case l.heldGet.Request != nil:
				return verdict.RuledOut("The headers of a GET stream were held back too.")
			case l.flowing.Request != nil:
				return verdict.Likely(step)
			}
			return verdict.Unlikely(step)
		}},
	},
	Tell: func(f *facts.Facts, l seenLump) verdict.Story {
		story := tellLump(f, l.Actor)
		if l.heldGet.Request != nil {
			story.Exhibits = append(story.Exhibits, verdict.ShowRequest(l.heldGet.Actor, "got no status line"))
		}
		return story
	},
}

// withheldInTraffic is a real client's GET that got no status line. Some clients wait for it before they send any call.
var withheldInTraffic = verdict.Pattern[index.Sent]{
	Observe: func(f *facts.Facts, report func(index.Sent, verdict.Observation)) {
		timed := timedTraffic(f)
		if slices.ContainsFunc(timed, func(r index.Sent) bool { return lumped(r.Request) }) {
			return // buffering is the cause of both
		}
		for _, r := range timed {
			if isWithheld(r) {
				served := f.Clients.Served[r.Client]
				report(r, verdict.Observation{Actor: r.Actor, Mild: len(served) > 0 && served[len(served)-1].End > r.Start})
			}
		}
	},
	Rivals: []verdict.Rival[index.Sent]{{Cause: kind.GetStreamBroken, Claim: "The server or a gateway holds the GET's headers back."}},
	Tell: func(f *facts.Facts, r index.Sent) verdict.Story {
		return verdict.AboutRequest(f.Index, r.Actor, refusal(f, r.Request))
	},
}
