// Package session holds the checks on how sessions begin, move between instances and end.
package session

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// refused is a refusal with what its rivals ask about.
type refused struct {
	*facts.Refusal
	request *diag.Request
	holder  *diag.Request // shows where the session worked; may be nil
	pool    facts.Sessions
	// evicted says that a watched store evicted keys while the session lived, and that no refused session came back.
	evicted bool
}

func newRefused(f *facts.Facts, r *facts.Refusal) refused {
	request := f.Request(r.Request)
	pool, w := f.SessionsOf(request), f.Watched(r.Request)
	return refused{r, request, f.Holder(r), pool, w != nil && w.Evicting && r.Next == index.None && !pool.Relapses}
}

// instancesKnown reports whether both the refusing instance and the holder are known.
func (r refused) instancesKnown() bool {
	return r.holder != nil && r.holder.Instance != 0 && r.request.Instance != 0
}

// stranger reports whether the refusal came from an instance that shares no session with the holder.
func (r refused) stranger(f *facts.Facts) bool {
	return r.instancesKnown() && !f.ShareSessions(r.holder.Instance, r.request.Instance)
}

// followsInstance reports whether the refusal is one of those that strangers make, beyond chance.
func (r refused) followsInstance(f *facts.Facts) bool {
	return r.stranger(f) && r.pool.FollowInstance()
}

func (r refused) holderIs(f *facts.Facts) facts.Presence {
	return f.PresenceOf(r.holder.Instance, r.request.Instance, r.request.Start)
}

const (
	becauseInstance = "Sessions work on the instance that issued them, and certain other instances always refuse them. That is very unlikely to be chance."
	becauseRevived  = "The session worked again afterwards."
)

// unexplainedRefusal is a session that was issued and then refused, with nothing in the store's calls to say why.
var unexplainedRefusal = verdict.Pattern[refused]{
	Tier: verdict.Indirect,
	Observe: func(f *facts.Facts, report func(refused, verdict.Observation)) {
		for i := range f.Refusals {
			r := newRefused(f, &f.Refusals[i])
			if r.holder != nil && !r.Looked && (r.Next != index.None || !r.request.Is(diag.GuessedSession)) {
				report(r, verdict.Observation{Actor: r.Request, Victims: []int32{r.Request}, Clarity: r.clarity()})
			}
		}
	},
	Rivals: append([]verdict.Rival[refused]{
		{Cause: kind.NoSessionAffinity, Claim: "Each instance keeps its own sessions.", Weigh: afterEviction(noAffinity)},
		{Cause: kind.StaleRead, Claim: "The sessions are in a shared store, and some reads go to a replica that lags.", Weigh: afterEviction(laggingStore)},
		{Cause: kind.SessionLostOnRestart, Claim: "The instance that held the session is gone.", Weigh: afterEviction(restart)},
		{Cause: kind.StoreLostKey, Claim: "A shared store evicted the session or was flushed.", Weigh: unlessKept(func(r refused) verdict.Weight {
			return verdict.LikelyIf(r.evicted || !r.instancesKnown() && r.Used && r.pool.Survivors && !r.pool.Relapses && r.Idle < policy.Pause, settle.RedisLosses)
		})},
		{Cause: kind.SessionExpiredEarly, Claim: "A timer ended the session.", Weigh: unlessKept(func(r refused) verdict.Weight {
			return verdict.LikelyIf(r.Idle >= policy.Pause && r.pool.Repeats || r.Used && r.instancesKnown() && r.holder.Instance == r.request.Instance, settle.Timer)
		})},
		{Cause: kind.FailedWrite, Claim: "A shared store refused to save the session.", Weigh: func(f *facts.Facts, r refused) verdict.Weight {
			return settle.UnlessNoneRefused(f, unlessKept(neverSaved)(f, r))
		}},
		{Claim: "The refused request carried another session's id.", Weigh: func(_ *facts.Facts, r refused) verdict.Weight {
			if r.request.Is(diag.GuessedSession) {
				return verdict.Unlikely("Use curl -v, which also shows the id that each request carried.")
			}
			return verdict.Irrelevant
		}},
	}, innocentEnds...),
	Tell: func(f *facts.Facts, r refused) verdict.Story {
		story := verdict.Story{Message: "a session stopped working, and nobody had ended it", Exhibits: r.exhibits()}
		switch {
		case r.stranger(f) && r.holderIs(f) == facts.Gone:
			story.Message = fmt.Sprintf("instance %s held the session and is gone; instance %s refuses it", r.holder.Instance, r.request.Instance)
		case r.stranger(f):
			story.Message = fmt.Sprintf("a session known to instance %s was refused by instance %s", r.holder.Instance, r.request.Instance)
		case r.Next != index.None:
			story.Message = "a session was refused and then worked again"
		}
		story.Detail = "The server had issued the session, and no store call explains why it was refused."
		return story
	},
}

