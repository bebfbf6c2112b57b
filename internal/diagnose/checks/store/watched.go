package store

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// The patterns in this file are about requests that failed while a probe watched the store.

type watched = *facts.WatchedFailure

const (
	becauseAlone        = "The probe had no other request open on the session."
	becauseUnreplicated = "The replica's log shows that the key had not reached it yet."
)

// observeWatched reports each watched failure for which the pattern gives an observation.
func observeWatched(observe func(watched) (verdict.Observation, bool)) func(*facts.Facts, func(watched, verdict.Observation)) {
	return func(f *facts.Facts, report func(watched, verdict.Observation)) {
		for _, w := range f.WatchedFailures {
			if o, found := observe(w); found {
				o.Actor, o.Victims, o.Harmed = w.Request, []int32{w.Request}, true
				report(w, o)
			}
		}
	}
}

// replicaBehind is a request that failed after it had read from a replica that lacked a write.
var replicaBehind = verdict.Pattern[watched]{
	Observe: observeWatched(func(w watched) (verdict.Observation, bool) {
		if !w.Alone || w.Outdated == nil {
			return verdict.Observation{}, false
		}
		o := w.Outdated
		reload := o.Missed.Actor == o.Read.Actor
		return verdict.Observation{Call: o.Missed.Op, Reload: reload, Clarity: verdict.Rank(o.Ordered, reload, showsArrival(o.Missed, o.Read))}, true
	}),
	Rivals: []verdict.Rival[watched]{
		{Cause: kind.StaleRead, Claim: claimLag},
		{Cause: kind.ConcurrentOverwrite, Claim: claimRace, Weigh: verdict.AlwaysRuledOut[watched](becauseAlone)},
		{Cause: kind.FailedWrite, Claim: claimRefused, Weigh: func(_ *facts.Facts, w watched) verdict.Weight {
			return refusedWrite(w.Outdated.Missed, false)
		}},
		{Cause: kind.StoreLostKey, Claim: "The store had dropped the key.", Weigh: func(_ *facts.Facts, w watched) verdict.Weight {
			if !w.Outdated.Read.Is(diag.Miss) {
				return verdict.Irrelevant
			}
			return verdict.RuledOut(becauseUnreplicated)
		}},
		{Claim: "The read came before the write, and the request failed for another reason.", Weigh: func(_ *facts.Facts, w watched) verdict.Weight {
			switch {
			case w.Outdated.Ordered:
				return verdict.RuledOut("The probe measured both nodes' clocks, and the read came clearly after the write.")
			case w.Outdated.IsReload:
				return verdict.RuledOut("Requests that succeed read their save back. This one made as many reads as they do, but all before the replica had the save.").
					Assuming("The server makes its calls in the same order for every request.")
			}
			return verdict.Open("Run the probe on a host nearer to Redis, where it measures the nodes' clocks more closely.")
		}},
	},
	Tell: func(_ *facts.Facts, w watched) verdict.Story {
		o := w.Outdated
		return withArrival(verdict.Story{
			Message: staleSequence(o.Missed, o.Read),
			Detail:  "The primary accepted the write. A replica served the read before it had that write, and the request failed.",
			Exhibits: []verdict.Exhibit{
				verdict.Show(o.Missed, verdict.Missed, noteAccepted), verdict.Show(o.Read, verdict.Guilty, "came before the replica had the write"),
			},
		}, o.Missed, o.Read)
	},
}

// notReplicated is a miss on a replica that the key had yet to reach, unless [replicaBehind] has it.
var notReplicated = verdict.Pattern[*facts.Miss]{
	Observe: func(f *facts.Facts, report func(*facts.Miss, verdict.Observation)) {
		for i := range f.Misses {
			m := &f.Misses[i]
			w := f.Watched(m.Read.Actor)
			if !m.Read.Is(diag.Unreplicated) || w != nil && w.Alone && w.Outdated != nil {
				continue
			}
			failed := f.Consequences(m.Read)
			report(m, verdict.Observation{
				Actor: m.Read.Actor, Victims: failed, Call: m.Last().Op, Harmed: len(failed) > 0, Mild: len(failed) == 0,
				Reload: m.Read.Actor != index.None && m.Read.Actor == m.Write.Actor,
			})
		}
	},
	Rivals: []verdict.Rival[*facts.Miss]{
		{Cause: kind.StaleRead, Claim: claimLag},
		{Cause: kind.StoreLostKey, Claim: "The store had dropped the key.", Weigh: func(*facts.Facts, *facts.Miss) verdict.Weight {
			return verdict.RuledOut(becauseUnreplicated)
		}},
		{Nature: verdict.Harmless, Claim: claimClocks, Weigh: func(f *facts.Facts, m *facts.Miss) verdict.Weight {
			return byOrder(f.Clocks.Before(m.Last(), m.Read), "The probe measured both nodes' clocks.", verdict.Open(settle.Clocks(f)))
		}},
	},
	Tell: func(f *facts.Facts, m *facts.Miss) verdict.Story {
		return noteIfUnfelt(f, m.Read, withArrival(verdict.Story{
			Message: staleSequence(m.Last(), m.Read),
			Detail:  "The primary had the key. A replica served the read before the key had reached it.",
			Exhibits: []verdict.Exhibit{
				verdict.Show(m.Last(), verdict.Missed, "shows that the key exists"), verdict.Show(m.Read, verdict.Guilty, "came before the replica had the key"),
			},
		}, m.Last(), m.Read))
	},
}

