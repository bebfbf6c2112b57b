package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
	"github.com/mcpdiag/mcpdiag/internal/serve"
)

func newCollect() *cobra.Command {
	var (
		v            verdict
		listen, path string
		skew         time.Duration
	)
	cmd := &cobra.Command{
		Use:   "collect",
		Short: "Receive OTLP traces, keep them in a file and analyze them on Ctrl-C",
		Long: `Collect receives OTLP/HTTP (protobuf or JSON, plain or gzip) and appends OTLP JSON Lines to a file that only
its owner can read. It answers 200 only after the write. On Ctrl-C it analyzes what this run received.`,
		Example: `  mcpdiag collect
  OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 ./your-server

  mcpdiag collect --listen 0.0.0.0:4318 --save incident.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := v.check(path); err != nil {
				return err
			}
			ctx, stop := interruptible(cmd)
			defer stop()
			file, err := otlpfile.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			ledger := collect.NewLedger(file)
			server, err := serve.Start(listen, collect.NewHandler(ledger, func(err error) {
				ledger.Refused(err)
				notify(cmd.ErrOrStderr(), "a batch was refused: %v", err)
			}))
			if err != nil {
				return err
			}
			notify(cmd.ErrOrStderr(), "receiving at %s%s into %s; Ctrl-C analyzes", server.URL, collect.Path, path)
			<-ctx.Done()
			server.Stop()
			r, err := analyzeRun(cmd, skew, file, ledger.Lost(), ledger.Notices()...)
			if err != nil {
				return err
			}
			return v.deliver(cmd, r)
		},
	}
	v.register(cmd)
	registerSkew(cmd, &skew)
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:4318", "the `ADDR` to listen on")
	cmd.Flags().StringVar(&path, "save", "mcpdiag-traces.jsonl", "the `FILE` to append to")
	return cmd
}
