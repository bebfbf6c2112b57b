package decode_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/decode"
)

// canary stands in the tests' session ids, keys and values.
const canary = "CANARY"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(inputs ...[]byte) *decode.Reader {
	r := &decode.Reader{Skew: analyzer.DefaultSkew}
	for i, input := range inputs {
		r.Read(fmt.Sprint("input", i+1), bytes.NewReader(input))
	}
	return r
}

func cutOff(r *decode.Reader) bool { return told(r, "cut off") }

func told(r *decode.Reader, text string) bool {
	return slices.ContainsFunc(r.Notices, func(notice string) bool { return strings.Contains(notice, text) })
}

// analyze reads inputs that must be whole, and checks that no secret comes out.
func analyze(t testing.TB, inputs ...[]byte) *analyzer.Report {
	t.Helper()
	r := read(inputs...)
	if len(r.Damage) > 0 || cutOff(r) {
		t.Errorf("damage %v, notices %q", r.Damage, r.Notices)
	}
	report := analyzer.Analyze(r.History())
	if text := fmt.Sprint(r.Notices, string(must(json.Marshal(report)))); strings.Contains(text, canary) {
		t.Errorf("a secret came out: %s", text)
	}
	return report
}

// digest is what must not depend on the format.
func digest(r *analyzer.Report) string {
	text := fmt.Sprintf("%d requests, %d calls", r.Summary.Requests, r.Summary.StoreOps)
	for _, f := range r.Findings {
		text += fmt.Sprintf("; %d %s %s %s", f.Count, f.Confidence, f.Kind, f.Severity)
	}
	return text
}

func wantDigest(t testing.TB, r *analyzer.Report, want string) {
	t.Helper()
	if got := digest(r); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// recording returns a file of an incident, decompressed.
func recording(incident, file string) []byte {
	packed := must(os.ReadFile(filepath.Join("../../testdata/incidents", incident, file+".gz")))
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))
}
