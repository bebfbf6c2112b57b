package capture

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"os"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/random"
)

// SecretVariable names the environment variable that holds the instances' shared secret.
const SecretVariable = "MCPDIAG_SECRET"

// secret goes into the pseudonyms and fingerprints of all keys but those of sessions.
type secret struct {
	local bool      // no other process has it
	macs  sync.Pool // of *mac
}

// mac is an HMAC-SHA256 with room for its input and output.
type mac struct {
	hash.Hash
	room []byte
}

func newSecret(text string, local bool) *secret {
	s := &secret{local: local}
	s.macs.New = func() any { return &mac{Hash: hmac.New(sha256.New, []byte(text))} }
	return s
}

var localSecret = newSecret(random.Text(), true)

func secretFromEnvironment() *secret {
	text := os.Getenv(SecretVariable)
	if text != "" {
		return newSecret(text, false)
	}
	return localSecret
}

func (s *secret) sign(text string) (sum [sha256.Size]byte) {
	m := s.macs.Get().(*mac)
	defer s.macs.Put(m)
	m.Reset()
	m.room = append(m.room[:0], text...)
	m.Write(m.room)
	m.room = m.Sum(m.room[:0])
	copy(sum[:], m.room)
	return sum
}

// Key is a key of one store. Its ID and fingerprints are for use within the
// process: [Recorder.Publish] turns them into what may leave it.
type Key struct {
	// Name is the key as the program gave it.
	Name string
	// ID tells it from other keys.
	ID diag.ID

	store *Store
	seed  uint64 // of its fingerprints
}

// Key returns a key of the store.
func (s *Store) Key(name string) Key {
	full := name
	if s.namespace != "" {
		full = s.namespace + name
	}
	return Key{Name: name, ID: diag.ID(hashID(full) | 1), store: s, seed: xxh3.HashString(full)}
}

// Fingerprint identifies a value within the key. It equals [diag.Fingerprint].
func (k *Key) Fingerprint(value []byte) diag.ID {
	if k.store.canonical != nil {
		value = k.store.canonical(value)
	}
	return diag.ID(xxh3.HashSeed(value, k.seed) | 1)
}

// pseudonym is how a key is named outside the process.
type pseudonym struct {
	id        diag.ID
	secret    *secret           // nil for a session's key
	signature [sha256.Size]byte // under the secret; id reveals only its first 8 bytes
}

func (s *Store) pseudonym(name string, plain bool) pseudonym {
	if plain {
		return pseudonym{id: diag.Pseudonym(s.namespace + name)}
	}
	signature := s.secret.sign(s.namespace + name)
	return pseudonym{diag.ID(binary.BigEndian.Uint64(signature[:])), s.secret, signature}
}

// apply rewrites the key, the field and the fingerprint of a call.
func (p *pseudonym) apply(e *diag.Entry) {
	e.Key = p.id
	if p.secret == nil {
		return
	}
	if p.secret.local {
		e.Flags |= diag.LocalKey
	}
	e.Value, e.Field = p.seal(e.Value), p.seal(e.Field)
}

// seal makes a fingerprint or a field's ID rest on the secret.
func (p *pseudonym) seal(id diag.ID) diag.ID {
	if id == 0 {
		return 0
	}
	var input [sha256.Size + 8]byte
	copy(input[:], p.signature[:])
	binary.BigEndian.PutUint64(input[sha256.Size:], uint64(id))
	sum := sha256.Sum256(input[:])
	return diag.ID(binary.BigEndian.Uint64(sum[:]) | 1)
}
