package capture

import (
	"hash/maphash"
	"slices"
	"strings"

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
	// realIDs holds the recent ids that were issued here or are taken for real.
	realIDs Recent
	idSeed  = maphash.MakeSeed()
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
	if _, known := knownIDs.Get(hashID(k.Name)); known {
		return diag.Pseudonym(k.Name)
	}
	for _, prefix := range k.store.prefixes {
		id, hasPrefix := strings.CutPrefix(k.Name, prefix)
		if _, known := knownIDs.Get(hashID(id)); hasPrefix && known {
			return diag.Pseudonym(id)
		}
	}
	return diag.Pseudonym(idIn(k.Name, &knownIDs))
}

// idIn returns the one of ids that ends key, or stands just before its last field.
func idIn(key string, ids *Recent) string {
	const maxID = 256
	for _, head := range [...]string{key, trimSeparators(key), withoutLastField(key)} {
		for start := max(0, len(head)-maxID); start+minRandom <= len(head); start++ {
			if _, found := ids.Get(hashID(head[start:])); found {
				return head[start:]
			}
		}
	}
	return ""
}

// session is the session of one request.
type session struct {
	id        string
	pseudonym diag.ID // once asked for
	text      string  // of pseudonym, once asked for
	standing  standing
	fresh     bool // this request issued the id
	offRoute  bool // the request is not known to be for the MCP endpoint
	prefixed  bool // a call had the id under a prefix that names sessions
	layouts   *Layouts
}

func (s *session) ownPseudonym() diag.ID {
	if s.pseudonym == 0 {
		s.pseudonym = diag.Pseudonym(s.id)
	}
	return s.pseudonym
}

// learn takes note of a call, and reports whether owns may have changed.
//
// The key that an initialize writes shows where sessions are kept. A handler that
// has never issued an id may still keep sessions under words that its clients
// choose, and shows that by saving one.
func (s *session) learn(e *diag.Entry, n *note) (changed bool) {
	l, holdsID := layoutOf(n.key, s.id)
	if !holdsID || n.session != "" {
		return false
	}
	known := s.layouts.load()
	switch {
	case s.fresh && e.Kind == diag.Write:
		s.layouts.learnPlace(l, n.store, s.id)
		everyHandler.learnPlace(l, n.store, s.id)
		return true
	case s.standing == issued:
	case len(known.places) > 0:
		found := !e.Mutates() && !e.Is(diag.Miss|diag.Failed)
		if found && known.keeps(l, n.store, s.id) && strongID(s.id) {
			realIDs.Put(hashID(s.id), 0)
		}
	case !s.prefixed && l.prefix != "" && (n.store.names(l) || namesSession(l.prefix)):
		s.prefixed, changed = true, true
	}
	if e.Kind == diag.Write && s.standing == word && !known.issuesIDs() && s.expects(l, n.store) {
		s.standing, changed = credible, true
	}
	return changed
}

// owns reports whether a call is on a key of the session.
func (s *session) owns(n *note) bool {
	if n.session != "" {
		return n.session == s.id
	}
	l, holdsID := layoutOf(n.key, s.id)
	return holdsID && !s.offRoute && s.standing >= credible && s.expects(l, n.store)
}

// expects reports whether store keeps the session under a key of that layout.
func (s *session) expects(l layout, store *Store) bool {
	known := s.layouts.load()
	switch {
	case store.names(l):
		return true
	case s.standing == issued && strongID(s.id): // no other key can hold this id by chance
		return l == layout{} || slices.ContainsFunc(known.places, func(p place) bool { return p.layout == l })
	case store.cookies && s.standing != issued:
		return false
	case len(known.places) > 0:
		return known.keeps(l, store, s.id)
	}
	return l == layout{} && !s.prefixed && (!known.issuesIDs() || known.ids.fits(s.id))
}

// names reports whether an option gives the store's sessions that layout.
func (s *Store) names(l layout) bool { return l.suffix == "" && slices.Contains(s.prefixes, l.prefix) }