func (r refused) clarity() int {
	return verdict.Points(r.Prior != index.None, r.Used) + 2*verdict.Points(r.Next != index.None)
}

func (r refused) exhibits() []verdict.Exhibit {
	return []verdict.Exhibit{
		verdict.ShowRequest(r.Prior, "the session works"), verdict.ShowRequest(r.Request, "refused"), verdict.ShowRequest(r.Next, "it works again"),
	}
}

// afterEviction keeps a rival from ranking ahead of an eviction that the store's counts point to.
func afterEviction(weigh func(*facts.Facts, refused) verdict.Weight) func(*facts.Facts, refused) verdict.Weight {
	return func(f *facts.Facts, r refused) verdict.Weight {
		w := weigh(f, r)
		if r.evicted && w.IsOpen() {
			return verdict.Unlikely(w.Settle)
		}
		return w
	}
}

func neverSaved(r refused) verdict.Weight {
	if r.Used {
		return verdict.RuledOut("The session had worked after its handshake, so it had been saved.")
	}
	return verdict.Unlikely(settle.RedisErrors)
}

func noAffinity(f *facts.Facts, r refused) verdict.Weight {
	switch {
	case !r.instancesKnown():
		// Refusals by turns point to a load balancer. Refusals only at a session's start point to lag.
		byTurns := r.pool.Relapses && f.FailuresOf(r.request).Dropped == 0
		return verdict.LikelyIf(byTurns || r.Next == index.None && r.pool.Repeats && !r.pool.Survivors && r.Idle < policy.Pause, settle.Instances(r.request))
	case r.holder.Instance == r.request.Instance:
		return verdict.RuledOut("The instance that refused the session had accepted it.")
	case !r.stranger(f):
		return verdict.RuledOut("Other sessions work on both instances.")
	case r.holderIs(f) == facts.Gone && !r.Revived:
		return verdict.RuledOut("The instance that held the session had stopped serving.")
	}
	return verdict.LikelyIf(r.holderIs(f) == facts.Serving || r.Revived, settle.Instances(r.request))
}

func laggingStore(f *facts.Facts, r refused) verdict.Weight {
	step := settle.StoreCalls(f)
	switch {
	case r.followsInstance(f):
		return verdict.RuledOut(becauseInstance)
	case r.Next != index.None || r.pool.Relapses:
		// A store that loses replies as well as sessions explains both.
		return verdict.LikelyIf(!r.stranger(f) && (!r.pool.Relapses || r.instancesKnown() || f.FailuresOf(r.request).Dropped > 0), step)
	}
	return verdict.OpenIf(!r.Used, step)
}

