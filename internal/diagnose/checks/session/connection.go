package session

import (
	"fmt"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// The two patterns here find a pool whose instances refuse a strange session with an error of any wording.

// erred is one error of a contrast.
type erred struct {
	*facts.ErrorContrast
	request int32
}

// failsAwayFromHome is sessions that work on the connection of their handshake, and fail on new ones.
var failsAwayFromHome = verdict.Pattern[erred]{
	Observe: func(f *facts.Facts, report func(erred, verdict.Observation)) {
		for _, c := range f.ErrorContrasts() {
			if c.Home.Count > 0 || c.Recovered == index.None || stats.Excess(c.Away, c.Home) >= policy.Chance {
				continue
			}
			for i, r := range f.Each(c.Errors) {
				report(erred{&c, i}, verdict.Observation{Actor: i, Victims: []int32{i}, Clarity: verdict.Points(index.Has(r, index.NewConnection))})
			}
		}
	},
	Rivals: []verdict.Rival[erred]{
		{Cause: kind.NoSessionAffinity, Claim: claimPool},
		{Claim: "One instance is broken, or reads from a replica that has stalled.", Weigh: func(f *facts.Facts, e erred) verdict.Weight {
			if stats.Excess(e.Away, stats.Tally{Total: e.HomeSessions}) < policy.Chance {
				return verdict.RuledOut("A broken instance would also fail some sessions on their first connection. None failed there, which is very unlikely to be chance.")
			}
			return verdict.Open(settle.Instances(f.Request(e.request)))
		}},
		{Claim: "The server fails every request that closes its connection.", Weigh: func(_ *facts.Facts, e erred) verdict.Weight {
			if e.Away.Count < e.Away.Total || e.Together.Count > 0 {
				return verdict.RuledOut("The errors depend on which connection a request uses. They do not depend on whether the request closes it.")
			}
			return verdict.Open(settle.ServerLog)
		}},
	},
	Tell: func(f *facts.Facts, e erred) verdict.Story {
		return verdict.Story{
			Message: fmt.Sprintf("%d of %d requests failed on a new connection (%s), and none of %d failed on the connection that began their session",
				e.Away.Count, e.Away.Total, verdict.Answer(f.Request(e.request)), e.Home.Total),
			Detail:   "A connection always reaches the same instance. A new connection may reach a different one.",
			Exhibits: []verdict.Exhibit{verdict.ShowRequest(e.request, "failed on a new connection"), verdict.ShowRequest(e.Recovered, "works")},
		}
	},
}

// failsLikeUnknown is live sessions that now and then get the very error that an unknown session gets.
var failsLikeUnknown = verdict.Pattern[erred]{
	Observe: func(f *facts.Facts, report func(erred, verdict.Observation)) {
		for _, c := range f.ErrorContrasts() {
			unknown := f.Request(c.Unknown)
			if unknown == nil || unknown.Outcome != diag.Error || c.Home.Count == 0 || c.Handshakes.Count > 0 || c.Recovered == index.None {
				continue
			}
			alike := slices.DeleteFunc(slices.Clone(c.Errors), func(i int32) bool {
				r := f.Request(i)
				return r.Status != unknown.Status || r.Code != unknown.Code || r.Content != unknown.Content
			})
			// A notification runs no handler that could fail, and still needs its session.
			if len(alike) < policy.Many || !slices.ContainsFunc(alike, func(i int32) bool { return facts.InHandshake(f.Request(i)) }) {
				continue
			}
			for _, i := range alike {
				report(erred{&c, i}, verdict.Observation{Actor: i, Victims: []int32{i}, Clarity: verdict.Points(f.Request(i).ID != "")})
			}
		}
	},
	Rivals: []verdict.Rival[erred]{
		{Cause: kind.NoSessionAffinity, Claim: claimPool, Weigh: func(f *facts.Facts, e erred) verdict.Weight {
			return verdict.Open(settle.Instances(f.Request(e.request)))
		}},
		{Cause: kind.StaleRead, Claim: claimReplica},
		{Cause: kind.FailedRead, Claim: claimFlaky},
		{Claim: "The server fails now and then for another reason, with the same error."},
	},
	Tell: func(f *facts.Facts, e erred) verdict.Story {
		story := verdict.AboutRequest(f.Index, e.request, "now and then gets the error that an unknown session gets")
		story.Exhibits = append(story.Exhibits, verdict.ShowRequest(e.Recovered, "works"), verdict.ShowRequest(e.Unknown, "has an unknown id"))
		return story
	},
}
