package facts

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// Stores knows which wrappers lead to one store, and what each store's keys show together.
// Two wrappers lead to one store once a value has passed between them.
type Stores struct {
	wrappers groups[index.Wrapper]
	// sites does the same for the places in a program, where spans do not say which wrapper they came through.
	sites   groups[site]
	crossed map[site]bool // sites that got a value from another instance
	paths   map[Path]bool // along which a value has passed
	recent  [1024]Path    // spares most reads the map

	writers   map[index.Wrapper]bool // the wrappers that share a key with another, and whether they wrote it
	tallies   map[index.Wrapper]*storeTally
	summaries map[index.Wrapper]*Store
	misses    map[[2]index.Wrapper]int // by the store that had the key, and the one that missed it
	errors    map[index.Wrapper][]diag.Time
}

// site is a place in a program that calls a wrapper.
type site struct {
	Instance diag.Instance
	Store    diag.Store
	number   uint16
}

func (s site) wrapper() index.Wrapper { return index.WrapperOf(s.Instance, s.Store) }

// Path is the way from a write to a read.
type Path struct{ from, to site }

func pathOf(write, read *index.Access) Path {
	return Path{site{write.Instance, write.Store, write.Site}, site{read.Instance, read.Store, read.Site}}
}

func (p Path) hash() uint64 {
	const golden = 0x9e3779b97f4a7c15
	instances, sites := uint64(p.from.Instance)<<32|uint64(p.to.Instance), uint64(p.from.number)<<16|uint64(p.to.number)
	return (instances*golden + sites) * golden >> 32
}

// From returns the instance at which the path begins.
func (p Path) From() diag.Instance { return p.from.Instance }

// OneInstance reports whether the path begins and ends at one instance.
func (p Path) OneInstance() bool { return p.from.Instance == p.to.Instance }

// Store is what the keys of one store show together.
type Store struct {
	storeTally
	// CaughtUp counts the older values that were returned as under lag, by reads that certainly followed the write.
	CaughtUp int
	// PromptKeys counts the keys on which such a read came straight after the write,
	// unless the older value merely stayed, as a default that something restores would.
	PromptKeys int
	// Fills counts how often a request failed whose attempt to fill a key met an error.
	Fills stats.Tally
	// EqualSaves counts the forks whose two saves had the same content.
	EqualSaves int
	// StaleReloads counts the reloads that returned an older value, and ReloadKeys their keys.
	StaleReloads, ReloadKeys int
	// Vanished counts the keys that were found, then missed and never found again.
	// FewestHits is the least number of times that one of them had been found.
	Vanished, FewestHits int
	// MissedKeys counts the keys that were missed before their TTL.
	MissedKeys int
	// Flickers says that some key was missed before it had ever been found, or came back after a miss.
	Flickers bool
}

// storeTally counts keys, but for its last two fields.
type storeTally struct {
	// written keys are compared if a read could be set against a write, and looked at if any read followed one.
	written, compared, looked int
	opaque                    int // written with a value that cannot be compared
	// Garbled keys showed a value that no recorded call wrote. Those that are also unmatched never showed another.
	Garbled, unmatched int
	matched            int // showed a value that a recorded call wrote
	// Inherited keys were found before any recorded write, and Deleted ones have a recorded delete.
	Inherited, Deleted   int
	hits, foreignReloads int
}

// Written counts the keys that a recorded call wrote.
func (t storeTally) Written() int { return t.written }

// KeepsBytes reports whether the store's keys return the very bytes that were
// written.
func (t storeTally) KeepsBytes() bool { return t.matched > 0 && t.unmatched == 0 }

// Reformats reports whether some key never returns the bytes that were written.
func (t storeTally) Reformats() bool { return t.unmatched > 0 }

// HasRace reports whether some reload returned a value that only another request wrote.
func (t storeTally) HasRace() bool { return t.foreignReloads > 0 }

func (t *storeTally) addKey(reg *index.Register, key *Key, l *life) {
	count := func(n *int, holds bool) {
		if holds {
			*n++
		}
	}
	first := &reg.Calls[0]
	written := slices.ContainsFunc(reg.Writes, func(i int32) bool {
		return !reg.Calls[i].Is(diag.Append|diag.Failed) && reg.Calls[i].Kind == diag.Write
	})
	count(&t.written, written)
	count(&t.compared, l.compared)
	count(&t.looked, written && l.looked && (reg.Comparable || !slices.ContainsFunc(reg.Calls, func(a index.Access) bool { return a.Kind == diag.Read })))
	count(&t.Garbled, key.HasGarbage)
	count(&t.unmatched, key.HasGarbage && !key.Matches)
	count(&t.Inherited, written && !first.Mutates() && !first.Absent())
	count(&t.matched, key.Matches)
	count(&t.Deleted, l.deleted)
	count(&t.opaque, written && !reg.Comparable)
}

