package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/demo"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

type demoFlags struct {
	listen, redis string
	cured         bool
}

func newDemo() *cobra.Command {
	var f demoFlags
	names, long := []string{"all"}, "Demo runs a faulty MCP server, diagnoses it from its exported spans, and runs it again with the cure.\n\nScenarios:\n"
	for _, s := range demo.Scenarios {
		names, long = append(names, s.Name), long+fmt.Sprintf("  %-13s %s\n", s.Name, s.Setting)
	}
	cmd := &cobra.Command{
		Use:   "demo [SCENARIO...|all]",
		Short: "See a fault, its diagnosis and its cure, with nothing to install",
		Long:  long,
		Example: `  mcpdiag demo
  mcpdiag demo all
  mcpdiag demo race --redis redis://localhost:6379
  mcpdiag demo --listen 127.0.0.1:8080`,
		ValidArgs: names,
		RunE:      f.run,
	}
	cmd.Flags().StringVar(&f.listen, "listen", "", "keep the scenario's server up at `ADDR`, and print commands to try")
	cmd.Flags().BoolVar(&f.cured, "cured", false, "with --listen, serve the cured server")
	cmd.Flags().StringVar(&f.redis, "redis", "", "keep sessions on the Redis server at `URL`, under a prefix of the demo's own")
	return cmd
}

func (f *demoFlags) run(cmd *cobra.Command, names []string) error {
	_ = os.Unsetenv(capture.SampleVariable) // it is meant for the user's own server
	scenarios, err := f.choose(cmd, names)
	if err != nil {
		return err
	}
	ctx, stop := interruptible(cmd)
	defer stop()
	var client redis.UniversalClient
	if f.redis != "" {
		if client, err = connect(ctx, f.redis); err != nil {
			return err
		}
		defer client.Close()
	}
	t := &report.Terminal{Colour: wantsColour(cmd.OutOrStdout())}
	flush := func() error { return t.Flush(cmd.OutOrStdout()) }
	if f.listen != "" {
		return f.serve(ctx, &scenarios[0], client, t, flush)
	}
	for _, s := range scenarios {
		if err := s.Run(ctx, client, t, flush); err != nil {
			return err
		}
	}
	return nil
}

func (f *demoFlags) choose(cmd *cobra.Command, names []string) ([]demo.Scenario, error) {
	for _, name := range names {
		if !slices.Contains(cmd.ValidArgs, name) {
			return nil, fmt.Errorf("%s: choose a scenario from %s", name, strings.Join(cmd.ValidArgs, ", "))
		}
	}
	all := slices.Contains(names, "all") || len(names) == 0
	var chosen []demo.Scenario
	for _, s := range demo.Scenarios {
		switch {
		case !all && !slices.Contains(names, s.Name):
		case f.redis != "" && !s.OnRedis:
			notify(cmd.ErrOrStderr(), "%s does not run on --redis: it needs a faulty store or none, and the demo changes no setting", s.Name)
		default:
			chosen = append(chosen, s)
		}
	}
	switch {
	case len(chosen) == 0:
		return nil, errors.New("no scenario is left to run")
	case len(names) == 0 && (f.redis == "" || f.listen != ""):
		return chosen[:1], nil
	case f.listen != "" && len(chosen) > 1:
		return nil, errors.New("--listen serves one scenario")
	}
	return chosen, nil
}

func connect(ctx context.Context, url string) (redis.UniversalClient, error) {
	options, err := redis.ParseURL(url)
	if err != nil { // its text quotes the URL, which may hold a password
		return nil, errors.New("--redis must look like redis://localhost:6379")
	}
	redis.SetLogger(noRedisLog{})
	client := redis.NewClient(options)
	if err := client.Ping(ctx).Err(); err != nil {
		return nil, errors.Join(fmt.Errorf("redis at %s: %w", options.Addr, err), client.Close())
	}
	return client, nil
}

func (f *demoFlags) serve(ctx context.Context, s *demo.Scenario, client redis.UniversalClient, t *report.Terminal, flush func() error) error {
	live, err := s.Start(f.listen, client, f.cured)
	if err != nil {
		return err
	}
	t.Heading("Scenario " + s.Name + " at " + live.URL)
	t.Prose(s.Setting + " Ctrl-C analyzes its traces.")
	t.Heading("Try")
	post := "curl -si " + live.URL + " -H 'Content-Type: application/json'"
	t.Line(`sid=$(` + post + ` -d '{"jsonrpc":"2.0","id":0,"method":"initialize"}' | tr -d '\r' | awk '/^Mcp-Session-Id/ {print $2}')`)
	t.Line(`for i in $(seq 10); do ` + post + ` -H "Mcp-Session-Id: $sid" -d '{"jsonrpc":"2.0","id":'$i',"method":"tools/list"}' | grep -aE '^(HTTP|X-Mcp-Diag:)'; done`)
	t.Line("mcpdiag probe " + live.URL)
	if err := flush(); err != nil {
		return err
	}
	<-ctx.Done()
	r, err := live.Stop()
	if err != nil {
		return err
	}
	t.Gap()
	t.Report(r)
	return flush()
}

// noRedisLog keeps go-redis from printing the errors that it also returns.
type noRedisLog struct{}

func (noRedisLog) Printf(context.Context, string, ...any) {}
