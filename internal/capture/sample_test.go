package capture

import (
	"encoding/base32"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestASessionsKeysAreKeptWithIt(t *testing.T) {
	const sessions = 2000
	random, tenth, half := rand.NewChaCha8([32]byte{}), SampleOf(0.1), SampleOf(0.5)
	for name, c := range map[string]struct {
		format func(raw []byte) string
		apart  int // how many keys may go their own way, because the id does not look random
	}{
		"UUID":      {func(b []byte) string { return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16]) }, 0},
		"hex":       {func(b []byte) string { return fmt.Sprintf("%x", b[:16]) }, 0},
		"base32":    {func(b []byte) string { return base32.StdEncoding.EncodeToString(b)[:26] }, 0},
		"base64url": {base64.RawURLEncoding.EncodeToString, sessions / 100},
	} {
		kept, apart := 0, 0
		for range sessions {
			raw := make([]byte, 32)
			_, _ = random.Read(raw)
			id := c.format(raw)
			for _, key := range []string{"app:sess:" + id, "mcp-session-" + id, "{" + id + "}:outbox"} {
				if tenth.Holds(key) != tenth.Holds(id) {
					apart++
				}
			}
			if tenth.Holds(id) {
				kept++
			}
			if tenth.Holds(id) && !half.Holds(id) {
				t.Errorf("the larger sample lacks %s", id)
			}
		}
		if apart > c.apart || kept < 160 || kept > 240 {
			t.Errorf("%s: %d of %d sessions are kept, and %d keys are apart from their session", name, kept, sessions, apart)
		}
	}
}

func TestKeysWithACommonEndAreKeptApart(t *testing.T) {
	for _, format := range []string{"%d", "user:%d:notification_preferences", "user_%d_shoppingcartitems", "order:%020d"} {
		kept := 0
		for n := range 2000 {
			if SampleOf(0.1).Holds(fmt.Sprintf(format, n)) {
				kept++
			}
		}
		if kept < 160 || kept > 240 {
			t.Errorf("%s: %d of 2000 are kept", format, kept)
		}
	}
}

// Instances of different releases must agree, so the choice may never change.
func TestTheChoiceIsFixed(t *testing.T) {
	var kept []int
	for n := range 50 {
		if SampleOf(0.1).Holds(fmt.Sprint("cart:", n)) {
			kept = append(kept, n)
		}
	}
	if got := fmt.Sprint(kept); got != "[0 8 11 23 37 38]" {
		t.Error(got)
	}
}
