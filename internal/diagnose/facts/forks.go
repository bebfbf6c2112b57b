package facts

import (
	"iter"
	"math"
	"slices"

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

// outline is what the search for forks needs of a write. On a busy key each
// save has dozens of neighbours, and this is enough to pass over most of them.
type outline struct {
	start, end diag.Time
	reach      diag.Time // the latest end among the writes up to this one
	// leaves is the state in which it left the key, and builtOn that of its sound basis, or None.
	leaves, builtOn int32
}

// stateOf numbers what a call left or found: a version, or the key's absence.
func (s *scan) stateOf(a *index.Access) int32 {
	switch {
	case a == nil:
		return index.None
	case a.Absent():
		return int32(s.reg.Versions)
	}
	return a.Version
}

func (s *scan) write(n int) *index.Access { return &s.reg.Calls[s.reg.Writes[n]] }

// findForks goes on with the saves that ended before the next call to visit, which may be nil.
// It follows the scan closely, so that the calls are still in the processor's cache.
// It leaves alone a blind write, and a save that follows from a stale read.
func (s *scan) findForks(next *index.Access) {
	s.outlineWrites()
	writes := s.outlines
	for ; s.searched < len(writes) && (next == nil || writes[s.searched].end < next.Start); s.searched++ {
		n := s.searched
		if writes[n].builtOn == index.None {
			continue
		}
		save := s.write(n)
		base := s.basis(save)
		if save.Is(diag.Connection) && save.Start.Sub(base.End) > policy.LongRequest {
			continue
		}
		to := n + 1
		for to < min(len(writes), n+policy.Scan) && writes[to].start <= save.End {
			to++
		}
		if to > n+1 || n > 0 && writes[n-1].reach >= base.Start {
			s.findFork(&neighbours{at: n, from: max(0, n-policy.Scan), to: to, save: save, base: base})
		}
	}
}

// outlineWrites adds the outlines of the writes that have begun since the last time.
func (s *scan) outlineWrites() {
	for n := len(s.outlines); n < s.begun; n++ {
		w := s.write(n)
		base, reach := s.soundBasis(w), w.End
		if n > 0 {
			reach = max(reach, s.outlines[n-1].reach)
		}
		s.outlines = append(s.outlines, outline{w.Start, w.End, reach, s.stateOf(w), s.stateOf(base)})
		if base == nil {
			continue
		}
		v := s.versionOf(base)
		if v.builtTo == 0 {
			v.builtFrom = int32(n)
		}
		v.builtTo = int32(n) + 1
	}
}

// neighbours is the writes that may overlap a request's load and save. At, from and to are places among the writes.
type neighbours struct {
	at, from, to int
	save, base   *index.Access
	undone       diag.Time // see undoneUntil
}

// overlapping iterates over the neighbours from the last to begin, until all that are left had ended before the load.
func (s *scan) overlapping(near *neighbours, from, to int) iter.Seq2[int, *outline] {
	return func(yield func(int, *outline) bool) {
		for n := min(to, near.to) - 1; n >= max(from, near.from) && s.outlines[n].reach >= near.base.Start; n-- {
			if !yield(n, &s.outlines[n]) {
				return
			}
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

// findFork looks for the write whose change a save replaced. It prefers one that
// shows the fork without any clock, and then the last to begin.
func (s *scan) findFork(near *neighbours) {
	near.undone = s.undoneUntil(near)
	own, found := &s.outlines[near.at], s.lastSibling(near)
	oneVersion := found >= 0 && s.versionOf(near.base).produced <= 1
	if !oneVersion {
		found = max(found, s.lastInBetween(near))
	}
	twin := found < 0 && own.leaves != own.builtOn && s.alwaysAdvances()
	if twin {
		found = s.firstTwin(near)
	}
	if found < 0 {
		return
	}
	other := s.write(found)
	s.Forks = appendMany(s.Forks, Fork{
		Save: near.save.Call, Base: near.base.Call, Other: other.Call, OtherBase: callOf(s.soundBasis(other)),
		OneVersion: oneVersion || twin, SameContent: twin, Path: pathOf(other, near.base), Key: s.sharedKey(),
	})
}

// undoneUntil returns when another request last restored a save's basis, or wrote
// the save's own content. A change that began by then is not lost by this save.
func (s *scan) undoneUntil(near *neighbours) diag.Time {
	undone, own, v := diag.Time(math.MinInt64), s.outlines[near.at], s.versionOf(near.base)
	neverWritten := v.coming == index.None && v.latest == index.None
	neverRestored := neverWritten || !v.rewritten && v.origin != index.None && v.produced == 1
	if neverRestored && !s.versionOf(near.save).rewritten {
		return undone
	}
	for n, other := range s.overlapping(near, near.from, near.to) {
		leaves := other.leaves
		if leaves != own.builtOn && leaves != own.leaves {
			continue
		}
		w := s.write(n)
		restores := leaves == own.leaves || s.reg.Writes[n] != v.origin || v.produced > 1
		if restores && !w.SameActor(near.save) && !w.Is(diag.Failed) {
			undone = max(undone, w.End)
		}
	}
	return undone
}

// lastSibling returns the place of the last replaced write that built on the same version as the save, or -1.
func (s *scan) lastSibling(near *neighbours) int {
	v, builtOn := s.versionOf(near.base), s.outlines[near.at].builtOn
	for n, other := range s.overlapping(near, int(v.builtFrom), int(v.builtTo)) {
		if other.builtOn == builtOn && s.replaced(near, n) {
			return n
		}
	}
	return -1
}

// lastInBetween returns the place of the last replaced write that began after the load, or -1.
func (s *scan) lastInBetween(near *neighbours) int {
	for n, other := range s.overlapping(near, near.from, near.to) {
		if other.start <= near.base.End {
			break
		}
		if other.end <= near.save.End && s.replaced(near, n) {
			return n
		}
	}
	return -1
}

// replaced reports whether a save replaced the change of write n, and neither had seen the other.
func (s *scan) replaced(near *neighbours, n int) bool {
	own, other := &s.outlines[near.at], &s.outlines[n]
	endsFirst := other.end < own.end || other.end == own.end && n < near.at
	if !endsFirst || other.start <= near.undone || other.leaves == own.builtOn {
		return false
	}
	w, save := s.write(n), near.save
	if w.SameActor(save) || w.Kind != diag.Write || w.Is(diag.Failed) || w.Before(near.base) {
		return false
	}
	theirs := s.soundBasis(w)
	return w.Before(save) || theirs != nil && (theirs.Before(save) || other.builtOn == own.builtOn && theirs.Version != save.Version)
}

// alwaysAdvances reports whether every save so far takes the key to a value that it
// never had, as with a counter. Equal saves on such a key are no mere repeat.
func (s *scan) alwaysAdvances() bool { return !s.key.Recurs && !s.life.writtenBack }

// dropTwins takes back a key's forks of equal saves, if its later calls showed that it does not always advance.
func (s *scan) dropTwins(firstFork int) {
	if !s.alwaysAdvances() {
		kept := slices.DeleteFunc(s.Forks[firstFork:], func(fork Fork) bool { return fork.SameContent })
		s.Forks = s.Forks[:firstFork+len(kept)]
	}
}

// firstTwin returns the place of another request's earlier save of the same value, built on the same version, or -1.
//
//	A read  5
//	B read  5
//	A write 6
//	B write 6   one increment is gone
func (s *scan) firstTwin(near *neighbours) int {
	own, first := &s.outlines[near.at], -1
	if near.base.Absent() || !s.versionOf(near.save).rewritten {
		return first
	}
	for n, other := range s.overlapping(near, near.from, near.at) {
		if other.leaves == own.leaves && other.builtOn == own.builtOn && !s.write(n).SameActor(near.save) && !s.write(n).Before(near.base) {
			first = n
		}
	}
	return first
}
