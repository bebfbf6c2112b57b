package facts

import (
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
		from, to := n, n+1
		for first := max(0, n-policy.Scan); from > first && writes[from-1].reach >= base.Start; {
			from--
		}
		for last := min(len(writes), n+policy.Scan); to < last && writes[to].start <= save.End; {
			to++
		}
		if to-from > 1 {
			s.findFork(neighbours{n, from, to, save, base})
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

// neighbours is the writes that overlap a request's load and save. At, from and to are places among the writes.
type neighbours struct {
	at, from, to int
	save, base   *index.Access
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
func (s *scan) findFork(near neighbours) {
	undone, own := s.undoneUntil(near), &s.outlines[near.at]
	var found *index.Access
	v := s.versionOf(near.base)
	if v.produced <= 1 {
		siblings := near
		siblings.from, siblings.to = max(near.from, int(v.builtFrom)), min(near.to, int(v.builtTo))
		found = s.lastReplaced(siblings, undone, true)
	}
	oneVersion := found != nil
	if found == nil {
		found = s.lastReplaced(near, undone, false)
	}
	twin := found == nil && own.leaves != own.builtOn && s.alwaysAdvances()
	if twin {
		found = s.findTwin(near)
	}
	if found != nil {
		s.Forks = appendMany(s.Forks, Fork{
			Save: near.save.Call, Base: near.base.Call, Other: found.Call, OtherBase: callOf(s.soundBasis(found)),
			OneVersion: oneVersion || twin, SameContent: twin, Path: pathOf(found, near.base), Key: s.sharedKey(),
		})
	}
}

// undoneUntil returns when another request last restored a save's basis, or wrote
// the save's own content. A change that began by then is not lost by this save.
func (s *scan) undoneUntil(near neighbours) diag.Time {
	undone, own, v := diag.Time(math.MinInt64), s.outlines[near.at], s.versionOf(near.base)
	neverWritten := v.coming == index.None && v.latest == index.None
	neverRestored := neverWritten || !v.rewritten && v.origin != index.None && v.produced == 1
	if neverRestored && !s.versionOf(near.save).rewritten {
		return undone
	}
	for n := near.from; n < near.to; n++ {
		leaves := s.outlines[n].leaves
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

// lastReplaced returns the last write to begin of those that a save replaced unseen, or nil.
// With onlySiblings, it considers only the writes that built on the same version as the save.
func (s *scan) lastReplaced(near neighbours, undone diag.Time, onlySiblings bool) *index.Access {
	own, save, base := s.outlines[near.at], near.save, near.base
	for n := near.to - 1; n >= near.from; n-- {
		other := &s.outlines[n]
		sibling := other.builtOn == own.builtOn
		if onlySiblings && !sibling {
			continue
		}
		endsFirst := other.end < own.end || other.end == own.end && n < near.at
		if !endsFirst || other.start <= undone || other.leaves == own.builtOn {
			continue
		}
		w := s.write(n)
		if w.SameActor(save) || w.Kind != diag.Write || w.Is(diag.Failed) || w.Before(base) || !sibling && !base.Before(w) {
			continue
		}
		theirs := s.soundBasis(w)
		if w.Before(save) || theirs != nil && (theirs.Before(save) || sibling && theirs.Version != save.Version) {
			return w
		}
	}
	return nil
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

// findTwin returns another request's earlier save of the same value, built on the same version.
//
//	A read  5
//	B read  5
//	A write 6
//	B write 6   one increment is gone
func (s *scan) findTwin(near neighbours) *index.Access {
	if near.base.Absent() {
		return nil
	}
	own := s.outlines[near.at]
	for n := near.from; n < near.at; n++ {
		other := &s.outlines[n]
		if other.leaves == own.leaves && other.builtOn == own.builtOn && !s.write(n).SameActor(near.save) && !s.write(n).Before(near.base) {
			return s.write(n)
		}
	}
	return nil
}
