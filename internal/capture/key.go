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

// secret goes into the pseudonyms and fingerprints of guessable keys.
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
	if text := os.Getenv(SecretVariable); text != "" {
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

// Key is a key of one store. Only its ID may leave the process.
type Key struct {
	// Name is the key as the program gave it.
	Name string
	// ID is its pseudonym.
	ID diag.ID
	// Local says that ID and the fingerprints rest on a secret of this process.
	Local bool

	store     *Store
	full      string            // with the namespace
	guessable bool              // the secret is used
	signature [sha256.Size]byte // of a guessable key; ID reveals only its first 8 bytes
}

// Key gives a key its pseudonym. One that could be guessed gets the secret.
func (s *Store) Key(name string) Key {
	k := Key{Name: name, store: s, full: s.namespace + name, guessable: guessable(name)}
	if !k.guessable {
		k.ID = diag.Pseudonym(k.full)
		return k
	}
	k.signature, k.Local = s.secret.sign(k.full), s.secret.local
	k.ID = diag.ID(binary.BigEndian.Uint64(k.signature[:]))
	return k
}

// Fingerprint identifies a value within the key.
func (k *Key) Fingerprint(value []byte) diag.ID {
	if k.store.canonical != nil {
		value = k.store.canonical(value)
	}
	if !k.guessable {
		return diag.Fingerprint(k.full, value)
	}
	// XXH3 only shortens the value. SHA-256 under the signature is what hides it.
	short := xxh3.Hash128(value).Bytes()
	var input [len(k.signature) + len(short)]byte
	copy(input[:], k.signature[:])
	copy(input[len(k.signature):], short[:])
	sum := sha256.Sum256(input[:])
	return diag.ID(binary.BigEndian.Uint64(sum[:]) | 1)
}
