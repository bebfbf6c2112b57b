package diag

// compare returns the flags of a read that follows the calls in l.
func (l Line) compare(read *Entry) OpFlags {
	if read.Kind != Read || read.Is(Buffered|Failed|Append|Opaque) {
		return 0
	}
	var wrote *Entry
	for i := len(l) - 1; i >= 0; i-- {
		switch e := &l[i]; {
		case e.Key != read.Key:
		case wrote != nil:
			if e.Value == read.Value && e.Mutates() && e.End > wrote.Start {
				return Overlap // either of two parallel writes may have won
			}
			if e.Value == read.Value && !e.Is(Failed) {
				return Stale
			}
		case !e.Mutates():
		case e.End > read.Start:
			return Overlap
		case e.Is(Failed|Opaque|Append) || e.Value == read.Value || read.Value == 0:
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
	return Changed
}
