package capture

import "github.com/mcpdiag/mcpdiag/diag"

// compare returns the flags of a read that follows the calls in l.
func compare(l diag.Line, read *diag.Entry) diag.OpFlags {
	if read.Kind != diag.Read || read.Is(diag.Buffered|diag.Failed|diag.Append|diag.Opaque) {
		return 0
	}
	var wrote *diag.Entry
	for i := len(l) - 1; i >= 0; i-- {
		switch e := &l[i]; {
		case e.Key != read.Key:
		case wrote != nil:
			if e.Value == read.Value && e.Mutates() && e.End > wrote.Start {
				return diag.Overlap // either of two parallel writes may have won
			}
			if e.Value == read.Value && !e.Is(diag.Failed) {
				return diag.Stale
			}
		case !e.Mutates():
		case e.End > read.Start:
			return diag.Overlap
		case e.Is(diag.Failed|diag.Opaque|diag.Append) || e.Value == read.Value || read.Value == 0:
			return 0
		default:
			wrote = e
		}
		if l[i].Omitted > 0 && wrote == nil {
			return 0
		}
	}
	if wrote == nil {
		return 0
	}
	return diag.Changed
}
