package dropins

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/testenv"
)

var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "dropins"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", buildDir, "./cmd/mcpdiag")
	cmd.Dir = root
	return cmd.CombinedOutput()
})

func command(t *testing.T) string {
	if output, err := build(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(buildDir, "mcpdiag")
}

// report is the part of a JSON report that the tests read.
type report struct {
	Verdict string
	Summary struct {
		Requests, Instances int
		StoreOps            int `json:"store_ops"`
		Missing             int `json:"missing_spans"`
	}
	Diagnosis struct{ Cause, Confidence string }
	Findings  []struct{ Kind, Severity, Confidence, Message string }
}

func run(t *testing.T, args ...string) (r report) {
	t.Helper()
	var notices strings.Builder
	cmd := exec.CommandContext(t.Context(), command(t), append(args, "--format", "json")...)
	cmd.Stderr = &notices
	output, runErr := cmd.Output() // a fault is exit status 1
	if err := json.Unmarshal(output, &r); err != nil {
		t.Fatalf("mcpdiag %v: %v, %v\n%s", args, runErr, err, &notices)
	}
	return r
}

func probe(t *testing.T, endpoint string) report {
	t.Helper()
	return run(t, "probe", endpoint, "--tool", "add", "--timeout", patience.String())
}

func (r report) wantConfirmed(t *testing.T, source string, causes ...string) {
	t.Helper()
	if r.Verdict != "fault" || r.Diagnosis.Confidence != "confirmed" || !slices.Contains(causes, r.Diagnosis.Cause) {
		t.Errorf("%s: want one of %v confirmed, got %+v", source, causes, r)
	}
}

func (r report) wantHealthy(t *testing.T, source string) {
	t.Helper()
	if r.Verdict != "ok" {
		t.Errorf("%s: want no fault, got %+v", source, r)
	}
}

// collector is a running `mcpdiag collect`.
type collector struct{ url, file string }

func collect(t *testing.T) collector {
	dir := t.TempDir()
	file := filepath.Join(dir, "spans.jsonl")
	return collector{listen(t, dir, nil, command(t), "collect", "--listen", "127.0.0.1:0", "--save", file), file}
}

// spans sends a last request, and returns the file once that request's span is in it.
func (c collector) spans(t *testing.T, from client) (data []byte) {
	const marker = "the-last-request"
	from.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":"ping"}`, marker))
	testenv.Await(t, "the last span", func() bool {
		data, _ = os.ReadFile(c.file)
		return bytes.Contains(data, []byte(marker))
	})
	return data
}

func (c collector) analyze(t *testing.T, from client) report {
	t.Helper()
	c.spans(t, from)
	return run(t, "analyze", c.file)
}
