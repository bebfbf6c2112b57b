package capture

import (
	"cmp"
	"strings"
	"sync"

	"github.com/mcpdiag/mcpdiag/diag"
)

// A key is published under a plain hash only if it holds a session id, which
// nobody can guess. Any other key gets the secret, however random it looks. The
// choice is made when a key is first published, and then kept.

// maxDeferred bounds the spans that one request holds back.
const maxDeferred = 128

// Names is the text of the pseudonyms of a call's key and of its request's session.
type Names struct{ Key, Session string }

// published is the key that a request published last. Its next call is mostly on the same one.
type published struct {
	name  string
	store *Store
	pseudonym
	text string
}

func (p *published) is(key *Key) bool { return p.store == key.store && p.name == key.Name }

// Publish gives a call on key the pseudonym and fingerprint that may leave the
// process. Owner is the session as for [Recorder.Add]. It works on a nil or closed recorder.
func (r *Recorder) Publish(key *Key, owner string, e *diag.Entry) Names {
	n := note{key: key.Name, session: owner, store: key.store}
	if !r.lock() {
		p := new(session).pseudonymOf(&n, e)
		p.apply(e)
		return Names{Key: p.id.String()}
	}
	defer r.mu.Unlock()
	own, last := &r.session, &r.published
	if own.text == "" && own.id != "" {
		own.text = own.ownPseudonym().String()
	}
	if !last.is(key) {
		*last = published{key.Name, key.store, own.pseudonymOf(&n, e), own.text}
		if last.id != own.pseudonym || own.id == "" {
			last.text = last.id.String()
		}
	}
	last.apply(e)
	return Names{last.text, own.text}
}

// Issuer is the HTTP side of a request.
type Issuer interface {
	// MayIssue reports whether the response may bring a new session id.
	MayIssue() bool
}

// Undecided reports whether key may yet turn out to be the session's, before
// the response begins: its id has to be issued, or found in the store.
func (r *Recorder) Undecided(key *Key, session string) bool {
	if len(key.Name) < minRandom || !r.lock() {
		return false
	}
	if r.issuer == nil || r.published.is(key) {
		r.mu.Unlock()
		return false
	}
	issuer, own := r.issuer, r.session
	r.mu.Unlock()
	if _, chosen := choices.get(key.ID); chosen {
		return false
	}
	mayHoldID := strongID(own.id) && strings.Contains(key.Name, own.id) || issuer.MayIssue()
	return mayHoldID && !own.isPlain(&note{key: key.Name, session: session, store: key.store})
}

// Defer arranges for [Recorder.Settle] to call publish, and reports whether it will.
func (r *Recorder) Defer(publish func()) bool {
	if !r.lock() {
		return false
	}
	defer r.mu.Unlock()
	if r.issuer == nil || len(r.deferred) == maxDeferred {
		return false
	}
	r.deferred = append(r.deferred, publish)
	return true
}

// Settle says that the request's session is known for good, and runs what was deferred.
func (r *Recorder) Settle() {
	if !r.lock() {
		return
	}
	deferred := r.deferred
	r.issuer, r.deferred = nil, nil
	r.mu.Unlock()
	for _, publish := range deferred {
		publish()
	}
}

// publishAll publishes a line, given a note for each call.
func (s *session) publishAll(line diag.Line, notes []note) {
	var p pseudonym
	for i := range line {
		n := &notes[i]
		if i == 0 || n.key != notes[i-1].key || n.store != notes[i-1].store {
			p = s.pseudonymOf(n, &line[i])
		}
		p.apply(&line[i])
	}
}

func (s *session) pseudonymOf(n *note, e *diag.Entry) pseudonym {
	if len(n.key) < minRandom {
		return n.store.pseudonym(n.key, false)
	}
	plain, chosen := choices.get(e.Key)
	if !chosen {
		plain = choices.keep(e.Key, s.isPlain(n))
		if !plain && e.Kind == diag.Write && s.layouts == nil {
			strays.add(n)
		}
	}
	if plain && n.key == s.id && n.store.namespace == "" {
		return pseudonym{id: s.ownPseudonym()}
	}
	return n.store.pseudonym(n.key, plain)
}

// isPlain reports whether the key of a call is known to hold a session id.
func (s *session) isPlain(n *note) bool {
	id := cmp.Or(n.session, s.id)
	if strongID(id) && strings.Contains(n.key, id) && (n.session != "" || s.isReal()) {
		realIDs.Put(hashID(id), 0)
		return true
	}
	if n.store.cookies {
		return endsInCookieID(n.key)
	}
	for _, prefix := range n.store.prefixes {
		if id, ok := strings.CutPrefix(n.key, prefix); ok && prefix != "" && strongID(id) {
			return true
		}
	}
	return isNamedSessionKey(n.key) || everyHandler.load().holdsSession(n) || idIn(n.key, &realIDs) != ""
}

// isReal reports whether the request's id is taken for one that a server issued.
// If any id were, a client could have any key published under a plain hash.
func (s *session) isReal() bool {
	_, found := realIDs.Get(hashID(s.id))
	if found || s.standing == issued {
		return true
	}
	known := s.layouts.load()
	if !known.issuesIDs() {
		return !known.stateless // nothing shows yet what this server's ids are like
	}
	return len(known.places) == 0 && known.ids.fits(s.id) && !s.offRoute
}

// choices holds, for the keys published last, whether their hash is plain.
var choices memory

// generation is the least number of keys that a memory holds.
const generation = 1 << 15

// memory keeps a choice for each key, and forgets those unused for a generation.
type memory struct {
	mu           sync.RWMutex
	young, older map[diag.ID]bool
}

func (m *memory) get(key diag.ID) (choice, known bool) {
	m.mu.RLock()
	choice, known = m.young[key]
	fading := false
	if !known {
		choice, fading = m.older[key]
	}
	m.mu.RUnlock()
	if fading {
		return m.keep(key, choice), true
	}
	return choice, known
}

// keep stores a choice and returns it, unless another goroutine's came first.
func (m *memory) keep(key diag.ID, choice bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if first, known := m.young[key]; known {
		return first
	}
	if m.young == nil { // all the room at once, about 2 MB, so that the footprint stays flat
		m.young, m.older = make(map[diag.ID]bool, generation), make(map[diag.ID]bool, generation)
	}
	if len(m.young) == generation {
		m.young, m.older = m.older, m.young
		clear(m.young)
	}
	m.young[key] = choice
	return choice
}

// strays holds the last new keys that were written outside any request. One of
// them may be the work of an initialize that did not pass its context on.
var strays strayWrites

type strayWrites struct {
	mu    sync.Mutex
	notes [16]note
	next  int
}

func (w *strayWrites) add(n *note) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.notes[w.next] = note{key: strings.Clone(n.key), store: n.store}
	w.next = (w.next + 1) % len(w.notes)
}

// teach learns from the keys that hold an id which has just been issued.
func (w *strayWrites) teach(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, n := range w.notes {
		if l, holdsID := layoutOf(n.key, id); holdsID {
			everyHandler.learnPlace(l, n.store, id)
		}
	}
}
