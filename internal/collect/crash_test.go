//go:build unix

package collect_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
	"github.com/mcpdiag/mcpdiag/internal/serve"
	"github.com/mcpdiag/mcpdiag/internal/spantest"
)

// TestMain lets the test binary be a receiver, until its standard input closes.
func TestMain(m *testing.M) {
	path := os.Getenv("RECEIVE_INTO")
	if path == "" {
		os.Exit(m.Run())
	}
	if os.Getenv("SMALL_DISK") != "" {
		must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 50_000, Max: 50_000}))
	}
	server := must(serve.Start("127.0.0.1:0", collect.NewHandler(must(otlpfile.Open(path)), func(error) {})))
	fmt.Println(server.URL + collect.Path)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startReceiver(t *testing.T, env ...string) (url string, kill func()) {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = env
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	must(0, cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = stdin.Close()
	})
	t.Cleanup(kill)
	return strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n'))), kill
}

// upload returns the status, or zero if there was no answer.
func upload(url, name string, size int) int {
	body := fmt.Sprintf(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":%q,"traceState":"%s"}]}]}]}`, name, strings.Repeat("x", size))
	response, err := http.Post(url, jsonType, strings.NewReader(body))
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestKillLosesNoAcknowledgedBatch(t *testing.T) {
	path := filepath.Join(t.TempDir(), "traces.jsonl")
	var acknowledged sync.Map
	for run := range 3 {
		url, kill := startReceiver(t, "RECEIVE_INTO="+path)
		var senders sync.WaitGroup
		for sender := range 4 {
			senders.Add(1)
			go func() {
				defer senders.Done()
				defer kill()
				for n := range 8 {
					name := fmt.Sprint(run, sender, n)
					if upload(url, name, 30_000) != http.StatusOK {
						return
					}
					acknowledged.Store(name, true)
				}
			}()
		}
		senders.Wait()
	}
	url, _ := startReceiver(t, "RECEIVE_INTO="+path)
	if status := upload(url, "last", 0); status != http.StatusOK {
		t.Fatal(status)
	}
	file := must(os.ReadFile(path))
	for name := range acknowledged.Range {
		if !bytes.Contains(file, fmt.Appendf(nil, "%q", name)) {
			t.Errorf("batch %s is lost", name)
		}
	}
	if spans := spantest.Analyze(t, file).Summary.Spans; spans < 3*8+1 || must(os.Stat(path)).Mode().Perm() != 0o600 {
		t.Errorf("%d spans, mode %v", spans, must(os.Stat(path)).Mode())
	}
}

// A limit on file size fails a write partway, as a full disk does.
func TestFullDiskLeavesTheFileWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "traces.jsonl")
	url, _ := startReceiver(t, "RECEIVE_INTO="+path, "SMALL_DISK=1")
	if got := fmt.Sprint(upload(url, "a", 30_000), upload(url, "b", 30_000), upload(url, "c", 100)); got != "200 503 200" {
		t.Errorf("statuses %s", got)
	}
	if spans := spantest.Analyze(t, must(os.ReadFile(path))).Summary.Spans; spans != 2 {
		t.Errorf("%d spans, want 2", spans)
	}
}
