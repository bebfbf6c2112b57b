package analyzer

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

const (
	// A session idle for less than justUsed has not expired, and one idle for
	// more than longIdle is taken to have. In between, the evidence cannot say.
	justUsed = 30 * time.Second
	longIdle = 5 * time.Minute
)

// sessions is the refusals, with what the sessions show about the pool.
type sessions struct {
	lives    map[diag.Instance]stretch
	refusals []refusal
	// travel says that some session worked on two instances.
	travel bool
	// split says that sessions work on one instance and are refused by another, by turns.
	split bool
	// private says that one instance's store lacked a session while another's kept it.
	private bool
}

// refusal is a request that was told that its session does not exist.
type refusal struct {
	request int32
	// The session's nearest working requests before and after, by the recorded times.
	prior, next int32
	// returns counts how often the session works again after refusals, and
	// relapse says that this refusal came after it had worked past initialize.
	returns int
	relapse bool
	idle    time.Duration
	// ended says that the session may have been deleted or have expired.
	ended bool
	// inStore says that the refusal follows from what a store said.
	inStore bool
	// missed says that the store was asked for the session and did not have it.
	missed bool
}

// works reports whether the server accepted the request's session.
func works(r *diag.Request) bool {
	accepted := r.Status/100 == 2 || r.Status == 0 && r.Outcome == diag.OK
	return accepted && r.Verb != diag.DELETE && r.Outcome != diag.SessionNotFound && !unready(r)
}

// unready reports whether the server asked for a session or a handshake.
func unready(r *diag.Request) bool {
	return r.Reason == diag.SessionRequired || r.Reason == diag.NotInitialized
}

func deletes(r *diag.Request) bool {
	return r.Verb == diag.DELETE && r.Status < http.StatusMultipleChoices
}

// clockSlack is how far the clocks of two requests may differ.
func (p *pass) clockSlack(a, b *diag.Request) diag.Time {
	const outside = diag.ClientView | diag.Transcript
	if a.Is(outside) && b.Is(outside) || !a.Is(outside) && !b.Is(outside) && a.Instance == b.Instance && a.Instance != 0 {
		return 0
	}
	return p.skew
}

// precedes reports whether a certainly ended before b began.
func (p *pass) precedes(a, b *diag.Request) bool { return a.End+p.clockSlack(a, b) < b.Start }

// requestsBySession returns each session's requests, by start.
func (x *index) requestsBySession() map[diag.ID][]int32 {
	byID := map[diag.ID][]int32{}
	for i, r := range x.all() {
		if r.Session != 0 {
			byID[r.Session] = append(byID[r.Session], i)
		}
	}
	for _, list := range byID {
		slices.SortStableFunc(list, func(a, b int32) int { return cmp.Compare(x.requests[a].Start, x.requests[b].Start) })
	}
	return byID
}

func (p *pass) bySession() *sessions {
	if p.sessions != nil {
		return p.sessions
	}
	s := &sessions{lives: map[diag.Instance]stretch{}}
	p.sessions = s
	if !slices.Contains(p.outcomes, diag.SessionNotFound) {
		return s
	}
	for i, r := range p.requests {
		if r == nil {
			continue
		}
		life, seen := s.lives[r.Instance]
		if !seen {
			life = stretch{r.Start, r.Start}
		}
		s.lives[r.Instance] = stretch{min(life.from, r.Start), max(life.to, r.Start)}
		if r.Session == 0 && r.Outcome == diag.SessionNotFound {
			s.refusals = append(s.refusals, refusal{request: int32(i), prior: none, next: none})
		}
	}
	for _, list := range p.requestsBySession() {
		p.walk(s, list)
	}
	s.refusals = slices.DeleteFunc(s.refusals, func(f refusal) bool {
		return p.requests[f.request].Step.Control() || p.excused[f.request] != 0
	})
	slices.SortFunc(s.refusals, func(a, b refusal) int { return cmp.Compare(a.request, b.request) })
	p.judgePool(s)
	return s
}

