package proxy

import "time"

// SetSilence sets the wait after which an unanswered call has hung.
func (p *Proxy) SetSilence(d time.Duration) { p.observer.patience.silent = d }

// SetMoment sets how long urgent requests wait for a running one.
func (p *Proxy) SetMoment(d time.Duration) { p.observer.turns.moment = d }

// SetHold sets how long ordinary requests wait for a running one.
func (p *Proxy) SetHold(d time.Duration) { p.observer.turns.hold = d }

// Waiting counts the requests that wait for their turn.
func (p *Proxy) Waiting() (n int) {
	ts := p.observer.turns
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, l := range ts.lanes {
		n += len(l.waiting)
	}
	return n
}

// Sessions counts the entries that the proxy holds for sessions.
func (p *Proxy) Sessions() int {
	o := p.observer
	o.turns.mu.Lock()
	defer o.turns.mu.Unlock()
	o.open.mu.Lock()
	defer o.open.mu.Unlock()
	return len(o.turns.lanes) + len(o.open.bySession)
}