// unfelt reports whether a probe saw a read in the store's log, and no failure that it could account for.
// The log cannot show that the server used what it read, and the probe sees every outcome.
func unfelt(f *facts.Facts, read index.Call) bool {
	return read.Is(diag.Watched) && len(f.Consequences(read)) == 0
}

func noteIfUnfelt(f *facts.Facts, read index.Call, story verdict.Story) verdict.Story {
	if unfelt(f, read) {
		story.Message = "a replica still lags, but no request failed because of it: " + story.Message
		story.Detail += " The server may not have needed the value. That is so if it has a read-your-writes buffer."
	}
	return story
}

// refusalCounted is a request that failed while the store counted a refused write.
var refusalCounted = verdict.Pattern[watched]{
	Observe: observeWatched(func(w watched) (verdict.Observation, bool) {
		found := w.Alone && w.Writes.Rise > 0 && (w.Writes.Missing || !w.Seen() && w.Writes.Follows)
		return verdict.Observation{Clarity: verdict.Points(w.Writes.Missing, w.Writes.Rise == 1)}, found
	}),
	Rivals: []verdict.Rival[watched]{
		{Cause: kind.FailedWrite, Claim: claimRefused},
		{Cause: kind.ConcurrentOverwrite, Claim: claimRace, Weigh: verdict.AlwaysRuledOut[watched](becauseAlone)},
		{Cause: kind.StaleRead, Claim: claimLag, Weigh: func(f *facts.Facts, w watched) verdict.Weight {
			switch {
			case w.Writes.Missing:
				return verdict.RuledOut("The save is missing from the primary's own log.")
			case !w.Replicas:
				return verdict.RuledOut("The store has no replica.")
			case f.Watch.AllLogged && len(w.Calls) == 0:
				return verdict.RuledOut("The probe watched every node, and none of them logged a save that a replica could have missed.").
					Assuming("The probe can tell the keys of its own sessions.")
			}
			return verdict.Unlikely(settle.WatchAll)
		}},
		{Claim: "Other clients made the refused writes, and the request failed for another reason.", Weigh: func(_ *facts.Facts, w watched) verdict.Weight {
			if w.Writes.Follows {
				return verdict.RuledOut("The store refuses writes far more often during the failed requests than at other times.")
			}
			return verdict.Open(settle.ServerLog)
		}},
	},
	Tell: func(f *facts.Facts, w watched) verdict.Story {
		reason := reasonForRefusals(f)
		story := verdict.AboutRequest(f.Index, w.Request, "failed after the store refused a write"+reason.because)
		story.Detail = fmt.Sprintf("The store's count of refused writes rose by %d around that time.", w.Writes.Rise) + reason.detail
		story.Cure = reason.cure
		if w.Writes.Missing {
			story.Detail += " When all goes well, the server saves the session at this point. That save is missing from the store's log, which never shows a refused write."
		}
		for _, c := range w.Calls {
			story.Exhibits = append(story.Exhibits, verdict.Show(c, "", ""))
		}
		story.Exhibits = append(story.Exhibits, unloggedWrite(f, w))
		return story
	},
}