// walk collects the refusals of one session.
func (p *pass) walk(s *sessions, list []int32) {
	first := len(s.refusals)
	open, prior, returns, used := first, none, 0, false
	for _, i := range list {
		switch r := p.requests[i]; {
		case r.Outcome == diag.SessionNotFound:
			f := refusal{request: i, prior: prior, next: none, relapse: used}
			if prior != none {
				f.idle = r.Start.Sub(p.requests[prior].End)
			}
			s.refusals = append(s.refusals, f)
		case works(r) && !r.Step.Control():
			if before := p.request(prior); before != nil && before.Instance != r.Instance && before.Instance != 0 && r.Instance != 0 {
				s.travel = true
			}
			returns += one(open < len(s.refusals) && r.Method != "initialize")
			for ; open < len(s.refusals); open++ {
				s.refusals[open].next = i
			}
			prior, used = i, used || r.Method != "initialize"
		}
	}
	for i := first; i < len(s.refusals); i++ {
		s.refusals[i].returns = returns
	}
}

// holder returns a request that shows where the refused session worked, or nil.
func (p *pass) holder(f *refusal) *diag.Request {
	return cmp.Or(p.request(f.prior), p.request(f.next))
}

// elsewhere reports whether the refusal came from another instance than the one that knew the session.
func (p *pass) elsewhere(f *refusal) bool {
	r, holder := p.requests[f.request], p.holder(f)
	return holder != nil && holder.Instance != 0 && r.Instance != 0 && holder.Instance != r.Instance
}

// revived reports whether the session certainly worked after the refusal.
func (p *pass) revived(f *refusal) bool {
	return f.next != none && p.precedes(p.requests[f.request], p.requests[f.next])
}

// watched reports whether nothing can have ended the session unseen before the refusal.
func (p *pass) watched(f *refusal) bool {
	r, holder := p.requests[f.request], p.holder(f)
	return !r.Is(diag.Foreign) && p.complete(min(holder.Start, r.Start), max(holder.End, r.End))
}

func (p *pass) judgePool(s *sessions) {
	alternating := map[diag.ID]bool{}
	for i := range s.refusals {
		f := &s.refusals[i]
		r, looked := p.requests[f.request], p.reads.lookups[f.request].result
		holder := p.holder(f)
		f.inStore = looked == lookupFailed || looked != 0 && holder != nil && p.oneStore(holder.Instance, r.Instance)
		if f.missed = looked == lookupMissed; !s.travel && !f.inStore && p.elsewhere(f) && f.next != none {
			// A store that lags misses a session only at its start.
			s.private = s.private || f.missed && f.relapse
			alternating[r.Session] = true
			s.split = s.split || p.revived(f) || len(alternating) > 1
		}
	}
	deleted := map[diag.ID]*diag.Request{}
	for _, r := range p.all() {
		if first := deleted[r.Session]; deletes(r) && (first == nil || r.Start < first.Start) {
			deleted[r.Session] = r
		}
	}
	for i := range s.refusals {
		f := &s.refusals[i]
		r, misplaced := p.requests[f.request], s.split && p.elsewhere(f)
		if end := deleted[r.Session]; end != nil && r.Session != 0 && !p.revived(f) {
			slack := p.clockSlack(end, r)
			if misplaced {
				slack = 0 // it would have been refused there in any case
			}
			f.ended = end.Start <= r.End+slack
		}
		if p.reads.lookups[f.request].result == lookupEnded || f.next == none && f.idle >= longIdle && !misplaced {
			f.ended = true
		}
	}
}

// mayShareStore reports whether the refusal follows a miss in a store that both
// instances may use. Lag, expiry and eviction are then open.
func (s *sessions) mayShareStore(f *refusal) bool { return f.missed && !s.private }

// exhibitsAround shows a refusal between the requests that worked.
func exhibitsAround(f *refusal) []exhibit {
	return []exhibit{showRequest(f.prior, "the session works"), showRequest(f.request, "refused"), showRequest(f.next, "it works again")}
}
