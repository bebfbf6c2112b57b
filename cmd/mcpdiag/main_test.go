package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/internal/report"
)

func TestMain(m *testing.M) {
	os.Exit(testscript.RunMain(m, map[string]func() int{"mcpdiag": func() int { main(); return 0 }}))
}

// TestScripts runs the command as it is typed. In a script, "status N ARGS"
// runs mcpdiag and wants that exit status, and "await FILE VAR" waits for a
// server to print its address.
func TestScripts(t *testing.T) {
	incidents, err := filepath.Abs("../../testdata/incidents")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("I", incidents)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": status, "interrupt": interrupt,
			"await": await},
	})
}

func status(ts *testscript.TestScript, _ bool, args []string) {
	got := "0"
	if err := ts.Exec("mcpdiag", args[1:]...); err != nil {
		got = strings.TrimPrefix(err.Error(), "exit status ")
	}
	if got != args[0] {
		ts.Fatalf("exit status %s, want %s", got, args[0])
	}
}

func await(ts *testscript.TestScript, _ bool, args []string) {
	address := regexp.MustCompile(`http://127\.0\.0\.1:\d+`)
	for range 3000 {
		text, _ := os.ReadFile(ts.MkAbs(args[0]))
		if url := address.Find(text); url != nil {
			ts.Setenv(args[1], string(url))
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	ts.Fatalf("no address in %s", args[0])
}

func TestEveryCommandHasAnExample(t *testing.T) {
	root := newRoot()
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
}

func TestManualIsCurrent(t *testing.T) {
	if page, err := os.ReadFile("../../docs/findings.md"); err != nil || string(page) != report.Manual() {
		t.Errorf("run: go run ./cmd/mcpdiag explain --markdown > docs/findings.md (%v)", err)
	}
}

// interrupt presses Ctrl-C for the background job that runs a subcommand. The oldest testscript has no kill.
func interrupt(ts *testscript.TestScript, _ bool, args []string) {
	for _, job := range ts.BackgroundCmds() {
		if strings.Contains(job.String(), "mcpdiag "+args[0]+" ") {
			ts.Check(job.Process.Signal(os.Interrupt))
			return
		}
	}
	ts.Fatalf("no background job runs mcpdiag %s", args[0])
}
