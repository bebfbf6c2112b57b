package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// scratch is the run's temporary folder.
var scratch string

// mcpdiag builds the command of the checkout, and returns its path.
var mcpdiag = sync.OnceValues(func() (string, error) {
	program := filepath.Join(scratch, "mcpdiag")
	if output, err := exec.Command("go", "build", "-C", "../..", "-o", program, "./cmd/mcpdiag").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building mcpdiag: %w\n%s", err, output)
	}
	return program, nil
})

// runProgram returns a program's output and its peak memory in MB. Exit status 1 is a finding.
func runProgram(cmd *exec.Cmd) (output []byte, peak float64, err error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if output, err = cmd.Output(); err != nil && (cmd.ProcessState.ExitCode() != 1 || len(output) == 0) {
		return nil, 0, fmt.Errorf("%w: %s", err, &stderr)
	}
	peak = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1e6
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	return output, peak, nil
}

// forgetPeak lowers this process's peak memory, which Linux passes on to its children.
func forgetPeak() {
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // other systems have no such file
}

// check holds a JSON report to what the fleet did.
func (f *fleet) check(output []byte) error {
	var r analyzer.Report
	if err := json.Unmarshal(output, &r); err != nil {
		return err
	}
	got := [...]int{r.Summary.Requests, r.Summary.StoreOps, r.Count(analyzer.StaleRead)}
	want := [...]int{f.requests, f.ops, f.stale}
	if got != want {
		return fmt.Errorf("requests, store calls and stale reads: %v, want %v", got, want)
	}
	return nil
}
