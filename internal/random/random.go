// Package random makes text that nobody can guess.
package random

import (
	"crypto/rand"
	"encoding/base32"
)

var letters = base32.StdEncoding.WithPadding(base32.NoPadding)

// Text returns 128 random bits as 26 capital letters and digits.
func Text() string {
	var bits [16]byte
	if _, err := rand.Read(bits[:]); err != nil {
		panic("the system has no source of randomness: " + err.Error())
	}
	return letters.EncodeToString(bits[:])
}
