package capture

import "github.com/mcpdiag/mcpdiag/diag"

// compare returns the flags of a read that follows the recorded calls.
func (r *Recorder) compare(read *diag.Entry) diag.OpFlags {
	if read.Kind != diag.Read || read.Is(diag.Buffered|diag.Failed|diag.Append|diag.Opaque) {
		return 0
	}
	var wrote *diag.Entry
	for i := len(r.line) - 1; i >= 0; i-- {
		switch e := &r.line[i]; {
		case read.Field == 0 && e.Field != 0 && e.Mutates() && e.SameKey(read):
			if e.End > read.Start {
				return diag.Overlap
			}
			return 0 // what the whole key now holds is unknown
		case !e.Covers(read), read.Field != 0 && e.Field == 0 && !e.Mutates():
		case wrote != nil:
			if e.Value == read.Value && e.Mutates() && e.End > wrote.Start {
				return diag.Overlap // either of two parallel writes may have won
			}
			if e.Value == read.Value && !e.Is(diag.Failed) {
				return diag.Stale
			}
		case r.notes[i].outdated:
			return 0
		case !e.Mutates():
		case e.End > read.Start:
			return diag.Overlap
		case e.Is(diag.Failed|diag.Opaque|diag.Append) || e.Value == read.Value || read.Value == 0:
			return 0
		default:
			wrote = e
		}
	}
	if wrote == nil {
		return 0
	}
	return diag.Changed
}

// joinStores gives a new call the same Store as the recorded calls on its key
// that reached the same data, so that they are compared and share an alias.
// Equal keys of unrelated stores stay apart.
func (r *Recorder) joinStores(e *diag.Entry, store *identity) {
	known := false // the store has shown or been given this value before
	for i := range r.line {
		if earlier := &r.line[i]; earlier.Key == e.Key && r.notes[i].store.identity == store {
			e.Store = earlier.Store
			known = known || earlier.Value == e.Value
		}
	}
	for i := range r.line {
		earlier := &r.line[i]
		if earlier.Key != e.Key || earlier.Store == e.Store {
			continue
		}
		readsFrom := e.Kind == diag.Read && earlier.Kind == diag.Write && e.Value != 0 && e.Value == earlier.Value && !known
		if readsFrom || store.replicates(r.notes[i].store.identity) {
			r.renumber(e.Key, earlier.Store, e.Store)
		}
	}
}

func (r *Recorder) renumber(key diag.ID, from, to diag.Store) {
	for i := range r.line {
		e := &r.line[i]
		if e.Key == key && e.Store == from {
			e.Store = to
		}
	}
}
