package capture_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/capture"
)

func isPlain(name string) bool {
	key, value := store.Key(name), []byte("482913")
	return key.ID == diag.Pseudonym(name) || key.Fingerprint(value) == diag.Fingerprint(name, value)
}

func TestGuessableKeysGetTheSecret(t *testing.T) {
	for _, key := range []string{
		"otp:user:734112", "", "s1", "user:alice@example.com", "christopher.szczepanski1985@mail.example.com",
		"password-reset:customer:000000734112", "otp_user_734112_password_reset", "passwordResetTokenForUser734112",
		"card:4111111111111111", "invoice20240101123456789012", fmt.Sprintf("%032x", 734112), "phone:+4915123456789",
		"rate:2027-01-04T12:45:49Z", "ip:2001:db8:85a3::8a2e:370:7334", "code_a1b2c3d4_sent", "PASSWORD_RESET_USER_734112",
		"tenant:550e8400-e29b-41d4-a716-446655440000:otp:734112", "k8s-oauth2-login-user-734112",
	} {
		if isPlain(key) {
			t.Errorf("a dictionary would find %q", key)
		}
	}
}

func TestKeysOfRandomSessionIDsKeepTheirPlainPseudonym(t *testing.T) {
	const digits, lower, upper = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	const ids = 10_000
	rng := rand.New(rand.NewPCG(1, 1))
	draw := func(alphabet string, n int) string {
		id := make([]byte, n)
		for i := range id {
			id[i] = alphabet[rng.IntN(len(alphabet))]
		}
		return string(id)
	}
	hexes := func(n int) string { return draw(digits+"abcdef", n) }
	for _, format := range []struct {
		name   string
		draw   func() string
		misses int // a short id can look like words by chance
	}{
		{"UUID", func() string { return hexes(8) + "-" + hexes(4) + "-" + hexes(4) + "-" + hexes(4) + "-" + hexes(12) }, 0},
		{"32 hex digits", func() string { return hexes(32) }, 0},
		{"base32", func() string { return draw(upper+"234567", 26) }, 0},
		{"32 bytes in base64", func() string { return draw(digits+lower+upper+"-_", 43) + "=" }, 0},
		{"PHP's 26 characters", func() string { return draw(digits+lower[:22], 26) }, ids / 2000},
		{"nanoid", func() string { return draw(digits+lower+upper+"-_", 21) }, ids / 300},
	} {
		for _, layout := range []string{"%s", "session:%s", "mcp-session-%s", "app:{%s}:data"} {
			misses := 0
			for range ids {
				if !isPlain(fmt.Sprintf(layout, format.draw())) {
					misses++
				}
			}
			if misses > format.misses {
				t.Errorf("%s in %q: %d of %d count as guessable", format.name, layout, misses, ids)
			}
		}
	}
}

func TestSharedSecret(t *testing.T) {
	const name = "otp:user:734112"
	under := func(secret string) capture.Key {
		t.Setenv(capture.SecretVariable, secret)
		return newStore().Key(name)
	}
	local, shared, other := under(""), under("one"), under("two")
	mac := hmac.New(sha256.New, []byte("one"))
	mac.Write([]byte(name))
	if want := hex.EncodeToString(mac.Sum(nil)[:8]); shared.ID.String() != want || shared.Local {
		t.Errorf("got %s, local %v; want %s", shared.ID, shared.Local, want)
	}
	if !local.Local || local.ID != under("").ID {
		t.Error("without the variable, the stores of a process share a local secret")
	}
	again, value := under("one"), []byte("482913")
	if f := shared.Fingerprint(value); f != again.Fingerprint(value) || f == other.Fingerprint(value) || f == shared.Fingerprint(nil) {
		t.Error("a fingerprint must depend on the secret and the value, and on nothing else")
	}
	if key := newStore().Key("session:" + session); key.ID != diag.Pseudonym("session:"+session) || key.Local {
		t.Error("the secret changed a session's key")
	}
}
