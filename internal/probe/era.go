package probe

import (
	"time"

	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// era is one way to talk to the server: with a handshake, or without. A server
// may serve both, and fail in only one.
type era struct {
	*runner
	revision string
	hasTools bool
	// large and small are the requests with a large and a small reply.
	large, small mcpclient.Message
	schemas      map[string]mcpclient.Schema // by tool
	sharedID     string                      // the id that every client gets, if so
	spare        []*session                  // open and free for an experiment; guarded by mu
}

func (e *era) hasHandshake() bool { return e.revision != wire.Sessionless }

// find returns the era's records that a test picks.
func (e *era) find(test func(*Record) bool) []Record {
	e.mu.Lock()
	defer e.mu.Unlock()
	var found []Record
	for i := range e.records {
		if e.records[i].era == e && test(&e.records[i]) {
			found = append(found, e.records[i])
		}
	}
	return found
}

// saw reports whether a test picks any of the era's records.
func (e *era) saw(test func(*Record) bool) bool { return len(e.find(test)) > 0 }

// latency returns the mean time of the requests so far.
func (r *runner) latency() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	var sum time.Duration
	for i := range r.records {
		sum += r.records[i].End.Sub(r.records[i].Start)
	}
	return sum / time.Duration(max(len(r.records), 1))
}
