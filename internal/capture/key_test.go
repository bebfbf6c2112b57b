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

// published returns a write of the key as its span would show it.
func published(r *capture.Recorder, store *capture.Store, name, value string) diag.Entry {
	key := store.Key(name)
	e := diag.Entry{Op: diag.Op{Kind: diag.Write, Key: key.ID, Value: key.Fingerprint([]byte(value))}}
	r.Publish(&key, "", &e)
	return e
}

func isPlain(r *capture.Recorder, name string) bool {
	e := published(r, store, name, "482913")
	return e.Key == diag.Pseudonym(name) || e.Value == diag.Fingerprint(name, []byte("482913"))
}

func TestGuessableKeysGetTheSecret(t *testing.T) {
	for _, key := range []string{
		"otp:user:734112", "", "s1", "user:alice@example.com", "christopher.szczepanski1985@mail.example.com",
		"password-reset:customer:000000734112", "otp_user_734112_password_reset", "passwordResetTokenForUser734112",
		"card:4111111111111111", "invoice20240101123456789012", fmt.Sprintf("%032x", 734112), "phone:+4915123456789",
		"rate:2027-01-04T12:45:49Z", "ip:2001:db8:85a3::8a2e:370:7334", "code_a1b2c3d4_sent", "PASSWORD_RESET_USER_734112",
		"tenant:550e8400-e29b-41d4-a716-446655440000:otp:734112", "k8s-oauth2-login-user-734112",
		"otp:DE89370400440532013000", "otp:1HGCM82633A004352", "otp:YWxpY2VAZXhhbXBsZS5jb20", fmt.Sprintf("otp:%x", "alice@example.com"),
		fmt.Sprintf("otp:%x", sha256.Sum256([]byte("alice@example.com"))), "tenant:550e8400-e29b-41d4-a716-446655440000:734112",
		"otp:00000000-0000-0000-0000-000000734112", "otp:507f1f77bcf86cd799439011", "otp:550e8400-e29b-41d4-a716-446655440000",
		"550e8400-e29b-41d4-a716-446655440000", "session:00000000-0000-0000-0000-000000734112", "session:DE89370400440532013000",
	} {
		if isPlain(newRecorder(), key) {
			t.Errorf("a dictionary would find %q", key)
		}
	}
}

func TestKeysOfRandomSessionIDsKeepTheirPlainPseudonym(t *testing.T) {
	const digits, lower, upper = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	const ids = 2000
	rng := rand.New(rand.NewPCG(1, 1))
	draw := func(alphabet string, n int) string {
		id := make([]byte, n)
		for i := range id {
			id[i] = alphabet[rng.IntN(len(alphabet))]
		}
		return string(id)
	}
	hexes := func(n int) string { return draw(digits+"abcdef", n) }
	for name, draw := range map[string]func() string{
		"UUID":                func() string { return hexes(8) + "-" + hexes(4) + "-" + hexes(4) + "-" + hexes(4) + "-" + hexes(12) },
		"32 hex digits":       func() string { return hexes(32) },
		"base32":              func() string { return draw(upper+"234567", 26) },
		"32 bytes in base64":  func() string { return draw(digits+lower+upper+"-_", 43) + "=" },
		"PHP's 26 characters": func() string { return draw(digits+lower[:22], 26) },
		"nanoid":              func() string { return draw(digits+lower+upper+"-_", 21) },
	} {
		for _, layout := range []string{"%s", "session:%s", "mcp-session-%s", "app:{%s}:data"} {
			for range ids {
				id, r := draw(), capture.NewRecorder(nil, false)
				r.SetSession(id)
				if key := fmt.Sprintf(layout, id); !isPlain(r, key) || !isPlain(nil, key) {
					t.Fatalf("%s: %q got the secret", name, key)
				}
			}
		}
	}
}

func TestSharedSecret(t *testing.T) {
	const name = "otp:user:734112"
	under := func(secret, value string) diag.Entry {
		t.Setenv(capture.SecretVariable, secret)
		return published(nil, newStore(), name, value)
	}
	local, shared := under("", "482913"), under("one", "482913")
	mac := hmac.New(sha256.New, []byte("one"))
	mac.Write([]byte(name))
	if want := hex.EncodeToString(mac.Sum(nil)[:8]); shared.Key.String() != want || shared.Is(diag.LocalKey) {
		t.Errorf("got %+v; want %s", shared, want)
	}
	if !local.Is(diag.LocalKey) || local.Key != under("", "").Key {
		t.Error("without the variable, the stores of a process share a local secret")
	}
	if f := shared.Value; f != under("one", "482913").Value || f == under("two", "482913").Value || f == under("one", "").Value {
		t.Error("a fingerprint must depend on the secret and the value, and on nothing else")
	}
	const key = "session:3f9a1c52-7b0e-4d6a-9c21-8e5f0b7d4a13"
	if e := published(nil, newStore(), key, ""); e.Key != diag.Pseudonym(key) || e.Is(diag.LocalKey) {
		t.Error("the secret changed a session's key")
	}
}
