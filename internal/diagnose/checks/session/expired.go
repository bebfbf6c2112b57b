package session

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// ExpiredEarly is the check for a timer that ends sessions in use.
var ExpiredEarly = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.SessionExpiredEarly, IsCause: true,
		Title: "A session ended while its client still used it",
		Meaning: "A timer ended the session, and then its client tried to use it. There are two usual reasons. " +
			"The session has a time to live (TTL) that nothing renews. " +
			"Or the server sends keep-alive pings, and ends each session that has no GET stream to receive them. " +
			"The finding is an error if the session was in use. It is a warning if the client only paused for longer than a short TTL.",
		Cure: "Renew the TTL on every request, including requests that only read. On Redis, read with GETEX. " +
			"Make the TTL longer than your clients' longest pause. If only the sessions without a GET stream end, turn off the server's pings. " +
			"In go-sdk, leave ServerOptions.KeepAlive at zero.",
		Ready: "Each SDK can end only the sessions that are idle. " +
			"Set SessionTimeout in go-sdk, WithSessionIdleTTL in mcp-go, or session_idle_timeout in Python.",
	},
	Needs:    append([]facts.Need{facts.LongSession}, sessionNeeds...),
	Patterns: []verdict.AnyPattern{ttlRanOut, endedInUse},
}

// ttlRanOut is a request that failed because a key had expired.
var ttlRanOut = verdict.Pattern[*facts.Miss]{
	Observe: func(f *facts.Facts, report func(*facts.Miss, verdict.Observation)) {
		for i := range f.Misses {
			m := &f.Misses[i]
			failed := f.Sufferers(m.Read)
			if m.Expired && m.Idle < policy.LongIdle && (!m.Refilled || slices.ContainsFunc(failed, f.Refused)) {
				report(m, verdict.Observation{Actor: m.Read.Actor, Call: m.Renewal.Op, Victims: slices.DeleteFunc(failed, func(i int32) bool { return !f.Suffered(i) })})
			}
		}
	},
	Rivals: []verdict.Rival[*facts.Miss]{
		{Cause: kind.SessionExpiredEarly, Claim: "The TTL is too short, or is never renewed."},
		{Nature: verdict.Innocent, Claim: "The client stayed away for longer than the TTL is meant to allow.", Weigh: func(_ *facts.Facts, m *facts.Miss) verdict.Weight {
			if m.WasIdle() {
				return verdict.Open("Decide whether your clients may pause for that long.")
			}
			return verdict.RuledOut("The key was used within its TTL, and that use did not renew the TTL.")
		}},
		{Nature: verdict.Innocent, Claim: "The key is meant to end at a fixed time.", Weigh: func(f *facts.Facts, m *facts.Miss) verdict.Weight {
			if slices.ContainsFunc(f.Sufferers(m.Read), f.Refused) {
				return verdict.Irrelevant
			}
			inSteadyUse := m.Hits >= policy.Several && m.Idle < m.Renewal.TTL.Duration()/2
			return verdict.OpenIf(!inSteadyUse, "Decide whether this key should outlive its first TTL.")
		}},
		{Cause: kind.StoreLostKey, Claim: "A call that was not recorded renewed the TTL, and then the store lost the key.", Weigh: func(f *facts.Facts, m *facts.Miss) verdict.Weight {
			if f.Coverage.Whole(m.Renewal.Op, m.Read.Op) {
				return verdict.RuledOut("No later call renewed the TTL, and no span is missing.")
			}
			return verdict.Unlikely(settle.AllSpans(f, m.Read.Instance))
		}},
		{Cause: kind.NoSessionAffinity, Claim: "Each instance keeps its own keys.", Weigh: func(f *facts.Facts, m *facts.Miss) verdict.Weight {
			if f.Stores.SharedByInstances(m.Path, m.Key) {
				return verdict.Irrelevant
			}
			return verdict.Unlikely(settle.SharedStore)
		}},
	},
	Tell: func(_ *facts.Facts, m *facts.Miss) verdict.Story {
		return verdict.Story{
			Message: fmt.Sprintf("a TTL of %s ran out, %s after the key was last used", m.Renewal.TTL.Duration(), m.Idle.Round(time.Millisecond)),
			Detail:  "The key expired, and a request that needed it failed.",
			Exhibits: []verdict.Exhibit{
				verdict.Show(m.Renewal, verdict.Missed, "set the TTL"), verdict.Show(m.Found, "", "found the key"), verdict.Show(m.Read, verdict.Guilty, "found nothing"),
			},
		}
	},
}
