package facts

import (
	"net/http"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Excuse is the innocent reason, shown by the evidence, for which a request failed.
type Excuse uint8

// The excuses.
const (
	Asked      Excuse = iota + 1 // the sender wanted a refusal, or was finding out the server's revision
	Cancelled                    // the client cancelled the call
	ClientLeft                   // the client had gone away
	Deleted                      // the session had been deleted
	Idle                         // the session had lain idle until it expired
	Retried                      // the client sent the same request again, with success
)

// Doubt is an innocent reason that the evidence hints at, and cannot show.
type Doubt uint8

// The doubts.
const (
	// NearCancellation: a cancellation of the session was recorded at about that time, on a clock that may be off.
	NearCancellation Doubt = iota + 1
	// OwnDeadline: a store call of the request found its deadline already spent.
	OwnDeadline
)

// Excuse returns why a request's failure is no fault, or zero.
func (f *Facts) Excuse(request int32) Excuse { return f.excuses[request] }

// Doubt returns why a request's failure may be no fault, or zero.
func (f *Facts) Doubt(request int32) Doubt { return f.doubts[request] }

// Suffered reports whether an actor is a request that failed with no excuse.
func (f *Facts) Suffered(actor int32) bool {
	r := f.Like(actor)
	return r != nil && Failed(r) && f.excuses[actor] == 0
}

// excuseRefusals excuses the requests that were refused after a store call.
func (f *Facts) excuseRefusals(c index.Call, excuse Excuse) {
	for i, r := range f.Each(f.Sufferers(c)) {
		if r.Outcome == diag.SessionNotFound {
			f.excuses[i] = excuse
		}
	}
}

func (f *Facts) excuseFailures() {
	for _, e := range f.StoreErrors {
		for _, i := range f.Sufferers(e.Call) {
			switch {
			case e.Call.Is(diag.Canceled) && !f.troubled[i]:
				f.excuses[i] = ClientLeft
			case e.Call.Is(diag.TimedOut) && !f.KeptWaiting(e.Call):
				f.doubts[i] = OwnDeadline
			}
		}
	}
	for _, m := range f.Misses {
		if m.Expired && m.WasIdle() {
			f.excuseRefusals(m.Read, Idle)
		}
	}
	cancellations := map[diag.ID][]*diag.Request{}
	for _, r := range f.Notable() {
		if r.Method == index.Cancellation {
			cancellations[r.Session] = append(cancellations[r.Session], r)
		}
	}
	for i, r := range f.Notable() {
		switch {
		case !Failed(r):
		case index.Has(r, index.Control), r.Method == "server/discover" && BlameOf(r) == OnRequest && !index.Has(r, index.Scripted):
			f.excuses[i] = Asked
		case r.Verb == diag.GET && r.Stream != nil: // the sender was finding out whether the server offers a stream
			f.excuses[i] = Asked
		case r.Outcome == diag.SessionNotFound && index.Has(r, index.MayBeLate):
			f.excuses[i] = Idle
		case r.Reason == diag.ClientLeft:
			f.excuses[i] = ClientLeft
		case f.troubled[i] || index.Has(r, index.Scripted):
		case r.Outcome == diag.Error && f.retried(i):
			f.excuses[i] = Retried
		case r.Reason == diag.NoResponse: // the call hung or broke, and a client cancels it because of that
		case r.Outcome == diag.Dropped || r.Outcome == diag.Error || r.Reason == diag.ToolError:
			f.matchCancellation(i, cancellations[r.Session])
		}
	}
}

// WasIdle reports whether a key had gone unused for as long as its TTL.
func (m *Miss) WasIdle() bool {
	return m.Renewal.Op != nil && m.Idle >= time.Duration(policy.TTLShare*float64(m.Renewal.TTL.Duration()))
}

// KeptWaiting reports whether the store, and not the rest of the request, used up a call's deadline.
func (f *Facts) KeptWaiting(c index.Call) bool {
	waited, r := c.End.Sub(c.Start), f.Request(c.Actor)
	return waited >= policy.SlowCall || r != nil && waited > c.Start.Sub(r.Start) && waited > policy.Rounding
}

// matchCancellation looks among a session's cancellations, which are in order, for one of request i.
func (f *Facts) matchCancellation(i int32, cancellations []*diag.Request) {
	r := f.Request(i)
	// Without a session, any client may have sent it. A 202 is given at once, and waits for none.
	if r.Session == 0 && r.Status == http.StatusAccepted {
		return
	}
	n, _ := slices.BinarySearchFunc(cancellations, r.Start, func(c *diag.Request, t diag.Time) int { return int(max(-1, min(1, c.Start-t))) })
	for _, c := range cancellations[max(0, n-policy.Near):min(len(cancellations), n+policy.Near)] {
		after, slack := f.gap(r, c), time.Duration(f.slack(r, c))
		switch {
		case after <= slack && after > -r.End.Sub(r.Start)-slack:
			f.excuses[i] = Cancelled
		case !r.Is(diag.ClientView) && after.Abs() < f.Clocks.Large():
			f.doubts[i] = NearCancellation
		}
	}
}

// retried reports whether the client soon sent a request again under the same id, with success.
func (f *Facts) retried(i int32) bool {
	r := f.Request(i)
	if r.Session == 0 || r.ID == "" || r.Status < http.StatusTooManyRequests || r.Is(diag.Transcript) {
		return false
	}
	list := f.Sessions()[r.Session]
	n, _ := slices.BinarySearchFunc(list, i, f.Compare)
	for _, next := range f.Each(list[n:min(len(list), n+policy.Near)]) {
		if next.ID == r.ID && next.Method == r.Method && next.Outcome == diag.OK && next.Start.Sub(r.End) < policy.Retry {
			return true
		}
	}
	return false
}
