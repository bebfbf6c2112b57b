package main

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
	"github.com/mcpdiag/mcpdiag/internal/parse"
	"github.com/mcpdiag/mcpdiag/internal/probe"
)

type probeFlags struct {
	verdict
	config                          probe.Config
	headers                         []string
	slowArgs                        string
	args, scenario, save, tolerance string
}

func newProbe() *cobra.Command {
	var f probeFlags
	cmd := &cobra.Command{
		Use:   "probe URL",
		Short: "Diagnose a live MCP server, in any language, from its URL",
		Long: `Probe acts as a client of your server, and tries to make it fail. It sends requests in different ways,
and finds the cause from which of them fail. That takes up to about a minute.

It calls no tool unless you name one, and it deletes the sessions that it opens.

If streams stop or sessions end early, add --slow-tool or --hold. If state goes missing between calls,
add --scenario. To check a deploy, use --calls. To find the load at which requests fail, use --concurrency.`,
		Example: `  mcpdiag probe http://localhost:8080/mcp
  mcpdiag probe https://example.com/mcp --header 'Authorization: env:MCP_AUTH'
  mcpdiag probe http://localhost:8080/mcp --calls 40 --tool search --args '{"query":"a"}' --quiet
  mcpdiag probe https://example.com/mcp --slow-tool report --slow-args '{"days":30}' --hold 2m
  mcpdiag probe http://localhost:8080/mcp --scenario cart.json
  mcpdiag probe http://localhost:8080/mcp --concurrency 1,2,4,8,16,32,48 -o load.html`,
		Args: cobra.ExactArgs(1),
		RunE: f.run,
	}
	f.register(cmd)
	flags, c := cmd.Flags(), &f.config
	flags.StringVar(&c.Tool, "tool", "", "also call the tool `NAME`; it is called hundreds of times unless you pass --calls")
	flags.StringVar(&f.args, "args", "", "the tool's arguments, as a `JSON` object, env:VARIABLE or @file")
	flags.StringVar(&c.SlowTool, "slow-tool", "", "call the slow tool `NAME` a few times, to find streams that are held back or cut")
	flags.StringVar(&f.slowArgs, "slow-args", "", "the slow tool's arguments, as a `JSON` object, env:VARIABLE or @file")
	flags.DurationVar(&c.Hold, "hold", 0, "keep sessions and streams open this long, to find the timers that end them")
	flags.StringVar(&f.scenario, "scenario", "", "make the calls that `FILE` lists, and check their results")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "send a `HEADER`: 'Name: value', 'Name: env:VARIABLE', 'Name: @file' or @file")
	flags.IntVar(&c.Calls, "calls", 0, "skip the experiments, and run the tool, the scenario or tools/list `N` times")
	flags.IntSliceVar(&c.Concurrency, "concurrency", nil, "run a load test with each of these `NUMBERS` of workers, such as 1,8,32")
	flags.BoolVar(&c.SharedSession, "shared-session", false, "put all workers of a load test on one session")
	flags.StringVar(&f.tolerance, "max-failure-rate", "0", "exit 0 if no more than this `SHARE` of calls fails, as 0.05 or 5%")
	flags.StringVar(&c.Revision, "protocol", "", "speak only this `REVISION` of MCP (default: ask the server)")
	flags.DurationVar(&c.Timeout, "timeout", probe.DefaultTimeout, "the time limit of one request")
	flags.DurationVar(&c.Budget, "budget", probe.DefaultBudget, "fit the experiments into about this time")
	flags.DurationVar(&c.MaxTime, "max-time", 0, "stop the run after this time (default: 10m or twice --budget, whichever is longer, plus --hold)")
	flags.StringVar(&f.save, "save", "", "save the run in `FILE`, for analyze or compare")
	registerRedis(cmd, c)
	complete(cmd, "protocol", probe.Revisions)
	return cmd
}

// givenFlags lists the options on the command line.
func givenFlags(cmd *cobra.Command) (given []probe.Flag) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		list, isList := f.Value.(pflag.SliceValue)
		if isList {
			values = list.GetSlice()
		}
		for _, value := range values {
			given = append(given, probe.Flag{Name: f.Name, Value: value, IsSwitch: f.Value.Type() == "bool"})
		}
	})
	return given
}

func parseFailureRate(text string) (float64, error) {
	share, ok := parse.Share(text)
	if !ok || !(share >= 0 && share <= 1) {
		return 0, errors.New("--max-failure-rate must be from 0 to 1, or from 0% to 100%")
	}
	return share, nil
}

func (f *probeFlags) run(cmd *cobra.Command, args []string) error {
	tolerance, err := parseFailureRate(f.tolerance)
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("calls") && f.config.Calls == 0 {
		return errors.New("--calls must be at least 1")
	}
	if f.config.Header, err = probe.ParseHeaders(f.headers); err != nil {
		return err
	}
	if err := errors.Join(f.check(f.save, f.scenario), checkFolder("--save", f.save)); err != nil {
		return err
	}
	if f.scenario != "" {
		if filepath.Clean(f.save) == filepath.Clean(f.scenario) {
			return errors.New("--save would overwrite the scenario")
		}
		if f.config.Scenario, err = probe.ReadScenario(f.scenario); err != nil {
			return err
		}
	}
	f.config.URL, f.config.Args, f.config.Flags = args[0], []byte(f.args), givenFlags(cmd)
	f.config.SlowArgs = []byte(f.slowArgs)
	result, err := f.probe(cmd)
	if err != nil {
		return err
	}
	var saveErr error
	if f.save != "" {
		var traces bytes.Buffer
		saveErr = result.Save(&traces)
		if saveErr == nil {
			saveErr = otlpfile.Replace(f.save, traces.Bytes())
		}
	}
	rate := result.FailureRate()
	f.tolerated = rate > 0 && rate <= tolerance && result.Stopped == nil
	err = f.deliver(cmd, result.Report())
	switch {
	case saveErr != nil:
		return fmt.Errorf("--save: %w", saveErr)
	case err == nil && result.Stopped != nil:
		return fmt.Errorf("the probe did not finish: %w", result.Stopped)
	default:
		return err
	}
}

func (f *probeFlags) probe(cmd *cobra.Command) (*probe.Result, error) {
	ctx, stop := interruptible(cmd)
	defer stop()
	stderr := cmd.ErrOrStderr()
	if isTerminal(stderr) && !f.quiet {
		bar := progressbar.NewOptions(1, progressbar.OptionSetWriter(stderr), progressbar.OptionShowCount(), progressbar.OptionSetDescription("probing"),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetPredictTime(false))
		defer func() { _ = bar.Clear() }()
		f.config.Progress = func(done, total int) {
			if total != bar.GetMax() {
				bar.ChangeMax(total)
			}
			_ = bar.Set(min(done, total-1)) // a full bar takes no more work
		}
	}
	return probe.Run(ctx, f.config)
}
