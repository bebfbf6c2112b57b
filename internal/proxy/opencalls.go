package proxy

import (
	"maps"
	"slices"
	"sync"
)

// openCalls holds the calls whose outcome is not known yet. A session with none takes no memory.
type openCalls struct {
	mu        sync.Mutex // never held while a call's is taken
	bySession map[string]map[*call]struct{}
}

func (o *openCalls) add(c *call) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bySession == nil {
		o.bySession = map[string]map[*call]struct{}{}
	}
	session := c.seen.Session
	if o.bySession[session] == nil {
		o.bySession[session] = map[*call]struct{}{}
	}
	o.bySession[session][c] = struct{}{}
}

func (o *openCalls) remove(c *call) {
	o.mu.Lock()
	defer o.mu.Unlock()
	session := c.seen.Session
	delete(o.bySession[session], c)
	if len(o.bySession[session]) == 0 {
		delete(o.bySession, session)
	}
}

func (o *openCalls) of(session string) []*call {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.bySession[session]))
}

// only returns the one call of a session that matches, or nil. Clients without
// a session share their ids, so several may match.
func (o *openCalls) only(session string, matches func(*call) bool) *call {
	calls := slices.DeleteFunc(o.of(session), func(c *call) bool { return !matches(c) })
	if len(calls) != 1 {
		return nil
	}
	return calls[0]
}

func (o *openCalls) all() []*call {
	o.mu.Lock()
	defer o.mu.Unlock()
	var all []*call
	for _, calls := range o.bySession {
		all = slices.AppendSeq(all, maps.Keys(calls))
	}
	return all
}