func (t *storeTally) add(other *storeTally) {
	t.written, t.compared, t.looked, t.opaque = t.written+other.written, t.compared+other.compared, t.looked+other.looked, t.opaque+other.opaque
	t.Garbled, t.unmatched, t.Inherited = t.Garbled+other.Garbled, t.unmatched+other.unmatched, t.Inherited+other.Inherited
	t.matched += other.matched
	t.Deleted, t.hits, t.foreignReloads = t.Deleted+other.Deleted, t.hits+other.hits, t.foreignReloads+other.foreignReloads
}

func newStores() *Stores {
	return &Stores{
		crossed: map[site]bool{}, paths: map[Path]bool{}, writers: map[index.Wrapper]bool{}, tallies: map[index.Wrapper]*storeTally{},
		summaries: map[index.Wrapper]*Store{}, misses: map[[2]index.Wrapper]int{}, errors: map[index.Wrapper][]diag.Time{},
	}
}

// addExchange takes note that a read returned a write's value.
func (s *Stores) addExchange(write, read *index.Access) {
	path := pathOf(write, read)
	slot := &s.recent[path.hash()%uint64(len(s.recent))]
	if *slot != path {
		*slot, s.paths[path] = path, true
		s.wrappers.join(path.from.wrapper(), path.to.wrapper())
	}
}

func (s *Stores) addWrappers(reg *index.Register) {
	if reg.OneStore {
		return
	}
	for i := range reg.Calls {
		a := &reg.Calls[i]
		s.writers[a.Wrapper()] = s.writers[a.Wrapper()] || a.Mutates()
	}
}

// separate numbers the stores, if wrappers that never exchanged a value use the
// same keys. A wrapper that only reads may be a replica, so it stays with the first store.
func (s *Stores) separate() map[index.Wrapper]diag.Store {
	lowest, first := map[index.Wrapper]diag.Store{}, diag.Store(1<<16-1)
	for wrapper, writes := range s.writers {
		store := s.wrappers.find(wrapper)
		number, seen := lowest[store]
		if writes && (!seen || wrapper.Store < number) {
			lowest[store], first = wrapper.Store, min(first, wrapper.Store)
		}
	}
	var numbers map[index.Wrapper]diag.Store
	for wrapper := range s.writers {
		number := lowest[s.wrappers.find(wrapper)]
		if number <= first {
			continue
		}
		if numbers == nil {
			numbers = map[index.Wrapper]diag.Store{}
		}
		numbers[wrapper] = number
	}
	return numbers
}

// linkSites joins the sites that exchanged a value, once it is known which wrappers lead to one store.
func (s *Stores) linkSites() {
	for path := range s.paths {
		s.sites.join(s.inStore(path.from), s.inStore(path.to))
		if path.from.Instance != path.to.Instance {
			s.crossed[s.inStore(path.to)] = true
		}
	}
}

// inOneStore reports whether a stale read is known to have gone to the store of the write that it missed.
func (f *Facts) inOneStore(stale *StaleRead) bool {
	expected := f.Lost(stale.Read.Actor) || stale.Read.Is(diag.Shadow)
	return f.Stores.SharedByInstances(stale.Path, stale.Key) && (f.Stores.SharedBySites(stale.Path) || expected)
}

// summarize adds up what the keys of each store show.
func (s *Stores) summarize(f *Facts) {
	for wrapper, tally := range s.tallies {
		entry(s.summaries, s.wrappers.find(wrapper)).add(tally)
	}
	s.summarizeStaleReads(f)
	s.summarizeMisses(f)
	for _, fork := range f.Forks {
		if fork.SameContent {
			entry(s.summaries, s.storeOf(fork.Save)).EqualSaves++
		}
	}
	for _, e := range f.StoreErrors {
		if e.Filling {
			entry(s.summaries, s.storeOf(e.Call)).Fills.Add(len(f.Sufferers(e.Call)) > 0)
		}
		if !e.Call.Is(diag.Canceled) && !e.Contended {
			s.errors[s.storeOf(e.Call)] = append(s.errors[s.storeOf(e.Call)], e.Call.Start)
		}
	}
	for _, times := range s.errors {
		slices.Sort(times)
	}
}

