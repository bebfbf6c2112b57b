package store

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// lostReply is a request that lost its response, with nothing in the store's
// calls to say why. It infers the cause from which requests do so.
var lostReply = verdict.Pattern[int32]{
	Tier: verdict.Indirect,
	Observe: func(f *facts.Facts, report func(int32, verdict.Observation)) {
		for i, r := range f.Notable() {
			hasState := r.Session != 0 || r.Method == "initialize" && r.Outcome == diag.Dropped
			// Outside a sample, nothing shows which other requests of the session were open.
			if r.Lost() && !r.Is(diag.OutsideSample) && f.Suffered(i) && !f.Troubled(i) && hasState && f.ContrastOf(r).Answered && !f.SkippedStore(i) {
				report(i, verdict.Observation{
					Actor: i, Victims: []int32{i}, Reload: true,
					Clarity: verdict.Points(f.RanAlone(i), r.Session != 0, showsOverwrite(f, i)),
				})
			}
		}
	},
	Rivals: []verdict.Rival[int32]{
		{Cause: kind.StaleRead, Claim: "The server saved the reply in the session, and read it back from a replica that lags.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
			if w := f.Watched(i); w != nil {
				return watchedLag(f, w)
			}
			if f.HasAllCalls(i) {
				return verdict.RuledOut("The request's reads returned what it had written.")
			}
			return inStore(f, i, verdict.Open(settle.StoreCalls(f)))
		}},
		{Cause: kind.FailedWrite, Claim: "The store refused to save the reply.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
			_, unseen := f.Lacks(facts.StoreResults)
			if w := f.Watched(i); w != nil {
				if weight, decided := watchedRefusal(w); decided {
					return weight
				}
			} else if f.HasAllCalls(i) && !unseen {
				return verdict.RuledOut("None of the request's writes failed.")
			}
			// A full store refuses every large reply, and a replica is only sometimes late.
			method := f.ContrastOf(f.Request(i)).Methods[f.Request(i).Method]
			always := method != nil && method.Count == method.Total && method.Count >= policy.Many
			return settle.UnlessNoneRefused(f, inStore(f, i, verdict.LikelyIf(always, settle.RedisErrors)))
		}},
		{Cause: kind.ConcurrentOverwrite, Claim: "Another request of the session took or overwrote the reply.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
			keepsToOverlaps := f.Overlapped(i) && f.ContrastOf(f.Request(i)).MoreTogether()
			if !f.Overlapped(i) && f.HasAllCalls(i) || !queuesReplies(f, i) && !keepsToOverlaps {
				return verdict.Irrelevant
			}
			return raceFromOutside(f, i)
		}},
		{Claim: "The server lost the reply in another way.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
			if onlyInRaces(f, i) && f.ContrastOf(f.Request(i)).Crossed {
				return verdict.RuledOut("Replies turn up in other requests of their session.")
			}
			if showsOverwrite(f, i) && onlyInRaces(f, i) {
				return verdict.RuledOut("The store's log shows a save that was replaced before anyone read it. That never happens to a request that runs alone.")
			}
			return verdict.Unlikely(settle.ServerLog)
		}},
		{Nature: verdict.Innocent, Claim: settle.ClaimCancelled, Weigh: settle.UnseenCancellation},
	},
	Tell: tellLostReply,
}

const becauseOnlyTogether = "The same requests never fail when they are sent one at a time. Chance cannot explain that."

// showsOverwrite reports whether the store's log has a save that was overwritten during a request.
func showsOverwrite(f *facts.Facts, i int32) bool {
	w := f.Watched(i)
	return w != nil && w.Overwritten != nil
}

// onlyInRaces reports whether a request overlapped another, in a pool where only such requests lose responses.
func onlyInRaces(f *facts.Facts, i int32) bool {
	return f.Overlapped(i) && f.ContrastOf(f.Request(i)).OnlyTogether()
}

// queuesReplies reports whether a loss looks like that of a server which queues
// replies in the session. A stream that merely ends does not.
func queuesReplies(f *facts.Facts, i int32) bool {
	r := f.Request(i)
	return r.Content != diag.EventStream || r.Outcome == diag.Misrouted
}

// inStore weighs a fault of the store that would strike lone requests too.
func inStore(f *facts.Facts, i int32, otherwise verdict.Weight) verdict.Weight {
	switch {
	case onlyInRaces(f, i):
		return verdict.RuledOut(becauseOnlyTogether)
	case !queuesReplies(f, i) || f.Header(i) != nil:
		return verdict.Irrelevant
	}
	return otherwise
}

// raceFromOutside weighs a race by whether a request ran alone, and by how those that did fare.
func raceFromOutside(f *facts.Facts, i int32) verdict.Weight {
	r := f.Request(i)
	contrast, step := f.ContrastOf(r), settle.StoreCalls(f)
	switch {
	case f.RanAlone(i) && index.Has(r, index.Scripted):
		return verdict.RuledOut(becauseAlone)
	case f.RanAlone(i):
		return verdict.RuledOut("No other request of the session was open.").Assuming("All of the session's requests were recorded.")
	case f.Overlapped(i):
		return verdict.LikelyIf(contrast.Alone.Count == 0 || contrast.Crossed && contrast.MoreTogether(), step)
	}
	return verdict.Open(step)
}

func tellLostReply(f *facts.Facts, i int32) verdict.Story {
	c := f.ContrastOf(f.Request(i))
	story := verdict.Story{
		Message: fmt.Sprintf("%d of %d overlapping requests lost their response, against %d of %d that ran alone",
			c.Together.Count, c.Together.Total, c.Alone.Count, c.Alone.Total),
		Detail:   "The evidence shows which requests lose their response. It does not show what happened inside the server.",
		Exhibits: overlapping(f, i),
	}
	if showsOverwrite(f, i) {
		w := f.Watched(i)
		story.Detail = "While these requests ran, the store's log shows one save of the session replacing another that nobody had read."
		story.Exhibits = append(story.Exhibits,
			verdict.Show(w.Overwritten.Save, verdict.Missed, "was never read"), verdict.Show(w.Overwritten.By, verdict.Guilty, "overwrote that save"))
	}
	if f.Overlapped(i) {
		return story
	}
	story.Exhibits = []verdict.Exhibit{verdict.ShowRequest(i, "ran alone, and "+overlapNote(f.Request(i)))}
	story.Message = fmt.Sprintf("%d of %d requests lost their response while alone on their session", c.Alone.Count, c.Alone.Total)
	methods := slices.Sorted(maps.Keys(c.Methods))
	slices.SortStableFunc(methods, func(a, b string) int { return c.Methods[b].Count - c.Methods[a].Count })
	if len(methods) > 1 && c.Methods[methods[0]].Count > 0 {
		worst, best := methods[0], methods[len(methods)-1]
		story.Message = fmt.Sprintf("with one request at a time, %s lost %d of %d responses, and %s lost %d of %d",
			worst, c.Methods[worst].Count, c.Methods[worst].Total, best, c.Methods[best].Count, c.Methods[best].Total)
		story.Exhibits = append(story.Exhibits, answeredAlone(f, f.Request(i).Session, best))
	}
	return story
}
