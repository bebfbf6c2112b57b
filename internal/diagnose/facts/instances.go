package facts

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// sessionFacts is how sessions fare across instances. It is worked out only if some were refused.
type sessionFacts struct {
	// sharing joins two instances once a session has been accepted by both.
	sharing groups[diag.Instance]
	starts  map[diag.Instance][]diag.Time // of each instance's requests, in order
	homes   map[diag.ID]diag.Instance     // where each session was first accepted
	deletes map[diag.ID]int32             // each session's first successful DELETE
	// visited holds, for each pair of instances, when the second was first asked for what the first had issued.
	visited  map[direction]diag.Time
	unworded map[int32]bool
	// farApart holds the pairs of instances whose clocks cannot put their requests in order.
	farApart map[direction]bool
	pools    map[diag.Instance]*Sessions
	arrivals map[diag.Instance][]diag.Arrivals // of the census
}

// Sessions is what the refused sessions of one pool show together.
type Sessions struct {
	// Home and Away count refusals among the requests that reached an instance
	// which knows their session's issuer, and among those that reached another.
	Home, Away stats.Tally
	// Lost counts the sessions that were refused, and Deletes the sessions that were deleted.
	Lost, Deletes int
	// Relapses says that some session worked past its handshake, was refused, and worked again.
	Relapses bool
	// Survivors says that some session outlived the loss of a younger one, and
	// Repeats that a session which began after one loss was lost too. A restart does neither.
	Survivors, Repeats bool
}

// FollowInstance reports whether, beyond chance, sessions are refused by other instances than their issuer.
func (s Sessions) FollowInstance() bool { return stats.Excess(s.Away, s.Home) < policy.Chance }

func newSessionFacts(f *Facts) sessionFacts {
	s := sessionFacts{
		starts: map[diag.Instance][]diag.Time{}, homes: map[diag.ID]diag.Instance{}, deletes: map[diag.ID]int32{},
		visited: map[direction]diag.Time{}, unworded: map[int32]bool{}, farApart: map[direction]bool{}, pools: map[diag.Instance]*Sessions{},
	}
	for session, list := range f.Sessions() {
		if session != 0 {
			s.findFarApart(f, list)
		}
		for i, r := range f.Each(list) {
			s.starts[r.Instance] = append(s.starts[r.Instance], r.Start)
			_, deleted := s.deletes[session]
			switch home := s.homes[session]; {
			case session == 0:
			case r.Verb == diag.DELETE && r.Status < http.StatusMultipleChoices && !deleted:
				s.deletes[session] = i
			case !Accepted(r) || r.Instance == 0 || r.Verb == diag.GET || r.Is(diag.GuessedSession):
			case home == 0:
				s.homes[session] = r.Instance
			default:
				s.sharing.join(home, r.Instance)
			}
		}
	}
	s.addCensus(&f.History.Census)
	for _, starts := range s.starts {
		slices.Sort(starts)
	}
	for _, r := range f.Notable() {
		if s.away(r) {
			s.visit(direction{s.homes[r.Session], r.Instance}, r.Start)
		}
	}
	for _, m := range f.Misses {
		s.visit(direction{m.Path.From(), m.Read.Instance}, m.Read.Start)
	}
	s.findUnworded(f)
	return s
}

// findFarApart looks for a session that seems to be refused before it was issued, which only a wrong clock explains.
func (s *sessionFacts) findFarApart(f *Facts, list []int32) {
	n := slices.IndexFunc(list, func(i int32) bool { return f.Request(i).Method == "initialize" && Accepted(f.Request(i)) })
	for _, r := range f.Each(list[:max(n, 0)]) {
		issue := f.Request(list[n])
		if r.Failed() && !sameClock(r, issue) && f.gap(r, issue) > time.Duration(f.Clocks.Most) {
			d := direction{r.Instance, issue.Instance}
			s.farApart[d], s.farApart[d.reversed()] = true, true
		}
	}
}

func (s *sessionFacts) visit(d direction, at diag.Time) {
	s.visited[d] = min(cmp.Or(s.visited[d], at), at)
}

func (s *sessionFacts) deleteOf(session diag.ID) int32 {
	i, deleted := s.deletes[session]
	if !deleted {
		return index.None
	}
	return i
}

// away reports whether a request reached an instance that shares no session with its session's issuer.
func (s *sessionFacts) away(r *diag.Request) bool {
	home := s.homes[r.Session]
	return home != 0 && r.Instance != 0 && !s.sharing.same(home, r.Instance)
}

