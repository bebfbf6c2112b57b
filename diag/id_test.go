package diag_test

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
)

func TestIDs(t *testing.T) {
	for _, secret := range []string{"0123456789abcdef", strings.Repeat("long", 99)} {
		sum := sha256.Sum256([]byte(secret))
		want := hex.EncodeToString(sum[:8])
		if id, _ := diag.ParseID([]byte(want)); id != diag.Pseudonym(secret) || id.String() != want {
			t.Errorf("pseudonym %s, want %s", diag.Pseudonym(secret), want)
		}
	}
	if diag.Fingerprint("a", []byte("yes")) == diag.Fingerprint("b", []byte("yes")) || diag.Fingerprint("", nil) == 0 {
		t.Error("a fingerprint must depend on its key, and never be zero")
	}
	if s := diag.NewSource(); diag.ParseInstance([]byte(s.Instance().String())) != s.Instance() || s.Instance() == diag.NewSource().Instance() {
		t.Errorf("instance %s", s.Instance())
	}
}

func TestServerPackagesHaveLightImports(t *testing.T) {
	out, err := exec.CommandContext(context.Background(), "go", "list", "-deps",
		"-f", "{{if not .Standard}}{{.Module.Path}}{{end}}", ".", "../storewrap", "../httpmw").Output()
	if err != nil {
		t.Fatal(err)
	}
	// The OpenTelemetry API and what it needs, and the hash.
	allowed := regexp.MustCompile(`^(go\.opentelemetry\.io/(otel(/trace|/metric|/log)?|auto/sdk)|golang\.org/x/sys|` +
		`github\.com/(mcpdiag/mcpdiag|go-logr/(logr|stdr)|cespare/xxhash/v2|zeebo/xxh3|klauspost/cpuid/v2))$`)
	for _, module := range strings.Fields(string(out)) {
		if !allowed.MatchString(module) {
			t.Errorf("a server that wraps its store would compile %s", module)
		}
	}
}

func ExampleParseLine() {
	for _, call := range diag.ParseLine([]byte("X-Mcp-Diag: read(id)=142B write(id)=42533B read(id)=142B[stale]")) {
		fmt.Println(call.Kind, call.Size, call.Suspicious())
	}
	// Output:
	// read 142 false
	// write 42533 false
	// read 142 true
}

func TestParseIDTakesHexDigitsOnly(t *testing.T) {
	for place := range 16 {
		for c := range 256 {
			text := []byte("09afAF5c3D7e1b28")
			text[place] = byte(c)
			want, err := strconv.ParseUint(string(text), 16, 64)
			if got, ok := diag.ParseID(text); uint64(got) != want || ok != (err == nil) {
				t.Fatalf("%q: got %v, %t", text, got, ok)
			}
		}
	}
}
