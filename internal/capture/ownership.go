package capture

import "github.com/mcpdiag/mcpdiag/diag"

// SetSession names the session id that the request carried.
func (r *Recorder) SetSession(id string) {
	standing := standingOf(id)
	if r.lock() {
		defer r.mu.Unlock()
		r.setSession(session{id: id, standing: standing, layouts: r.session.layouts})
	}
}

// IssueSession names the session id that the server issued in this request, on that path.
func (r *Recorder) IssueSession(id, path string) {
	knownIDs.Put(hashID(id), uint32(issued))
	if strongID(id) {
		realIDs.Put(hashID(id), 0)
		strays.teach(id)
	}
	if !r.lock() {
		return
	}
	defer r.mu.Unlock()
	layouts := r.session.layouts
	if layouts == nil {
		layouts = new(Layouts)
	}
	layouts.learnID(id, path)
	r.setSession(session{id: id, standing: issued, fresh: true, layouts: layouts})
}

func (r *Recorder) setSession(s session) {
	r.session = s
	for i := range r.line {
		r.session.learn(&r.line[i], &r.notes[i])
	}
	r.classifyAll()
}

// LeaveRoute says that the request is not known to be for the MCP endpoint. Its
// session id then makes no key its own.
func (r *Recorder) LeaveRoute() {
	if r.lock() {
		defer r.mu.Unlock()
		r.session.offRoute = true
		r.classifyAll()
	}
}

// Session returns the pseudonym of the session id, if it is known yet.
func (r *Recorder) Session() diag.ID {
	if !r.lock() {
		return 0
	}
	defer r.mu.Unlock()
	return r.session.ownPseudonym()
}

func (r *Recorder) classify(n *note) {
	n.owned = r.session.owns(n)
	n.shown = n.owned || n.public
}

// classifyAll follows a change in what is known of the session.
func (r *Recorder) classifyAll() {
	for i := range r.notes {
		n := &r.notes[i]
		was := n.shown
		r.classify(n)
		if n.shown != was {
			r.passOn(i, was, 0)
		}
	}
}
