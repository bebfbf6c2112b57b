package capture

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpdiag/mcpdiag/diag"
)

// standing is how far a session id can be believed. A client can send any id,
// such as "user:alice", to pass another key off as its session's.
type standing uint32

const (
	suspect  standing = iota // it could be any key, or the end of one
	word                     // a guessable word such as "s1", which a simple server may use
	credible                 // a random id, perhaps issued by another instance
	issued                   // this process issued it
)

var (
	// knownIDs holds the standing of the recent ids that are random or issued.
	knownIDs Recent
	idSeed   = maphash.MakeSeed()
)

// keyPunctuation marks a key such as "user:" and a UUID, which a client may know.
const keyPunctuation = ":/@|#"

func hashID(id string) uint64 { return maphash.String(idSeed, id) }

// standingOf judges an id that a request carried, and remembers a random one.
func standingOf(id string) standing {
	if id == "" {
		return suspect
	}
	hash := hashID(id)
	if known, ok := knownIDs.Get(hash); ok {
		return standing(known)
	}
	switch {
	case !strings.ContainsAny(id, keyPunctuation) && endsInRandomID(trimSeparators(id)):
		knownIDs.Put(hash, uint32(credible))
		return credible
	case tailLength(id, isWord) == len(id):
		return word
	}
	return suspect
}

// Session returns the pseudonym of the recent session whose id is in the key, or
// zero. It is for a call that has no request to name its session.
func (k *Key) Session() diag.ID {
	known := func(id string) bool {
		_, ok := knownIDs.Get(hashID(id))
		return ok
	}
	if known(k.Name) {
		return diag.Pseudonym(k.Name)
	}
	for _, prefix := range k.store.prefixes {
		if id, ok := strings.CutPrefix(k.Name, prefix); ok && known(id) {
			return diag.Pseudonym(id)
		}
	}
	if k.guessable {
		return 0
	}
	const maxID = 256
	for _, head := range [...]string{k.Name, trimSeparators(k.Name), withoutLastField(k.Name)} {
		for start := max(0, len(head)-maxID); start+minRandom <= len(head); start++ {
			if known(head[start:]) {
				return diag.Pseudonym(head[start:])
			}
		}
	}
	return 0
}

// layout is what stands around the id in a session's key.
type layout struct{ prefix, suffix string }

// layoutOf finds id in key. A short id must be a whole field of the key.
func layoutOf(key, id string) (layout, bool) {
	const long = 12
	start := strings.LastIndex(key, id)
	if id == "" || start < 0 {
		return layout{}, false
	}
	l := layout{key[:start], key[start+len(id):]}
	wholeField := tailLength(l.prefix, isAlphanumeric) == 0 && (l.suffix == "" || isSeparator(l.suffix[0]))
	return l, wholeField || len(id) >= long
}

// maxLayouts bounds [Layouts]. The oldest makes way, and the next initialize brings it back.
const maxLayouts = 32

// Layouts is what one handler's initialize requests have shown about its
// sessions. The zero value is ready, and it is safe for concurrent use.
type Layouts struct {
	issuesIDs atomic.Bool
	mu        sync.RWMutex
	written   []layout
}

func (ls *Layouts) has(l layout) bool {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return slices.Contains(ls.written, l)
}

func (ls *Layouts) learn(l layout) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if slices.Contains(ls.written, l) {
		return
	}
	if len(ls.written) == maxLayouts {
		ls.written = slices.Delete(ls.written, 0, 1)
	}
	ls.written = append(ls.written, layout{strings.Clone(l.prefix), strings.Clone(l.suffix)})
}

// session is the session of one request.
type session struct {
	id        string
	pseudonym diag.ID // once asked for
	standing  standing
	fresh     bool // this request issued the id
	layouts   *Layouts
}

// learn takes note of a call that changed a key.
//
// The key of an initialize shows where sessions are kept. A handler that has
// never issued an id may still keep sessions under words that its clients
// choose, and shows that by saving one. It reports whether owns may have changed.
func (s *session) learn(n *note) bool {
	l, holdsID := layoutOf(n.key, s.id)
	switch {
	case !holdsID:
		return false
	case s.fresh:
		s.layouts.learn(l)
		return true
	case s.standing == word && !s.layouts.issuesIDs.Load() && s.expects(l, n.store):
		s.standing = credible
		return true
	}
	return false
}

// owns reports whether a call is on a key of the session.
func (s *session) owns(n *note) bool {
	if n.session != "" {
		return n.session == s.id
	}
	l, holdsID := layoutOf(n.key, s.id)
	return holdsID && s.standing >= credible && s.expects(l, n.store)
}

// expects reports whether store keeps sessions under keys of that layout.
func (s *session) expects(l layout, store *Store) bool {
	switch {
	case l.suffix == "" && slices.Contains(store.prefixes, l.prefix):
		return true
	case store.cookies && s.standing != issued:
		return false
	}
	return l == layout{} || s.layouts.has(l)
}
