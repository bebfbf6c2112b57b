package facts

import (
	"cmp"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// StaleRead is a read that returned a value which an acknowledged write had replaced.
type StaleRead struct {
	Read, Missed index.Call
	// Source shows where the older value came from.
	Source index.Call
	// Rewrites holds nearby writes of the older value that another clock timed.
	// If one of them truly came between Missed and Read, the read was right.
	Rewrites []index.Call
	// Returned is a later read of the newer value, if only one write produced that.
	Returned index.Call
	// Prompt says that the read came straight after the write.
	Prompt bool
	// InCircle says that no difference between the clocks can excuse both this read and those of other instances.
	InCircle bool
	// Stays says that the older value outlasted the time for a replica to catch up,
	// or outlasted a second write and never gave way for good.
	Stays bool
	// CatchesUp says that the key behaves as under lag: the read was prompt, and
	// the older value did not stay or come back.
	CatchesUp bool
	// SavedOver says that the reader and the missed write built different values on the older one.
	SavedOver bool
	Path      Path
	Key       *Key

	read   int32 // its position in the register
	missed int32 // the version that it missed
}

// Reload reports whether the read missed its own request's write.
func (s *StaleRead) Reload() bool {
	return s.Read.Actor != index.None && s.Read.Actor == s.Missed.Actor
}

// ForeignRead is a read that returned what another request, still in progress,
// had written, where one of the two lost its response.
type ForeignRead struct {
	Read index.Call
	// Own is the reader's own save, which it expected back. Without one, the
	// read is a load, and Replacement is the write with which Source's request went on.
	Own, Replacement index.Call
	// Source is the other request's write, if it was recorded.
	Source index.Call
	// WasOlder says that the key held this value before Own as well.
	WasOlder bool
}

// visitRead finds out which write a read got its value from.
func (s *scan) visitRead(i int32) {
	read := &s.reg.Calls[i]
	v, barrier := s.versionOf(read), s.barrierOf(read)
	source := s.sourceOf(v, read, barrier)
	earlier := cmp.Or(s.reg.At(v.lasting), s.reg.At(v.firstRead))
	s.life.compared = s.life.compared || barrier != nil
	if v.lasting != index.None || source != nil {
		s.key.Matches = true
	}
	s.learnFrom(v, read, source)
	switch {
	case source != nil:
		s.findForeignRead(v, read, source)
	case barrier == nil || v.doubtful:
	case earlier != nil && earlier.Before(barrier):
		s.addStaleRead(i, barrier, earlier)
	default:
		// A value that is written only later points to a wrong clock, and not to another writer.
		s.key.HasGarbage = s.key.HasGarbage || v.coming == index.None
		s.findForeignRead(v, read, s.reg.At(v.coming))
	}
	if v.firstRead == index.None {
		v.firstRead = i
	}
	v.lastRead = i
}

// learnFrom takes note of what a read says about stores and clocks.
func (s *scan) learnFrom(v *version, read, source *index.Access) {
	oneOff := v.produced == 1 && v.origin != index.None
	write := cmp.Or(source, s.reg.At(v.latest))
	if oneOff {
		write = &s.reg.Calls[v.origin]
	}
	if write == nil {
		return
	}
	if write.Wrapper() != read.Wrapper() && v.writers&wrapperBit(read) != 0 && !oneOff {
		return // it may have read its own copy of an equal value
	}
	if s.learning {
		s.Stores.addExchange(write, read)
	}
	if write.Instance != read.Instance {
		s.key.Crosses = true
		if oneOff {
			s.crossed = append(s.crossed, [2]*diag.Op{write.Op, read.Op})
		}
	}
}

// findForeignRead looks at a read whose value came from source, or from no recorded write if that is nil.
func (s *scan) findForeignRead(v *version, read, source *index.Access) {
	if source != nil && (source.SameActor(read) || source.Actor == index.None) {
		return
	}
	own := s.ownWrite(read)
	if own == nil {
		s.findDirtyLoad(v, read, source)
		return
	}
	if own.Version == read.Version || read.Is(diag.Shadow) {
		return
	}
	if v.produced <= 1 && source != nil {
		s.tally.foreignReloads++
	}
	if s.Lost(read.Actor) || s.Lost(callOf(source).Actor) {
		first := s.reg.At(v.origin)
		wasOlder := v.firstRead != index.None && v.firstRead < read.Wrote || first != nil && first.Before(own)
		s.ForeignReads = append(s.ForeignReads, ForeignRead{Read: read.Call, Own: own.Call, Source: callOf(source), WasOlder: wasOlder})
	}
}

// findDirtyLoad looks for a request that answered with another's response after
// it had loaded a one-off save, which its writer had yet to replace.
func (s *scan) findDirtyLoad(v *version, read, source *index.Access) {
	if source == nil || v.produced != 1 || s.Outcome(read.Actor) != diag.Misrouted {
		return
	}
	for next := range s.following(source) {
		if next.Mutates() {
			s.ForeignReads = append(s.ForeignReads, ForeignRead{Read: read.Call, Source: source.Call, Replacement: next.Call})
			return
		}
	}
}

func (s *scan) addStaleRead(i int32, missed, source *index.Access) {
	read := &s.reg.Calls[i]
	if s.readAgain(read, missed) {
		return
	}
	s.notes[i].stale = true
	v := s.versionOf(read)
	// A request's own write makes the clearer witness, and needs no other clock.
	own := s.ownWrite(read)
	if own != nil && own.Version != read.Version && source.Before(own) {
		missed = own
	}
	stale := StaleRead{Read: read.Call, Missed: missed.Call, Source: source.Call, Path: pathOf(missed, read), Key: s.sharedKey(), read: i}
	if !s.reg.OneInstance {
		stale.Rewrites = s.rewrites(v, missed, read)
	}
	base := s.basis(missed)
	builtOn := base != nil && base.Version == read.Version
	if builtOn && missed.SameActor(read) {
		stale.Source = base.Call
	}
	for next := range s.following(read) {
		if !builtOn || next.Loaded != i {
			break
		}
		stale.SavedOver = stale.SavedOver || next.Kind == diag.Write && !next.Is(diag.Failed) && next.Version != missed.Version
	}
	newer := s.versionOf(missed)
	stale.missed = missed.Version
	stale.Prompt = read.Start.Sub(missed.End) <= policy.StraightAfter
	stale.CatchesUp = stale.Prompt && missed.Kind == diag.Write && newer.firstRead == index.None
	s.StaleReads = appendMany(s.StaleReads, stale)
}

// rewrites returns the nearest writes of a value that other instances made before missed or after read.
func (s *scan) rewrites(v *version, missed, read *index.Access) []index.Call {
	var found []index.Call
	// The write that missed was built on must have come before it, whatever the clocks say.
	base := s.basis(missed)
	builtOn := base != nil && s.versionOf(base) == v && v.produced == 1
	for i, n := v.latest, 0; i != index.None && n < policy.Near; i, n = s.notes[i].previous, n+1 {
		w := &s.reg.Calls[i]
		if (w.Instance != missed.Instance || w.Instance == 0) && !w.SameActor(missed) && (!builtOn || i != v.origin) {
			found = append(found, w.Call)
		}
	}
	for i, n := v.coming, 0; i != index.None && n < policy.Near; i, n = s.notes[i].next, n+1 {
		w := &s.reg.Calls[i]
		if (w.Instance != read.Instance || w.Instance == 0) && !w.SameActor(read) {
			found = append(found, w.Call)
		}
	}
	return found
}

// lookAhead completes a key's stale reads with what happened after them.
func (s *scan) lookAhead(staleReads []StaleRead) {
	if len(staleReads) == 0 {
		return
	}
	firstMissed, stays := map[diag.ID]*StaleRead{}, map[diag.ID]bool{}
	for i := range staleReads {
		stale := &staleReads[i]
		older := stale.Read.Value
		first, seen := firstMissed[older]
		if !seen {
			first, firstMissed[older] = stale, stale
		}
		outlasts := first.missed != stale.missed && !s.givesWay(first, stale)
		stays[older] = stays[older] || outlasts || stale.Read.Start.Sub(stale.Missed.End) > policy.CatchUp
	}
	for i := range staleReads {
		stale := &staleReads[i]
		newer := &s.versions[stale.missed]
		later := s.reg.At(newer.lastRead)
		showsUp := later != nil && stale.Missed.Kind == diag.Write && s.reg.Calls[stale.read].Before(later)
		if showsUp && newer.produced == 1 {
			stale.Returned = later.Call
		}
		stale.Stays = stays[stale.Read.Value] && !showsUp
		stale.CatchesUp = stale.CatchesUp && !s.key.Recurs && !s.key.HasGarbage && (showsUp || newer.produced == 1 && !stale.Stays)
	}
}

// givesWay reports whether an older value that was returned after two writes
// behaves as on a replica that is behind by both. It was then last seen soon
// after the first write, and before any newer value.
//
//	A write v1
//	B read  v0
//	B write v2
//	C read  v0
//	D read  v2   and nobody reads v0 again
func (s *scan) givesWay(first, later *StaleRead) bool {
	last := s.versionOf(&s.reg.Calls[later.read]).lastRead
	seenEarlier := func(newer int32) bool {
		return s.versions[newer].firstRead != index.None && s.versions[newer].firstRead < last
	}
	if s.reg.Calls[last].Start.Sub(first.Missed.End) > policy.CatchUp || seenEarlier(first.missed) || seenEarlier(later.missed) {
		return false
	}
	for i := int(last) + 1; i < min(len(s.reg.Calls), int(last)+policy.Scan); i++ {
		next := &s.reg.Calls[i]
		if next.Kind == diag.Read && !next.Is(diag.Failed|diag.Buffered) {
			return next.HasValue && !next.Absent()
		}
	}
	return false
}
