package facts

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Refusal is a request that was told that its session does not exist.
type Refusal struct {
	Request int32
	// Prior and Next are the session's nearest accepted requests before and after, or None.
	Prior, Next int32
	// Used says that the session had worked past its handshake before.
	Used bool
	// Idle is the time since Prior, when the session was first refused.
	Idle time.Duration
	// Revived says that the session certainly worked again afterwards.
	Revived bool
	// NearDelete says that a DELETE of the session was recorded on another clock, a little later.
	NearDelete bool
	// Looked says that the request's own store calls show why it was refused.
	Looked bool
}

// Holder returns a request that shows where the refused session worked, or nil.
func (f *Facts) Holder(r *Refusal) *diag.Request {
	return cmp.Or(f.Request(r.Prior), f.Request(r.Next))
}

// Accepted reports whether the server accepted a request's session.
func Accepted(r *diag.Request) bool {
	ok := r.Status/100 == 2 || r.Status == 0 && r.Outcome == diag.OK
	return ok && r.Verb != diag.DELETE && r.Outcome != diag.SessionNotFound && !Unready(r)
}

// Unready reports whether the server asked for a session or a handshake.
func Unready(r *diag.Request) bool {
	return r.Reason == diag.SessionRequired || r.Reason == diag.NotInitialized
}

// InHandshake reports whether a request is one that a client sends only straight after it was given its id.
func InHandshake(r *diag.Request) bool { return r.Method == "notifications/initialized" }

// mayRefuse reports whether an error could be a refusal in words that no decoder knows.
func mayRefuse(r *diag.Request) bool {
	statuses := []uint16{http.StatusBadRequest, http.StatusUnauthorized, http.StatusNotFound, http.StatusGone, http.StatusUnprocessableEntity}
	return r.Outcome == diag.Error && r.Session != 0 && r.Instance != 0 && r.Reason == 0 && r.Verb <= diag.POST && slices.Contains(statuses, r.Status)
}

// Refused reports whether a request's session was refused, in known words or by what the instances do.
func (f *Facts) Refused(request int32) bool {
	return f.Outcome(request) == diag.SessionNotFound || f.sessions.unworded[request]
}

func (f *Facts) followSessions() {
	refuses := len(f.Misses) > 0 // their rivals ask which instances were serving
	for _, r := range f.Notable() {
		refuses = refuses || r.Outcome == diag.SessionNotFound || mayRefuse(r)
	}
	if !refuses {
		return
	}
	f.sessions = newSessionFacts(f)
	living := map[int32]bool{} // refused requests for which the store shows that idleness is not the reason
	for _, m := range f.Misses {
		for _, i := range f.Sufferers(m.Read) {
			living[i] = m.Renewal.Op != nil
		}
	}
	for _, e := range f.StoreErrors {
		for _, i := range f.Sufferers(e.Call) {
			living[i] = true
		}
	}
	for session, list := range f.Sessions() {
		for _, refusal := range f.walk(session, list) {
			end := f.excuses[refusal.Request]
			if end == 0 {
				end = f.ended(&refusal, living[refusal.Request])
			}
			if end != 0 {
				f.excuses[refusal.Request] = end
				continue
			}
			refusal.Looked = f.troubled[refusal.Request]
			f.Refusals = append(f.Refusals, refusal)
		}
	}
	f.Refusals = append(f.Refusals, f.refusalsOutsideSample()...)
	slices.SortFunc(f.Refusals, func(a, b Refusal) int { return f.Compare(a.Request, b.Request) })
	f.sessions.summarize(f)
}

// walk collects the refusals of one session.
func (f *Facts) walk(session diag.ID, list []int32) []Refusal {
	var refusals []Refusal
	var idle time.Duration
	lastOn := map[diag.Instance]*diag.Request{} // the last accepted request of each instance
	waiting, prior, used := 0, index.None, false
	for i, r := range f.Each(list) {
		switch {
		case f.Refused(i):
			if prior != index.None && waiting == len(refusals) {
				idle = f.gap(f.Request(prior), r)
			}
			refusals = append(refusals, Refusal{Request: i, Prior: prior, Next: index.None, Used: used, Idle: idle})
		case session != 0 && Accepted(r) && !index.Has(r, index.Control):
			for ; waiting < len(refusals); waiting++ {
				refusals[waiting].Next = i
			}
			prior, used, lastOn[r.Instance] = i, used || r.Method != "initialize", r
		}
	}
	for n := range refusals {
		r := f.Request(refusals[n].Request)
		refusals[n].Revived = refusals[n].Next != index.None && (f.surelyBefore(r, lastOn[r.Instance]) || f.surelyBefore(r, f.Request(prior)))
	}
	return refusals
}

// ended returns the innocent end that the session had come to before a refusal, or zero.
func (f *Facts) ended(refusal *Refusal, living bool) Excuse {
	r := f.Request(refusal.Request)
	end := f.Request(f.sessions.deleteOf(r.Session))
	if end != nil {
		after := f.gap(r, end)
		if after <= 0 && !refusal.Revived {
			return Deleted
		}
		refusal.NearDelete = !sameClock(r, end) && after < f.Clocks.Large()
	}
	if refusal.Next == index.None && refusal.Idle >= policy.LongIdle && !living {
		return Idle
	}
	return 0
}
