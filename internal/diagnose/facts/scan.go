package facts

import (
	"cmp"
	"iter"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Anomalies is the calls that a correct store and a careful caller would not
// have made, if the clocks are taken at their word.
type Anomalies struct {
	StaleReads   []StaleRead
	Misses       []Miss
	ForeignReads []ForeignRead
	Forks        []Fork
	StoreErrors  []StoreError
	Growths      []Growth
	// Recurring holds where a recorded value was written anew. That is no anomaly, but it weakens what one proves.
	Recurring []diag.Slot
	// StoreCalls counts the timed calls, and RepeatedCalls the spans that repeat one.
	StoreCalls, RepeatedCalls int
}

// Key is what the whole history of one key shows.
type Key struct {
	// Matches says that some read returned what a recorded write had left.
	Matches bool
	// HasGarbage says that a read after a write returned a value that no recorded call wrote.
	HasGarbage bool
	// Recurs says that the program returns the key to values that it held before.
	Recurs bool
	// Updated says that some request loaded its value and saved another, which is not how a cache is used.
	Updated bool
	// Versions counts its distinct values.
	Versions int
	// Crosses says that a value passed from one instance to another.
	Crosses bool
}

// version is what the scan knows about one value of a key. Its fields are positions in the register.
type version struct {
	origin   int32 // the first write that produced it, as opposed to writing back what was loaded
	produced int32 // how many writes produced it
	coming   int32 // the first write of it that has not begun
	latest   int32 // the last write of it to begin
	lasting  int32 // of the writes that have begun, the last to end
	// firstRead and lastRead are reads that returned it.
	firstRead, lastRead int32
	// The saves that built on it lie from builtFrom to builtTo. These two are places among the writes.
	builtFrom, builtTo int32
	// rewritten says that more than one write left it, be it by writing it back.
	rewritten bool
	// doubtful says that a write of it failed. Such a write may still land, at any time.
	doubtful bool
	writers  uint64 // a bit for each wrapper that has begun to write it; wrappers may share one
}

var noVersion = version{origin: index.None, coming: index.None, latest: index.None, lasting: index.None, firstRead: index.None, lastRead: index.None}

// note is what the scan knows about one call.
type note struct {
	previous, next int32 // of a write: its neighbours among the writes of the same value
	stale          bool  // of a read: it missed a write
}

// scan goes through the registers one by one. It reuses its memory.
type scan struct {
	*Facts
	reg      *index.Register
	versions []version
	absence  version // what deletes leave
	notes    []note
	key      Key
	shared   *Key // the copy of key that anomalies point to, once there is one
	tally    *storeTally
	// learning is set in the first scan, which gathers the evidence on clocks and stores.
	learning bool

	sorter   index.Sorter
	byEnd    []index.Ranked // the writes by their end
	ended    int            // how many of them ended before the call in hand
	barrier  *index.Access  // of those that succeeded, the last to begin
	begun    int            // how many writes have begun, refused ones too
	written  int32          // the version of the last write to begin
	life     life
	outlines []outline // of the writes that have begun, by their place among the writes
	searched int       // how many of them have been searched for forks
	crossed  [][2]*diag.Op
}

func (f *Facts) scanKeys(view index.View) {
	f.Anomalies = Anomalies{}
	clear(f.Stores.tallies)
	clear(f.excuses)
	s := scan{Facts: f, learning: view.Ahead == nil && view.Separate == nil}
	f.tallyCensusKeys()
	for reg := range f.Registers(view) {
		if f.History.Census.Excerpts[reg.Calls[0].Key] {
			continue
		}
		f.StoreCalls, f.RepeatedCalls = f.StoreCalls+len(reg.Calls)-reg.Borrowed, f.RepeatedCalls+reg.Repeats
		firstStale, firstFork := len(f.StaleReads), len(f.Forks)
		s.begin(reg)
		for from, to := range reg.Stretches() {
			for i := from; i < to; i++ {
				s.visit(i)
			}
			if reg.Comparable {
				s.findForks(reg.At(to))
			}
		}
		s.endMisses()
		s.lookAhead(f.StaleReads[firstStale:])
		if reg.Comparable {
			s.dropTwins(firstFork)
			s.findGrowth()
		}
		s.end()
	}
}

// begin links the writes of each value.
func (s *scan) begin(reg *index.Register) {
	s.reg, s.absence, s.key, s.shared = reg, noVersion, Key{Versions: reg.Versions}, nil
	s.ended, s.begun, s.barrier, s.written, s.life, s.crossed = 0, 0, nil, index.None, life{}, s.crossed[:0]
	s.outlines, s.searched = index.Resize(s.outlines, len(reg.Writes))[:0], 0
	s.tally = entry(s.Stores.tallies, reg.Calls[0].Wrapper())
	s.versions = index.Resize(s.versions, reg.Versions)
	for i := range s.versions {
		s.versions[i] = noVersion
	}
	s.notes = index.Resize(s.notes, len(reg.Calls))
	clear(s.notes)
	s.byEnd = index.Resize(s.byEnd, len(reg.Writes))
	for n, i := range slices.Backward(reg.Writes) {
		w := &reg.Calls[i]
		s.byEnd[n] = index.Ranked{Rank: int64(w.End), At: i}
		if w.Is(diag.Failed) {
			continue
		}
		v := s.versionOf(w)
		s.notes[i].next, v.coming, v.rewritten = v.coming, i, v.coming != index.None
		if !s.writesBack(w) {
			v.origin, v.produced = i, v.produced+1
		}
	}
	first := &reg.Calls[max(0, slices.IndexFunc(reg.Calls, func(a index.Access) bool { return a.Kind != diag.Exists }))]
	s.key.Recurs = s.earlierOn(first).Recurs
	if first.Kind == diag.Read && first.Value != 0 {
		s.versions[first.Version].produced++ // before the recording began
	}
	s.sorter.Sort(s.byEnd, cmp.Compare[int32])
}

func (s *scan) end() {
	if s.shared != nil {
		*s.shared = s.key
	}
	if !s.leftToFields() {
		s.tally.addKey(s.reg, &s.key, &s.life)
	}
	if !s.learning {
		return
	}
	s.Stores.addWrappers(s.reg)
	s.Clocks.addSteps(s.reg.Steps)
	if !s.key.HasGarbage {
		for _, pair := range s.crossed {
			s.Clocks.addExchange(pair[0], pair[1])
		}
	}
}

// earlierOn returns what the census says of the register's earlier calls, given one of the others.
func (s *scan) earlierOn(a *index.Access) diag.Past {
	if len(s.History.Census.Pasts) == 0 { // spares a look at the call itself
		return diag.Past{}
	}
	return s.History.Census.Pasts[diag.Slot{Key: a.Key, Field: s.reg.Field, Store: a.Store}]
}

// leftToFields reports whether the register holds the calls on a whole key that has fields.
func (s *scan) leftToFields() bool { return s.reg.Split && s.reg.Field == 0 }

// sharedKey returns the key's facts, which are filled in when its scan ends.
func (s *scan) sharedKey() *Key {
	if s.shared == nil {
		s.shared = new(Key)
	}
	return s.shared
}

func (s *scan) versionOf(a *index.Access) *version {
	if a.Absent() {
		return &s.absence
	}
	return &s.versions[a.Version]
}

// basis returns the call that last showed a write's actor the key, or nil for a blind write.
func (s *scan) basis(w *index.Access) *index.Access {
	if w.Loaded == index.None {
		return nil
	}
	return &s.reg.Calls[max(w.Loaded, w.Wrote)]
}

// writesBack reports whether a write saves the very value that its actor last saw.
func (s *scan) writesBack(w *index.Access) bool {
	base := s.basis(w)
	return base != nil && base.Version == w.Version && w.Kind == diag.Write
}

func (s *scan) visit(i int32) {
	a := &s.reg.Calls[i]
	if a.Mutates() {
		s.begun++
	}
	switch {
	case a.Is(diag.Failed):
		if !s.reg.Borrows(a) {
			s.addStoreError(i)
		}
		if a.Mutates() {
			s.versionOf(a).doubtful = true
		}
	case s.leftToFields():
	case a.Mutates():
		s.visitWrite(i)
	case a.Is(diag.Buffered):
		s.life.looked = true
	case a.Is(diag.Append):
	case a.Absent():
		s.visitMiss(i)
	case s.reg.Borrows(a):
		s.life.whole.renew(a)
	default:
		s.visitHit(a)
		if s.reg.Comparable && a.HasValue && !a.Is(diag.Opaque) {
			s.visitRead(i)
		}
	}
}

func (s *scan) visitWrite(i int32) {
	w := &s.reg.Calls[i]
	v := s.versionOf(w)
	// A read that overlaps the write may have got the value from it.
	seenBefore := v.latest != index.None || v.firstRead != index.None && s.written != index.None && s.reg.Calls[v.firstRead].Before(w)
	if seenBefore && s.written != w.Version && w.Kind == diag.Write && !s.writesBack(w) && !s.followsStaleRead(w) {
		if !s.key.Recurs && v.latest != index.None {
			s.Recurring = append(s.Recurring, diag.Slot{Key: w.Key, Field: s.reg.Field, Store: w.Store})
		}
		s.key.Recurs = true
	}
	base := s.basis(w)
	if base != nil && base.Kind == diag.Read && !base.Absent() && w.Kind == diag.Write && base.Version != w.Version {
		s.key.Updated = true
	}
	s.notes[i].previous, v.latest, v.coming = v.latest, i, s.notes[i].next
	if v.lasting == index.None || w.End > s.reg.Calls[v.lasting].End {
		v.lasting = i
	}
	v.writers |= wrapperBit(w)
	s.written, s.life.writtenBack = w.Version, s.life.writtenBack || s.writesBack(w)
	s.endMisses()
	s.life.write(w)
}

func (s *scan) followsStaleRead(w *index.Access) bool {
	return w.Loaded != index.None && s.notes[w.Loaded].stale
}

func wrapperBit(a *index.Access) uint64 {
	return 1 << ((uint32(a.Instance)*0x9e3779b1>>26 + uint32(a.Store)) % 64)
}

// barrierOf returns the latest write that a read must see or see past, or nil.
// Reads must come in order of their start.
func (s *scan) barrierOf(read *index.Access) *index.Access {
	for ; s.ended < len(s.byEnd) && diag.Time(s.byEnd[s.ended].Rank) < read.Start; s.ended++ {
		w := &s.reg.Calls[s.byEnd[s.ended].At]
		if !w.Is(diag.Failed) && (s.barrier == nil || w.Start >= s.barrier.Start) {
			s.barrier = w
		}
	}
	own := s.ownWrite(read)
	if own != nil && (s.barrier == nil || own.Start >= s.barrier.Start) {
		return own
	}
	return s.barrier
}

// ownWrite returns the acknowledged write that a read's actor made before it, or nil.
func (s *scan) ownWrite(read *index.Access) *index.Access {
	own := s.reg.At(read.Wrote)
	if own == nil || own.Is(diag.Failed) || !own.Before(read) {
		return nil
	}
	return own
}

// sourceOf returns a write of the value that can have been in effect during the read, or nil.
func (s *scan) sourceOf(v *version, read, barrier *index.Access) *index.Access {
	if barrier != nil && s.versionOf(barrier) == v {
		return barrier
	}
	begun, coming := s.reg.At(v.lasting), s.reg.At(v.coming)
	switch {
	case begun != nil && (barrier == nil || !begun.Before(barrier)):
		return begun
	case coming != nil && !read.Before(coming):
		return coming
	}
	return nil
}

// following iterates over the next calls of a call's actor. A stream that polls its key may make millions, so it stops at [policy.Scan].
func (s *scan) following(a *index.Access) iter.Seq[*index.Access] {
	return func(yield func(*index.Access) bool) {
		next := s.reg.At(a.Next)
		for n := 0; next != nil && n < policy.Scan && yield(next); n++ {
			next = s.reg.At(next.Next)
		}
	}
}

// readAgain reports whether a request that went well followed a read with one
// that got the newer value, as a fallback from a replica to the primary does.
func (s *scan) readAgain(read, newer *index.Access) bool {
	if s.Outcome(read.Actor) != diag.OK {
		return false
	}
	for next := range s.following(read) {
		if next.Mutates() {
			break
		}
		fresh := next.Version != read.Version && !next.Absent() || next.Absent() && newer.Absent() || read.Absent() && !next.Absent()
		if fresh && !next.Is(diag.Failed|diag.Buffered|diag.Shadow) {
			return true
		}
	}
	return false
}

// callOf returns the call of an access, or no call for nil.
func callOf(a *index.Access) index.Call {
	if a == nil {
		return index.Call{Actor: index.None}
	}
	return a.Call
}
