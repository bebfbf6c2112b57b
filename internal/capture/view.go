package capture

import "github.com/mcpdiag/mcpdiag/diag"

// Line appends every call to dst, as published. It is for the server's own eyes, and for the holder of its token.
func (r *Recorder) Line(dst diag.Line) diag.Line { return r.view(dst, true) }

// ClientLine appends to dst the calls that the request's client may see: those
// on its own session, and on keys that an option admits. Nothing in them
// depends on the other calls. They are for the header alone, and are not published.
func (r *Recorder) ClientLine(dst diag.Line) diag.Line { return r.view(dst, false) }

func (r *Recorder) view(dst diag.Line, all bool) diag.Line {
	if !r.lock() {
		return dst
	}
	defer r.mu.Unlock()
	own, first := r.sessionEntry(all), len(dst)
	for i := range r.line {
		if !all && !r.notes[i].shown {
			continue
		}
		dst = append(dst, r.line[i])
		if own != nil && r.line[i].SameKey(own) {
			dst[len(dst)-1].Flags |= diag.Own
		}
	}
	if all {
		r.session.publishAll(dst[first:], r.notes)
	}
	return dst
}

// Calls returns how many calls the request has made. It does not wait for one that is being added.
func (r *Recorder) Calls() int { return int(r.calls.Load()) }

// Suspicious reports whether any call has been.
func (r *Recorder) Suspicious() bool { return r != nil && r.suspicious.Load() }

// Reloaded reports whether the request has read a key of its session after writing it.
func (r *Recorder) Reloaded() bool {
	if !r.lock() {
		return false
	}
	defer r.mu.Unlock()
	wrote := false
	for i := range r.line {
		switch kind := r.line[i].Kind; {
		case !r.notes[i].owned:
		case kind == diag.Read && wrote:
			return true
		case kind == diag.Write:
			wrote = true
		}
	}
	return false
}

// Carried appends the calls that the request's span carries to dst, as published.
func (r *Recorder) Carried(dst diag.Line) diag.Line {
	if !r.lock() {
		return dst
	}
	defer r.mu.Unlock()
	own, first := r.sessionEntry(true), len(dst)
	for _, e := range r.carried {
		if own != nil && e.Key == own.Key {
			e.Flags |= diag.Own
		}
		dst = append(dst, e)
	}
	r.session.publishAll(dst[first:], r.carriedNotes)
	return dst
}

// sessionEntry returns a call on the key that a line names "id", or nil. With
// loose set, any key that holds the id will do if none is known to be the session's.
func (r *Recorder) sessionEntry(loose bool) (best *diag.Entry) {
	bestRank := 0
	for i := range r.line {
		e, n := &r.line[i], &r.notes[i]
		rank := 0
		if n.owned {
			rank = 2
		} else if _, holdsID := layoutOf(n.key, r.session.id); loose && holdsID {
			rank = 1
		}
		if rank == 0 || e.Is(diag.Append) {
			continue
		}
		if !e.Is(diag.Opaque) {
			rank += 2 // the program's data goes before an SDK's own bookkeeping
		}
		if rank > bestRank {
			best, bestRank = e, rank
		}
	}
	return best
}
