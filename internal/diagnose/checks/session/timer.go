package session

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// endedInUse is sessions that were kept in use, and ended at different moments.
// Sessions that all end at one moment look like a restart, and are left to [unexplainedRefusal].
var endedInUse = verdict.Pattern[facts.Life]{
	Observe: func(f *facts.Facts, report func(facts.Life, verdict.Observation)) {
		for _, l := range f.Streams.Lives {
			if !l.Ended() || l.Displaced || f.Troubled(l.Refusal) || len(endedApart(f, l)) == 0 {
				continue
			}
			// The same timer ends the sessions of other experiments that grow as old.
			victims := f.FailedPast(l.Reached - policy.TimerSlack(l.Reached))
			report(l, verdict.Observation{Actor: l.Refusal, Victims: victims, Harmed: true})
		}
	},
	Rivals: []verdict.Rival[facts.Life]{
		{Cause: kind.SessionExpiredEarly, Claim: "A timer ends the session, and using the session does not reset the timer."},
		{Cause: kind.StoreLostKey, Claim: "A shared store evicted the session.", Weigh: unlessSameAge(settle.RedisLosses)},
		{Cause: kind.SessionLostOnRestart, Claim: "Instances restart again and again.", Weigh: unlessSameAge("Check whether an instance restarted at those times.")},
		{Cause: kind.NoSessionAffinity, Claim: "Each instance keeps its own sessions.", Weigh: func(f *facts.Facts, l facts.Life) verdict.Weight {
			if f.SessionsOf(f.Request(l.Refusal)).Relapses {
				return verdict.Open(settle.Instances(f.Request(l.Refusal)))
			}
			return verdict.RuledOut("The session worked every time until then. Afterwards it never worked, even on new connections.")
		}},
	},
	Tell: tellLife,
}

// endedApart returns the sessions that certainly ended at another moment than l.
func endedApart(f *facts.Facts, l facts.Life) []facts.Life {
	before := func(a, b facts.Life) bool { return f.Request(a.Refusal).End < f.Request(b.LastUse).Start }
	return slices.DeleteFunc(slices.Clone(f.Streams.Lives), func(other facts.Life) bool {
		return !other.Ended() || other.Displaced || !before(l, other) && !before(other, l)
	})
}

// twinOf returns a session that ended at the same age as l, at another moment.
func twinOf(f *facts.Facts, l facts.Life) (facts.Life, bool) {
	for _, other := range endedApart(f, l) {
		if max(l.Reached, other.Reached) <= min(l.Missed, other.Missed)+policy.TimerJitter {
			return other, true
		}
	}
	return facts.Life{}, false
}

func unlessSameAge(step string) func(*facts.Facts, facts.Life) verdict.Weight {
	return func(f *facts.Facts, l facts.Life) verdict.Weight {
		_, found := twinOf(f, l)
		if found {
			return verdict.RuledOut("Another session ended at the same age, at a different moment.")
		}
		return verdict.Open(step)
	}
}

func tellLife(f *facts.Facts, l facts.Life) verdict.Story {
	what := "was refused: its session ended at an age of " + verdict.Seconds((l.Reached+l.Missed)/2) + ", while it was in use"
	detail := "The session worked at an age of " + verdict.Seconds(l.Reached) + ", and was gone at " + verdict.Seconds(l.Missed) + "."
	exhibits := []verdict.Exhibit{verdict.ShowRequest(l.Birth, "the session begins"), verdict.ShowRequest(l.LastUse, "it works")}
	spared := slices.IndexFunc(f.Streams.Lives, func(other facts.Life) bool {
		return other.Listened && !other.Ended() && other.Reached > l.Missed
	})
	if !l.Listened && spared >= 0 {
		other := f.Streams.Lives[spared]
		what += ", for lack of a GET stream"
		detail += " A session that held a GET stream lived on. Clients do not have to open one."
		if other.Pings > 0 {
			detail += " The server sent pings on that stream, so the timer is a keep-alive."
		}
		exhibits = append(exhibits, verdict.ShowRequest(other.LastUse, "a session with a stream works"))
	}
	story := verdict.AboutRequest(f.Index, l.Refusal, what)
	story.Detail, story.Exhibits = detail, append(story.Exhibits, exhibits...)
	return story
}