// keyVanished is a refused session whose key the probe then did not find.
var keyVanished = verdict.Pattern[watched]{
	Observe: observeWatched(func(w watched) (verdict.Observation, bool) {
		if w.Vanished == nil {
			return verdict.Observation{}, false
		}
		return verdict.Observation{Call: w.Vanished.Write.Op, Clarity: verdict.Points(w.Vanished.Lookup.Op != nil, w.Alone)}, true
	}),
	Rivals: []verdict.Rival[watched]{
		{Cause: kind.StoreLostKey, Claim: "The store evicted the key, was flushed, or restarted empty."},
		{Cause: kind.StaleRead, Claim: "The read went to a replica that did not have the key yet.", Weigh: verdict.AlwaysRuledOut[watched]("The primary did not have the key either.")},
		{Cause: kind.NoSessionAffinity, Claim: "Each instance keeps its own sessions.", Weigh: verdict.AlwaysRuledOut[watched]("The key is gone from the node on which it was written.")},
		{Cause: kind.SessionExpiredEarly, Claim: "The key's TTL ran out.", Weigh: verdict.AlwaysRuledOut[watched]("The store's log shows no TTL that could have run out.")},
		{Cause: kind.FailedWrite, Claim: claimRefused, Weigh: func(_ *facts.Facts, w watched) verdict.Weight {
			return refusedWrite(w.Vanished.Write, false)
		}},
		{Claim: "A command deleted the key.", Weigh: func(_ *facts.Facts, w watched) verdict.Weight {
			switch v := w.Vanished; {
			case v.Restarts > 0:
				return verdict.RuledOut("The store restarted in between.").Assuming("Nothing deleted the key just as the store restarted.")
			case !v.Logged:
				return verdict.Open(settle.WatchAll)
			case v.Evicted > 0:
				return verdict.RuledOut("The store's log shows no delete, and the store evicted keys in between.")
			case v.Lookup.Op != nil && v.Lookup.Is(diag.Miss):
				return verdict.RuledOut("The store's log shows a flush, and no delete.")
			}
			return verdict.Open(settle.OtherWriter)
		}},
		{Claim: "The session did not need that key, and it was refused for another reason.", Weigh: func(_ *facts.Facts, w watched) verdict.Weight {
			switch {
			case w.Vanished.Lookup.Op != nil:
				return verdict.RuledOut("The server looked the key up during the refused request.")
			case w.Vanished.Restarts > 0:
				return verdict.Irrelevant // the session's other keys went with it
			}
			return verdict.Unlikely(settle.ServerLog)
		}},
	},
	Tell: func(_ *facts.Facts, w watched) verdict.Story {
		v := w.Vanished
		story := verdict.Story{
			Message: "a session's key vanished from the store",
			Detail:  "The server saved the session's key, and later refused the session. The probe then asked the primary for the key. It was gone.",
			Exhibits: []verdict.Exhibit{
				verdict.Show(v.Write, verdict.Missed, noteAccepted), verdict.ShowRequest(w.Request, "was told that its session does not exist"),
				verdict.Show(v.Lookup, "", "looked for the key"), verdict.Show(v.Inspection, verdict.Guilty, "the probe looked, and the key was gone"),
			},
		}
		switch {
		case v.Restarts > 0:
			story.Message += ", which restarted"
		case v.Evicted > 0:
			story.Message += ", which was evicting keys"
			story.Detail += fmt.Sprintf(" In between, the store's count of evicted keys rose by %d.", v.Evicted)
		}
		return story
	},
}

// watchedLag weighs lag as the cause of a lost reply that no pattern above explains.
func watchedLag(f *facts.Facts, w watched) verdict.Weight {
	switch {
	case w.Outdated != nil:
		return verdict.Likely(settle.StoreCalls(f))
	case w.Untouched:
		return verdict.RuledOut("The store's log shows that the request did not read its session.")
	case w.Reloaded:
		return verdict.RuledOut("The store's log shows that the reads returned the latest write.")
	case !w.Replicas && w.Logged:
		return inStore(f, w.Request, verdict.Unlikely(settle.StoreCalls(f)))
	}
	return inStore(f, w.Request, verdict.LikelyIf(w.Replicas && (w.Logged || !f.Watch.Logged), settle.WatchAll))
}

// watchedRefusal does the same for a refused write. It returns false if the watch has nothing to say.
func watchedRefusal(w watched) (verdict.Weight, bool) {
	switch {
	case w.Writes.Follows:
		return verdict.Likely(settle.RedisErrors), true
	case w.Logged && w.Writes.Counted && w.Writes.Rise == 0:
		return verdict.RuledOut("The store that holds the session refused no write during the request."), true
	case w.Untouched:
		return verdict.RuledOut("The store's log shows that the request did not load its session.").Assuming("The server loads a session before it saves it."), true
	case w.Alone && w.Seen() && !w.Writes.Missing:
		return verdict.RuledOut("The store's log shows as many saves as a successful request makes."), true
	case w.Logged && w.Writes.Counted:
		return verdict.Unlikely(settle.ServerLog), true
	}
	return verdict.Weight{}, false
}
