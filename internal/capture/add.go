package capture

import "github.com/mcpdiag/mcpdiag/diag"

// Receipt says what became of a call given to [Recorder.Add].
type Receipt uint8

// The receipts.
const (
	Unrecorded Receipt = iota // there is no request, or it has ended
	Recorded                  // the call belongs to the request, and needs a span
	Carried                   // the request's span carries the call
	Muted                     // the call gets no span: it is mcpdiag's own, filtered, or outside the sample
)

// Add records a finished call on key. It fills in the key's ID, the store, the
// instance, the sequence number and the flags that follow from earlier calls.
// Session is the id of the key's session, or empty if the caller does not know it.
func (r *Recorder) Add(key *Key, session string, e *diag.Entry) Receipt {
	if r == muted || r.Filtered() && !e.Mutates() && e.TTL == 0 {
		return Muted
	}
	source, store := r.Source(), key.store
	e.Key, e.Store, e.Instance = key.ID, store.number, source.Instance()
	store.witness(e)
	n := note{key: key.Name, session: session, store: store, public: store.public != nil && store.public(key.Name)}
	sample := r.SampleFor(key)
	keep := sample == 0 || sample.Holds(key.Name)
	open := r.lock()
	if open {
		defer r.mu.Unlock()
	}
	switch inRequest := open && !r.sealed; {
	case !inRequest && !keep:
		return Muted
	case !inRequest:
		e.Seq = source.Next()
		return Unrecorded
	case !keep:
		r.kept.LeftOut++
		r.append(e, &n)
		return Muted
	case r.hasHandler:
		r.Number() // a request's number comes before those of its calls
	}
	r.kept.Calls++
	e.Seq = source.Next()
	r.append(e, &n)
	if !r.compact || len(r.carried) == maxCarried {
		return Recorded
	}
	if r.carried == nil {
		r.carried, r.carriedNotes = r.carriedRoom[:0], r.carriedNoteRoom[:0]
	}
	r.carried, r.carriedNotes = append(r.carried, *e), append(r.carriedNotes, n)
	return Carried
}

// append adds a call to the line, and gives it the flags that follow from earlier calls.
func (r *Recorder) append(e *diag.Entry, n *note) {
	store := e.Store
	if r.mixed || len(r.notes) > 0 && r.notes[0].store.identity != n.store.identity {
		r.mixed = true
		r.joinStores(e, n.store.identity)
	}
	e.Flags |= r.compare(e)
	if r.session.learn(e, n) {
		r.classifyAll()
	}
	last := len(r.notes) - 1
	if last >= 0 && r.notes[last].owned && r.notes[last].sameKey(n) {
		n.owned, n.shown = true, true
	} else {
		r.classify(n)
	}
	r.line, r.notes = append(r.line, *e), append(r.notes, *n)
	r.calls.Add(1)
	e.Store = store // only the line joins stores
	if e.Suspicious() {
		r.suspicious.Store(true)
		r.line.Evidence(len(r.line)-1, r.pin)
	}
	if len(r.line) > maxEntries {
		r.evict(n.shown)
	}
}