func restart(f *facts.Facts, r refused) verdict.Weight {
	const step = "Check whether an instance stopped or restarted at that time."
	switch {
	case r.Revived:
		return verdict.RuledOut(becauseRevived)
	case !r.instancesKnown() && (r.pool.Survivors || r.pool.Repeats):
		return verdict.Unlikely(step)
	case !r.instancesKnown():
		return verdict.LikelyIf(r.Used, step)
	case !r.stranger(f):
		return verdict.RuledOut("The instance that refused the session had accepted it before, or had accepted other sessions from the same instance.")
	case r.holderIs(f) == facts.Serving:
		return verdict.RuledOut("The instance that held the session was still serving.").Assuming(settle.AssumesCloseClocks)
	}
	return verdict.LikelyIf(r.holderIs(f) == facts.Gone || r.Idle >= policy.Pause, step)
}

// unlessKept rules out a rival by which the session was gone everywhere, if the evidence shows that it was not.
func unlessKept(weigh func(refused) verdict.Weight) func(*facts.Facts, refused) verdict.Weight {
	return func(f *facts.Facts, r refused) verdict.Weight {
		switch {
		case r.Revived:
			return verdict.RuledOut(becauseRevived)
		case r.followsInstance(f) && r.holderIs(f) == facts.Gone:
			return verdict.RuledOut(becauseInstance).Assuming("Nothing else ended the sessions just when their instance stopped.")
		case r.followsInstance(f):
			return verdict.RuledOut(becauseInstance)
		}
		return weigh(r)
	}
}

// innocentEnds are the ways in which a refusal may be right.
var innocentEnds = []verdict.Rival[refused]{
	{Nature: verdict.Innocent, Claim: "The server never issued that id, or the session ended before the recording began.",
		Weigh: func(_ *facts.Facts, r refused) verdict.Weight {
			switch {
			case r.holder != nil:
				return verdict.RuledOut("The server accepted the session in this recording.")
			case facts.InHandshake(r.request):
				return verdict.RuledOut("A client sends this request only straight after it is given its id.")
			}
			return verdict.Open("Record every instance, and start recording before the clients send initialize.")
		}},
	{Nature: verdict.Innocent, Claim: "The client had deleted the session.", Weigh: unseenDelete},
	{Nature: verdict.Innocent, Claim: "The session was idle for so long that it expired.", Weigh: func(f *facts.Facts, r refused) verdict.Weight {
		switch {
		case r.Revived:
			return verdict.RuledOut(becauseRevived)
		case r.Idle < policy.JustUsed:
			return verdict.Irrelevant
		case r.followsInstance(f) && r.holderIs(f) == facts.Serving:
			return verdict.RuledOut(becauseInstance)
		}
		return verdict.Open(settle.Timer)
	}},
}

func unseenDelete(f *facts.Facts, r refused) verdict.Weight {
	switch {
	case index.Has(r.request, index.Scripted):
		return verdict.RuledOut("The probe had not deleted the session.")
	case facts.InHandshake(r.request):
		return verdict.RuledOut("The client was still in its handshake.")
	case r.holder == nil:
		return verdict.Irrelevant
	case r.followsInstance(f) && r.holderIs(f) != facts.Gone:
		return verdict.RuledOut(becauseInstance)
	case r.NearDelete:
		return verdict.Open(settle.Clocks(f))
	case r.Revived:
		return verdict.RuledOut(becauseRevived)
	case f.Coverage.WholeBetween(r.holder, r.request):
		return verdict.RuledOut("No DELETE was recorded, and no span is missing.").Assuming("Every instance exports its spans.")
	case f.AwaitsSpans(r.Request):
		return verdict.Open(settle.AllSpans(f, r.request.Instance))
	case r.pool.Deletes == 0 && !r.request.Is(diag.Foreign|diag.FailuresOnly) && f.AllUnseen(r.request.Instance, r.pool.Lost) < policy.Chance:
		return verdict.RuledOut("Many sessions were refused. If clients had deleted them, some of the DELETE requests would have been recorded.")
	}
	return verdict.OpenIf(r.pool.Lost < policy.Many || r.pool.Deletes > 0 || f.Coverage.Sampled(r.request.Instance), settle.AllSpans(f, r.request.Instance))
}