// findUnworded finds refusals by behaviour: errors that, beyond chance, keep to
// the requests that reached another instance than their session's issuer.
func (s *sessionFacts) findUnworded(f *Facts) {
	type sides struct{ home, away stats.Tally }
	pools := map[diag.Instance]*sides{}
	for _, r := range f.All() {
		switch pool := entry(pools, f.Pool(r.Instance)); {
		case s.away(r):
			pool.away.Add(mayRefuse(r))
		case r.Session != 0:
			pool.home.Add(mayRefuse(r))
		}
	}
	for _, v := range f.History.Census.Visits {
		pool := entry(pools, f.Pool(v.Like.Instance))
		if s.visitsAway(&v) {
			pool.away.Total += v.Count
		} else {
			pool.home.Total += v.Count
		}
	}
	for i, r := range f.Notable() {
		pool := pools[f.Pool(r.Instance)]
		if mayRefuse(r) && s.away(r) && stats.Excess(pool.away, pool.home) < policy.Chance {
			s.unworded[i] = true
		}
	}
}

func (s *sessionFacts) summarize(f *Facts) {
	type loss struct{ began, at diag.Time }
	losses, lost := map[diag.Instance][]loss{}, map[diag.ID]bool{}
	for _, refusal := range f.Refusals {
		r := f.Request(refusal.Request)
		pool := entry(s.pools, f.Pool(r.Instance))
		pool.Relapses = pool.Relapses || refusal.Used && refusal.Next != index.None
		if !lost[r.Session] && refusal.Prior != index.None {
			pool.Lost, lost[r.Session] = pool.Lost+1, true
			losses[f.Pool(r.Instance)] = append(losses[f.Pool(r.Instance)], loss{f.Request(f.Sessions()[r.Session][0]).Start, r.End})
		}
	}
	for name, list := range losses {
		s.pools[name].Repeats = slices.ContainsFunc(list, func(l loss) bool { return l.began > list[0].at })
		s.pools[name].Survivors = f.survivesInCensus(name, list[0].at)
	}
	s.summarizeCensus(f)
	for i, r := range f.All() {
		name := f.Pool(r.Instance)
		pool := s.pools[name]
		if pool == nil || r.Session == 0 || r.Method == "initialize" || f.excuses[i] != 0 {
			continue
		}
		if s.deleteOf(r.Session) == i {
			pool.Deletes++
		}
		if !Accepted(r) && !f.Refused(i) {
			continue
		}
		if s.away(r) {
			pool.Away.Add(f.Refused(i))
		} else if s.homes[r.Session] != 0 {
			pool.Home.Add(f.Refused(i))
		}
		if Accepted(r) && len(losses[name]) > 0 && r.Start > losses[name][0].at {
			pool.Survivors = pool.Survivors || f.Request(f.Sessions()[r.Session][0]).Start < losses[name][0].at
		}
	}
}

// SessionsOf returns what is known about the sessions of a request's pool.
func (f *Facts) SessionsOf(r *diag.Request) Sessions {
	return valueAt(f.sessions.pools, f.Pool(r.Instance))
}

// ShareSessions reports whether two instances are one, or some session was accepted by both.
func (f *Facts) ShareSessions(a, b diag.Instance) bool { return f.sessions.sharing.same(a, b) }

// Presence says whether an instance was still serving at some time.
type Presence uint8

// The presences.
const (
	Unheard Presence = iota // it is not heard from again, which may be chance
	Serving                 // it answered a later request
	Gone                    // beyond chance, the requests went elsewhere from then on
)

// PresenceOf tells whether an instance was still serving when another instance was asked, at the given time.
func (f *Facts) PresenceOf(instance, other diag.Instance, at diag.Time) Presence {
	own, others := f.sessions.serviceOf(instance), f.sessions.serviceOf(other)
	if own.count == 0 {
		return Unheard
	}
	last := own.last - f.Clocks.Ahead[instance] + f.Clocks.Ahead[other]
	before := others.before(last)
	after := others.count - before
	silent := stats.Excess(stats.Tally{Count: after, Total: after}, stats.Tally{Count: before, Total: before + own.count}) < policy.Chance ||
		after >= policy.Several && others.last.Sub(last) > policy.JustUsed
	// If each got requests for what the other had issued, they ran side by side, whatever their clocks say.
	firstVisit := cmp.Or(f.sessions.visited[direction{instance, other}], at)
	_, mutual := f.sessions.visited[direction{other, instance}]
	sideBySide := mutual || others.count > 0 && last > others.first+f.Clocks.Most
	farApart := f.sessions.farApart[direction{instance, other}]
	switch {
	case farApart && mutual:
		return Serving
	case farApart:
	case sideBySide && (last > at || !silent):
		return Serving
	case f.Coverage.Pending(other, at): // its later requests may be on their way
	case silent && last <= at && (!mutual && last <= firstVisit || at > last+f.Clocks.Most):
		return Gone
	}
	return Unheard
}

// AllUnseen returns the chance that n requests of a pool are all missing from its recording.
func (f *Facts) AllUnseen(instance diag.Instance, n int) float64 {
	if f.Coverage.Pending(instance, math.MaxInt64) {
		return 1
	}
	pool := f.Coverage.of(instance)
	missing := float64(pool.absent + pool.streams)
	return math.Pow(missing/max(missing+float64(pool.present), 1), float64(n))
}
