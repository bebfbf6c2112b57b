// Command mcpdiag names the cause when an MCP server fails intermittently.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/internal/report"
)

// The exit statuses.
const (
	exitFault    = 1
	exitUnusable = 2
)

// errFault ends a command whose report, already written, shows a fault.
var errFault = errors.New("a fault was found")

func main() {
	err := newRoot().Execute()
	switch {
	case errors.Is(err, errFault):
		os.Exit(exitFault)
	case err != nil:
		notify(os.Stderr, "%v", err)
		os.Exit(exitUnusable)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "mcpdiag",
		Short: "Name the cause when an MCP server fails intermittently",
		Long: `mcpdiag finds out why an MCP server loses replies or sessions. It names the cause, shows the proof and
points to the cure. If you do not know where to begin, run mcpdiag probe with the server's URL.

The exit status is 0 if there is no fault, 1 if there is a fault, and 2 if the job could not be done.`,
		Example: `  mcpdiag demo
  mcpdiag probe http://localhost:8080/mcp
  mcpdiag analyze traces.jsonl`,
		Version:            version(),
		SilenceUsage:       true,
		SilenceErrors:      true,
		DisableSuggestions: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(newDemo(), newProbe(), newProxy(), newAnalyze(), newCollect(), newCompare(), newExplain())
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(mcpdiag completion bash)"
	}
	return root
}

func version() string {
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// notify writes a line of progress, a notice or an error.
func notify(stderr io.Writer, format string, args ...any) {
	fmt.Fprintln(stderr, "mcpdiag:", report.Plain(fmt.Sprintf(format, args...)))
}

// interruptible returns a context that Ctrl-C ends. A second Ctrl-C ends the process.
func interruptible(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
