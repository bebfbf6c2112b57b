package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

type analyzeFlags struct {
	verdict
	skew, since              time.Duration
	session, jaeger, service string
	table                    tableFlags
}

func newAnalyze() *cobra.Command {
	var f analyzeFlags
	cmd := &cobra.Command{
		Use:   "analyze [FILE|DIR|-]...",
		Short: "Diagnose exported traces, curl output, logs or Redis MONITOR output",
		Long: `Analyze finds the cause in a recording that you already have. With no argument, it reads standard input.

It reads traces from OTLP, Jaeger, Zipkin, Tempo and stdouttrace. It also reads HAR files, the output of
curl -i or -v, logs with X-Mcp-Diag lines, and the output of redis-cli MONITOR. It recognizes each format
by its content. Any input may be compressed with gzip or zstd.`,
		Example: `  mcpdiag analyze traces.jsonl
  curl -si -d @request.json -H 'Content-Type: application/json' localhost:8080/mcp | mcpdiag analyze
  mcpdiag analyze monitor-primary.log monitor-replica.log
  mcpdiag analyze exports/ -o incident.html
  mcpdiag analyze traces.jsonl --session 57acda875e57a32c
  mcpdiag analyze --jaeger http://localhost:16686 --service mcp-server --since 1h
  mcpdiag analyze --clickhouse http://localhost:8123 --service mcp-server --since 1h`,
		RunE: f.run,
	}
	f.register(cmd)
	registerSkew(cmd, &f.skew)
	cmd.Flags().StringVar(&f.session, "session", "", "print the timeline of one session, given its raw `ID` or its pseudonym")
	cmd.Flags().StringVar(&f.jaeger, "jaeger", "", "read from the Jaeger query API at `URL`")
	cmd.Flags().StringVar(&f.service, "service", "", "the service `NAME` in Jaeger or ClickHouse")
	cmd.Flags().DurationVar(&f.since, "since", time.Hour, "how far back to read in Jaeger or ClickHouse")
	f.table.register(cmd)
	return cmd
}

func (f *analyzeFlags) run(cmd *cobra.Command, paths []string) error {
	if err := f.check(paths...); err != nil {
		return err
	}
	if err := f.checkSource(cmd, paths); err != nil {
		return err
	}
	if len(paths) == 0 && f.service == "" {
		if isTerminal(cmd.InOrStdin()) {
			return errors.New("name a file or a folder, or - to paste the input; see mcpdiag analyze --help")
		}
		paths = []string{"-"}
	}
	e, err := newEvidence(f.skew)
	if err != nil {
		return err
	}
	if f.table.url != "" {
		err = f.readTable(cmd, e)
	} else {
		err = e.read(cmd, paths)
	}
	if err != nil {
		return err
	}
	if f.jaeger != "" {
		now := time.Now()
		if err := e.ReadJaeger(cmd.Context(), f.jaeger, f.service, now.Add(-f.since), now); err != nil {
			return err
		}
	}
	if f.session != "" {
		return f.timeline(cmd, e)
	}
	return f.deliver(cmd, e.analyze(cmd))
}

// checkSource checks the flags that name a server to read from.
func (f *analyzeFlags) checkSource(cmd *cobra.Command, paths []string) error {
	remote := f.jaeger != "" || f.table.url != ""
	switch {
	case remote && f.service == "":
		return errors.New("--jaeger and --clickhouse need --service")
	case !remote && f.service != "":
		return errors.New("--service needs --jaeger or --clickhouse")
	case remote && f.since <= 0:
		return errors.New("--since must be positive")
	case f.table.url != "" && (f.jaeger != "" || len(paths) > 0):
		return errors.New("--clickhouse cannot be combined with files or --jaeger")
	}
	return f.table.check(cmd)
}

// timeline prints one session, with the verdict on that session alone.
func (f *analyzeFlags) timeline(cmd *cobra.Command, e *evidence) error {
	session := diag.Pseudonym(f.session)
	lanes := analyzer.Timeline(e.History(), session)
	pseudonym, ok := diag.ParseID([]byte(f.session))
	if ok && len(lanes) == 0 {
		session, lanes = pseudonym, analyzer.Timeline(e.History(), pseudonym)
	}
	if len(lanes) == 0 {
		e.tell(cmd)
		return errors.New("no request or store call in the input belongs to that session")
	}
	return f.deliver(cmd, e.analyze(cmd, analyzer.WithSession(session)))
}
