package session

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// The two patterns here tell a pool from a shared store that lags or fails, from outside.

const (
	claimPool     = "Each instance keeps its own state."
	claimReplica  = "The state is in a shared store, and some reads go to a replica that lags or has stalled."
	claimFlaky    = "The state is in a shared store, and some reads of it fail."
	claimVanished = "A shared store lost the state."
)

// subjectsOf words what a series asked for.
func subjectsOf(s facts.Series) string {
	if s.OfSessions {
		return "session"
	}
	return "handle"
}

// reportAlike reports each miss that a series accounts for.
func reportAlike[T any](s facts.Series, evidence T, report func(T, verdict.Observation)) {
	for _, i := range s.Alike {
		report(evidence, verdict.Observation{Actor: i, Victims: []int32{i}, OfHandle: !s.OfSessions})
	}
}

type crossover struct {
	facts.Crossover
	series facts.Series
}

// keptApart is two routes to the server, each of which knows something that the other does not.
var keptApart = verdict.Pattern[crossover]{
	Observe: func(f *facts.Facts, report func(crossover, verdict.Observation)) {
		for _, s := range f.SeriesOf(index.Rotating) {
			c, crosses := s.Crossover()
			if crosses && c.Chance < policy.SearchedChance {
				reportAlike(s, crossover{c, s}, report)
			}
		}
	},
	Rivals: []verdict.Rival[crossover]{
		{Cause: kind.NoSessionAffinity, Claim: claimPool},
		{Cause: kind.StaleRead, Claim: claimReplica,
			Weigh: verdict.AlwaysRuledOut[crossover]("A replica that has the newer of two writes also has the older one. Here, each route to the server had only one of the two.")},
		{Cause: kind.FailedRead, Claim: claimFlaky,
			Weigh: verdict.AlwaysRuledOut[crossover]("Each route to the server always missed the same state, and always found the rest. That is very unlikely to be chance.")},
		{Cause: kind.StoreLostKey, Claim: claimVanished, Weigh: verdict.AlwaysRuledOut[crossover]("One route to the server kept finding the state that another route missed.")},
	},
	Tell: tellCrossover,
}

// tellCrossover shows two instances, each with the subject that it knows and the one that it does not.
func tellCrossover(f *facts.Facts, c crossover) verdict.Story {
	subject := subjectsOf(c.series)
	story := verdict.Story{
		Message: fmt.Sprintf("a %s works on the connection that made it, and fails on another client's connection", subject),
		Detail:  "A load balancer or a pool of workers gives each connection to one instance.",
	}
	if index.Has(f.Request(c.Found[0]), index.OneConnection) {
		story.Message = fmt.Sprintf("a load balancer sends requests to each instance in turn, and they do not all know the %s", subject)
		story.Detail = fmt.Sprintf("The same answers came back every %d requests, so the load balancer probably has %[1]d instances behind it.", c.Routes)
	}
	story.Detail += fmt.Sprintf(" Each of the two instances here knows a %s that the other does not.", subject)
	if f.Request(c.Found[0]).Instance == 0 {
		story.Detail += " They did not name themselves, so mcpdiag has numbered them."
	}
	// A session goes by the start of its pseudonym, which its lane shows. A handle is in no lane.
	name := func(n int) string {
		session := f.Request(c.Found[n]).Session
		if c.series.OfSessions && session != 0 {
			return fmt.Sprintf("session %.8s", session)
		}
		return fmt.Sprintf("%s %d", subject, n+1)
	}
	for n, found := range c.Found {
		instance := "instance " + cmp.Or(f.Request(found).Instance.String(), strconv.Itoa(n+1))
		story.Exhibits = append(story.Exhibits,
			verdict.ShowRequest(found, instance+" knows "+name(n)), verdict.ShowRequest(c.Missed[n], instance+" does not know "+name(1-n)))
	}
	return story
}

type catchUp struct {
	facts.CatchUp
	series facts.Series
}

// catchesUp is state that is missed while it is new, and always found after a pause.
var catchesUp = verdict.Pattern[catchUp]{
	Observe: func(f *facts.Facts, report func(catchUp, verdict.Observation)) {
		for _, s := range f.SeriesOf(index.Ageing) {
			c, ends := s.CatchUp()
			if ends && stats.Excess(c.Young, c.Old) < policy.WindowChance && stats.Excess(c.Young, c.Late) < policy.WindowChance {
				reportAlike(s, catchUp{c, s}, report)
			}
		}
	},
	Rivals: []verdict.Rival[catchUp]{
		{Cause: kind.StaleRead, Claim: claimReplica},
		{Cause: kind.NoSessionAffinity, Claim: claimPool,
			Weigh: verdict.AlwaysRuledOut[catchUp]("After a pause, every request found its state, although each used a new connection.")},
		{Cause: kind.FailedRead, Claim: claimFlaky,
			Weigh: verdict.AlwaysRuledOut[catchUp]("The probe asked for older state at the same time, and always found it. That is very unlikely to be chance.")},
		{Cause: kind.StoreLostKey, Claim: claimVanished, Weigh: verdict.AlwaysRuledOut[catchUp]("All of the state that was missed turned up later.")},
		{Claim: "The server answers first, and saves the state afterwards.", Weigh: func(f *facts.Facts, c catchUp) verdict.Weight {
			if c.Relapses {
				return verdict.RuledOut("One request found the state, and a later one missed it.")
			}
			return verdict.Open(settle.StoreCalls(f))
		}},
	},
	Tell: func(_ *facts.Facts, c catchUp) verdict.Story {
		return verdict.Story{
			Message: fmt.Sprintf("%d of %d requests missed a new %s, and none of %d after a pause", c.Young.Count, c.Young.Total, subjectsOf(c.series), c.Late.Total),
			Detail:  "The server had acknowledged the state, and some time passed before every request could see it.",
			Exhibits: []verdict.Exhibit{
				verdict.ShowRequest(c.Missed, "missed while it was new"), verdict.ShowRequest(c.Found, "found after a pause"),
			},
		}
	},
}