func (s *Stores) summarizeStaleReads(f *Facts) {
	type value struct{ key, value diag.ID }
	counted, prompt, reloaded := map[value]bool{}, map[diag.ID]bool{}, map[diag.ID]bool{}
	for i := range f.StaleReads {
		stale := &f.StaleReads[i]
		store, older := entry(s.summaries, s.storeOf(stale.Read)), value{stale.Read.Key, stale.Read.Value}
		if !f.inOneStore(stale) || !f.Coverage.Whole(stale.Missed.Op, stale.Read.Op) {
			continue
		}
		ordered := f.Clocks.Before(stale.Missed, stale.Read) != Unordered || stale.InCircle
		if stale.CatchesUp && ordered && !counted[older] {
			store.CaughtUp, counted[older] = store.CaughtUp+1, true
		}
		if stale.Prompt && (!stale.Stays || stale.SavedOver) && ordered && len(stale.Rewrites) == 0 && !prompt[older.key] {
			store.PromptKeys, prompt[older.key] = store.PromptKeys+1, true
		}
		if stale.Reload() {
			store.StaleReloads++
			if !reloaded[older.key] {
				store.ReloadKeys, reloaded[older.key] = store.ReloadKeys+1, true
			}
		}
	}
}

func (s *Stores) summarizeMisses(f *Facts) {
	counted, missed := map[diag.ID]bool{}, map[diag.ID]bool{}
	for i := range f.Misses {
		m := &f.Misses[i]
		store := entry(s.summaries, s.storeOf(m.Read))
		if m.Expired {
			continue
		}
		s.misses[[2]index.Wrapper{s.wrappers.find(m.Path.from.wrapper()), s.storeOf(m.Read)}]++
		if !missed[m.Read.Key] {
			store.MissedKeys, missed[m.Read.Key] = store.MissedKeys+1, true
		}
		switch {
		case m.Hits == 0 || m.Returned.Op != nil:
			store.Flickers = true
		case !counted[m.Read.Key]:
			if store.Vanished == 0 || m.Hits < store.FewestHits {
				store.FewestHits = m.Hits
			}
			store.Vanished, counted[m.Read.Key] = store.Vanished+1, true
		}
	}
}

func (s *Stores) storeOf(c index.Call) index.Wrapper {
	return s.wrappers.find(index.WrapperOf(c.Instance, c.Store))
}

func (s *Stores) inStore(place site) site {
	store := s.wrappers.find(place.wrapper())
	return site{store.Instance, store.Store, place.number}
}

// Of returns what is known about the store that a call went to.
func (s *Stores) Of(c index.Call) Store { return valueAt(s.summaries, s.storeOf(c)) }

// SharedByInstances reports whether the two ends of a path are one instance, or
// two that are known to share the store. Where spans do not name their wrapper,
// instances that share their sessions may each have a cache beside them, so the
// key or the reading site must have got a value from another instance.
func (s *Stores) SharedByInstances(p Path, key *Key) bool {
	if p.OneInstance() {
		return true
	}
	return s.wrappers.same(p.from.wrapper(), p.to.wrapper()) && (p.to.Store != 0 || key.Crosses || s.crossed[s.inStore(p.to)])
}

// SharedBySites reports whether the two ends of a path are known to be one store within their program.
func (s *Stores) SharedBySites(p Path) bool {
	if p.from.Store != 0 && p.to.Store != 0 {
		return p.from.Store == p.to.Store || s.wrappers.same(p.from.wrapper(), p.to.wrapper())
	}
	return s.sites.same(s.inStore(p.from), s.inStore(p.to)) || p.from.Store == p.to.Store && p.from.number == p.to.number
}

// FoundAtHome reports whether any key was found in the store at which a path begins.
func (s *Stores) FoundAtHome(p Path) bool {
	return valueAt(s.summaries, s.wrappers.find(p.from.wrapper())).hits > 0
}

// FollowsInstance reports whether, beyond chance, keys are found where they
// were written and missed at the other end of the path.
func (s *Stores) FollowsInstance(p Path) bool {
	home, away := s.wrappers.find(p.from.wrapper()), s.wrappers.find(p.to.wrapper())
	missedAway, missedHome := s.misses[[2]index.Wrapper{home, away}], s.misses[[2]index.Wrapper{home, home}]
	atHome := stats.Tally{Count: missedHome, Total: missedHome + valueAt(s.summaries, home).hits}
	return home != away && stats.Excess(stats.Tally{Count: missedAway, Total: missedAway}, atHome) < policy.Chance
}

// HasUnrecordedWriter reports whether a call's store shows the work of a writer
// that the history lacks: a value that no recorded call wrote, or a key that was
// there before any write although every instance is recorded from its start.
func (f *Facts) HasUnrecordedWriter(c index.Call) bool {
	store := f.Stores.Of(c)
	fromStart := !f.Coverage.of(c.Instance).joinedLate
	return store.Garbled > 0 || store.Inherited > 0 && fromStart
}

// FailsAround reports whether the store returned an error near the time of a call.
func (s *Stores) FailsAround(c index.Call) bool {
	times := s.errors[s.storeOf(c)]
	n, _ := slices.BinarySearch(times, c.Start.Add(-policy.Outage))
	return n < len(times) && times[n] <= c.End.Add(policy.Outage)
}
