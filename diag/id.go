package diag

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"time"

	"github.com/zeebo/xxh3"
)

// Time is nanoseconds since the Unix epoch on the recording process's clock.
type Time int64

// TimeOf converts t.
func TimeOf(t time.Time) Time { return Time(t.UnixNano()) }

// Add returns t moved by d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Std converts t back.
func (t Time) Std() time.Time { return time.Unix(0, int64(t)) }

// ID stands in for a session id, a key or a value. Zero means none.
type ID uint64

// Pseudonym returns the first 64 bits of the SHA-256 of a session id or key.
// The empty string has none.
func Pseudonym(secret string) ID {
	if secret == "" {
		return 0
	}
	var buf [128]byte
	sum := sha256.Sum256(append(buf[:0], secret...))
	return ID(binary.BigEndian.Uint64(sum[:]))
}

// Fingerprint identifies a value within its key. The raw key seeds it, so a
// reader who has only the pseudonym cannot test guesses at the value.
func Fingerprint(key string, value []byte) ID {
	return ID(xxh3.HashSeed(value, xxh3.HashString(key)) | 1)
}

// ParseID reads the 16 hex digits that [ID.String] writes.
func ParseID(text []byte) (ID, bool) {
	if len(text) != 16 {
		return 0, false
	}
	high, highOK := parseHex(text[:8])
	low, lowOK := parseHex(text[8:])
	if !highOK || !lowOK {
		return 0, false
	}
	return ID(high)<<32 | ID(low), true
}

// parseHex reads eight hex digits. It works on all of them at once, since a span has about a hundred.
func parseHex(text []byte) (n uint32, ok bool) {
	const each, high = 0x0101010101010101, 0x8080808080808080
	w := binary.BigEndian.Uint64(text)
	// Adding 0x80-c to a byte sets its high bit if the byte is at least c.
	digits := (w + (0x80-'0')*each) &^ (w + (0x7f-'9')*each) & high
	lower := w | 0x20*each
	letters := (lower + (0x80-'a')*each) &^ (lower + (0x7f-'f')*each) & high
	v := w&(0x0f*each) + letters>>7*9
	v = (v | v>>4) & 0x00ff00ff00ff00ff
	v = (v | v>>8) & 0x0000ffff0000ffff
	return uint32(v | v>>16), (digits|letters)&^w == high
}

// String returns 16 hex digits.
func (id ID) String() string { return string(id.appendHex(make([]byte, 0, 16))) }

func (id ID) appendHex(dst []byte) []byte {
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], uint64(id))
	return hex.AppendEncode(dst, raw[:])
}

// Instance identifies a process, and so a clock. Zero means unknown.
type Instance uint32

// ParseInstance reads the 8 hex digits that [Instance.String] writes, and
// hashes any other name.
func ParseInstance(text []byte) Instance {
	if len(text) == 0 {
		return 0
	}
	if len(text) == 8 {
		n, ok := parseHex(text)
		if ok && n != 0 {
			return Instance(n)
		}
	}
	return Instance(xxh3.Hash(text) | 1)
}

// String returns 8 hex digits, or "" for an unknown instance.
func (i Instance) String() string {
	if i == 0 {
		return ""
	}
	return ID(i).String()[8:]
}

// Source is the identity of one instance. A program needs one only to run
// several instances in a single process: see httpmw.WithSource.
type Source struct{ instance Instance }

// NewSource returns a source with a random instance id.
func NewSource() *Source { return &Source{1 + rand.N[Instance](math.MaxUint32)} }

// Instance returns the source's id.
func (s *Source) Instance() Instance { return s.instance }
