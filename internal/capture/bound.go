package capture

import "slices"

// The calls that a client may see and the others are bounded apart, so that the
// number of the others cannot show in a client's header.
const (
	// maxEntries bounds each of the two. Past it the oldest calls that are not
	// evidence make way, and only their number is kept.
	maxEntries = 128
	// maxPinned bounds the calls that each keeps as evidence.
	maxPinned = 64
	// maxCarried bounds the calls in the compact attribute.
	maxCarried = 64
)

// passOn moves the count of the calls left out before entry i, and more, to the
// next entry that is shown or hidden as they were.
func (r *Recorder) passOn(i int, shown bool, more int) {
	next := slices.IndexFunc(r.notes[i+1:], func(n note) bool { return n.shown == shown })
	if next >= 0 {
		r.line[i+1+next].Omitted += r.line[i].Omitted + more
	}
	r.line[i].Omitted = 0
}

func (r *Recorder) count(shown bool) (entries, pinned int) {
	for i := range r.notes {
		if r.notes[i].shown != shown {
			continue
		}
		entries++
		if r.notes[i].pinned {
			pinned++
		}
	}
	return entries, pinned
}

func (r *Recorder) pin(i int) {
	_, pinned := r.count(r.notes[i].shown)
	if pinned < maxPinned {
		r.notes[i].pinned = true
	}
}

// evict forgets the oldest of the shown calls, or of the hidden ones, if there are too many.
func (r *Recorder) evict(shown bool) {
	entries, _ := r.count(shown)
	if entries <= maxEntries {
		return
	}
	i := slices.IndexFunc(r.notes, func(n note) bool { return n.shown == shown && !n.pinned })
	if i < 0 {
		return // pinned calls have changed sides, and are bounded themselves
	}
	r.passOn(i, shown, 1)
	gone := &r.line[i]
	if gone.Mutates() {
		for j := range i {
			r.notes[j].outdated = r.notes[j].outdated || r.line[j].SameKey(gone)
		}
	}
	r.line, r.notes = slices.Delete(r.line, i, i+1), slices.Delete(r.notes, i, i+1)
}
