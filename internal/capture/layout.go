package capture

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// layout is what stands around the id in a session's key.
type layout struct{ prefix, suffix string }

// layoutOf finds id in key. A short id must be a whole field of the key.
func layoutOf(key, id string) (layout, bool) {
	const long = 12
	if key == id {
		return layout{}, id != ""
	}
	start := strings.LastIndex(key, id)
	if id == "" || start < 0 {
		return layout{}, false
	}
	l := layout{key[:start], key[start+len(id):]}
	wholeField := tailLength(l.prefix, isAlphanumeric) == 0 && (l.suffix == "" || isSeparator(l.suffix[0]))
	return l, wholeField || len(id) >= long
}

// idShape is what some session ids have in common. The zero value fits none.
type idShape struct {
	shortest, longest int
	uuid              bool // all end in a UUID
}

func (s idShape) fits(id string) bool {
	return id != "" && s.shortest <= len(id) && len(id) <= s.longest && (!s.uuid || endsInUUID(id))
}

func (s idShape) with(id string) idShape {
	if s.longest == 0 {
		return idShape{len(id), len(id), endsInUUID(id)}
	}
	return idShape{min(s.shortest, len(id)), max(s.longest, len(id)), s.uuid && endsInUUID(id)}
}

// place is where an initialize has saved its session.
type place struct {
	layout
	store *identity
	ids   idShape
}

func (p *place) isIn(store *Store) bool {
	return p.store == store.identity || p.store.replicates(store.identity)
}

// maxPlaces bounds what is known. The oldest makes way, and the next initialize brings it back.
const maxPlaces = 32

// knowledge is what initialize requests have shown. It never changes once shared.
type knowledge struct {
	ids        idShape
	places     []place
	stateless  bool    // an initialize issued no id
	path       string  // on which the first id was issued
	otherPaths *Recent // nil until there are any
}

func (k *knowledge) issuesIDs() bool { return k.ids.longest > 0 }

func (k *knowledge) issuesIDsOn(path string) bool {
	if k.issuesIDs() && path == k.path {
		return true
	}
	if k.otherPaths == nil {
		return false
	}
	_, found := k.otherPaths.Get(hashID(path))
	return found
}

// keeps reports whether store has sessions with ids like id, under keys of that layout.
func (k *knowledge) keeps(l layout, store *Store, id string) bool {
	return slices.ContainsFunc(k.places, func(p place) bool { return p.layout == l && p.ids.fits(id) && p.isIn(store) })
}

// holdsSession reports whether the key of a call has the form of some session's.
// A key that is only an id says little, so it must also look random and be in the sessions' store.
func (k *knowledge) holdsSession(n *note) bool {
	return slices.ContainsFunc(k.places, func(p place) bool {
		id, hasPrefix := strings.CutPrefix(n.key, p.prefix)
		id, hasSuffix := strings.CutSuffix(id, p.suffix)
		return hasPrefix && hasSuffix && p.ids.fits(id) && strongID(id) &&
			(p.layout != layout{} || p.isIn(n.store) && endsInRandomID(trimSeparators(id)))
	})
}

// Layouts is what one handler's initialize requests have shown about its
// sessions. The zero value is ready, and it is safe for concurrent use.
type Layouts struct {
	mu    sync.Mutex // held by writers
	known atomic.Pointer[knowledge]
}

// everyHandler joins the places of all handlers, for calls that have no request.
var everyHandler Layouts

var nothingKnown knowledge

func (ls *Layouts) load() *knowledge {
	if ls != nil {
		known := ls.known.Load()
		if known != nil {
			return known
		}
	}
	return &nothingKnown
}

func (ls *Layouts) update(change func(*knowledge)) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	known := *ls.load()
	change(&known)
	ls.known.Store(&known)
}

// IssuesIDs reports whether the handler has issued a session id at all, and on that path.
func (ls *Layouts) IssuesIDs(path string) (anywhere, there bool) {
	known := ls.load()
	return known.issuesIDs(), known.issuesIDsOn(path)
}

// SawStateless takes note of an initialize that succeeded and issued no id.
func (ls *Layouts) SawStateless() {
	if !ls.load().stateless {
		ls.update(func(k *knowledge) { k.stateless = true })
	}
}

func (ls *Layouts) learnID(id, path string) {
	known := ls.load()
	if known.ids.fits(id) && known.issuesIDsOn(path) {
		return
	}
	ls.update(func(k *knowledge) {
		if !k.issuesIDs() {
			k.path = strings.Clone(path)
		}
		if path != k.path {
			if k.otherPaths == nil {
				k.otherPaths = new(Recent)
			}
			k.otherPaths.Put(hashID(path), 0)
		}
		k.ids = k.ids.with(id)
	})
}

func (ls *Layouts) learnPlace(l layout, store *Store, id string) {
	if ls.load().keeps(l, store, id) {
		return
	}
	ls.update(func(k *knowledge) {
		learned := place{layout: layout{strings.Clone(l.prefix), strings.Clone(l.suffix)}, store: store.identity}
		var others []place
		for _, p := range k.places {
			if p.layout == l && p.store == store.identity {
				learned.ids = p.ids
			} else {
				others = append(others, p)
			}
		}
		learned.ids = learned.ids.with(id)
		others = append(others, learned)
		k.places = others[max(0, len(others)-maxPlaces):]
	})
}
