package facts

import (
	"math"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Fork is two saves of which neither saw the other, so that one change is lost.
//
//	A read  v0
//	B read  v0
//	B write v0+b
//	A write v0+a   b is gone, whichever of the two writes took effect last
type Fork struct {
	// Save is the one that ended last, and Base the call that last showed its request the key.
	Save, Base index.Call
	// Other is the other request's save. OtherBase is absent if that was a blind write.
	Other, OtherBase index.Call
	// OneVersion says that both were built on a value which only one write
	// produced. That shows the fork without any clock.
	OneVersion bool
	// SameContent says that both saved equal values. That loses a change only if each meant to make its own.
	SameContent bool
	Path        Path
	Key         *Key
}

// findForks leaves alone a blind write, and a save that follows from a stale read.
func (s *scan) findForks() {
	s.reach = s.reach[:0]
	reach := diag.Time(math.MinInt64)
	for _, i := range s.reg.Writes {
		reach = max(reach, s.reg.Calls[i].End)
		s.reach = append(s.reach, reach)
	}
	for n, i := range s.reg.Writes {
		save := &s.reg.Calls[i]
		base := s.soundBasis(save)
		if base == nil || save.Is(diag.Connection) && save.Start.Sub(base.End) > policy.LongRequest {
			continue
		}
		from, to := n, n+1
		for from > 0 && n-from < policy.Scan && s.reach[from-1] >= base.Start {
			from--
		}
		for to < len(s.reg.Writes) && to-n < policy.Scan && s.reg.Calls[s.reg.Writes[to]].Start <= save.End {
			to++
		}
		if to-from > 1 {
			s.findFork(i, base, s.reg.Writes[from:to])
		}
	}
}

// soundBasis returns the basis of a successful save, unless that was wrong to begin with.
func (s *scan) soundBasis(save *index.Access) *index.Access {
	base := s.basis(save)
	if base == nil || save.Kind != diag.Write || save.Is(diag.Failed) || base.Is(diag.Failed) || s.followsStaleRead(save) || !base.Before(save) {
		return nil
	}
	return base
}

// findFork looks among the writes that overlap a request's load and save.
func (s *scan) findFork(at int32, base *index.Access, writes []int32) {
	save, v := &s.reg.Calls[at], s.versionOf(base)
	// A change that was undone, or made again with the save's own content, is not lost by this save.
	undone := diag.Time(math.MinInt64)
	for _, i := range writes {
		w := &s.reg.Calls[i]
		restores := s.versionOf(w) == v && (i != v.origin || v.produced > 1) || w.Version == save.Version
		if restores && !w.SameActor(save) && !w.Is(diag.Failed) {
			undone = max(undone, w.End)
		}
	}
	var found, foundBase *index.Access
	var oneVersion bool
	for _, i := range writes {
		w := &s.reg.Calls[i]
		endsFirst := w.End < save.End || w.End == save.End && i < at
		if !endsFirst || w.Start <= undone || w.SameActor(save) || w.Kind != diag.Write || w.Is(diag.Failed) ||
			s.versionOf(w) == v || w.Before(base) {
			continue
		}
		theirs := s.soundBasis(w)
		unaware := w.Before(save) || theirs != nil && (theirs.Before(save) || theirs.Version != save.Version && s.versionOf(theirs) == v)
		sameBase := theirs != nil && s.versionOf(theirs) == v
		single := sameBase && v.produced <= 1
		if unaware && (sameBase || base.Before(w)) && (single || !oneVersion) {
			found, foundBase, oneVersion = w, theirs, single
		}
	}
	twin := found == nil && s.versionOf(save) != v && s.alwaysAdvances()
	if twin {
		found = s.findTwin(at, base, writes)
	}
	if found != nil && twin {
		foundBase, oneVersion = s.basis(found), true
	}
	if found != nil {
		s.Forks = append(s.Forks, Fork{
			Save: save.Call, Base: base.Call, Other: found.Call, OtherBase: callOf(foundBase),
			OneVersion: oneVersion, SameContent: twin, Path: pathOf(found, base), Key: s.sharedKey(),
		})
	}
}

// alwaysAdvances reports whether every save takes the key to a value that it
// never had, as with a counter. Equal saves on such a key are no mere repeat.
func (s *scan) alwaysAdvances() bool { return !s.key.Recurs && !s.life.writtenBack }

// findTwin returns another request's earlier save of the same value, built on the same version.
//
//	A read  5
//	B read  5
//	A write 6
//	B write 6   one increment is gone
func (s *scan) findTwin(at int32, base *index.Access, writes []int32) *index.Access {
	save := &s.reg.Calls[at]
	for _, i := range writes {
		w := &s.reg.Calls[i]
		theirs := s.soundBasis(w)
		if i < at && !w.SameActor(save) && w.Version == save.Version && theirs != nil && theirs.Version == base.Version && !base.Absent() && !w.Before(base) {
			return w
		}
	}
	return nil
}
