package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
	"github.com/mcpdiag/mcpdiag/internal/otlpsend"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/proxy"
	"github.com/mcpdiag/mcpdiag/internal/serve"
)

type proxyFlags struct {
	verdict
	target, listen, save, export string
	jsonErrors, serialize        bool
	maxWait                      time.Duration
}

func newProxy() *cobra.Command {
	var f proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy --target URL",
		Short: "Watch a real client's traffic to a server, and analyze it on Ctrl-C",
		Long: `Proxy stands between a real client and your server, and records what passes. Point the client at the
proxy's address, with the same path as the target. The proxy prints a line for each request that fails.
Press Ctrl-C to get the report.`,
		Example: `  mcpdiag proxy --target http://localhost:8080/mcp
  mcpdiag proxy --target https://example.com/mcp --save traffic.jsonl --json-errors
  mcpdiag proxy --target http://localhost:8080/mcp --serialize`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	f.register(cmd)
	cmd.Flags().StringVar(&f.target, "target", "", "the server's `URL`")
	cmd.Flags().StringVar(&f.listen, "listen", "127.0.0.1:8808", "the `ADDR` to listen on")
	cmd.Flags().StringVar(&f.save, "save", "", "append the traces to `FILE`")
	cmd.Flags().StringVar(&f.export, "export", "", "also send the traces to the OTLP/HTTP receiver at `URL`")
	cmd.Flags().BoolVar(&f.jsonErrors, "json-errors", false, "turn error pages and lost replies into JSON-RPC errors")
	cmd.Flags().BoolVar(&f.serialize, "serialize", false, "let one request of a session through at a time")
	cmd.Flags().DurationVar(&f.maxWait, "max-wait", proxy.DefaultMaxWait, "the longest time for which --serialize holds a request back")
	cobra.CheckErr(cmd.MarkFlagRequired("target"))
	return cmd
}

func (f *proxyFlags) run(cmd *cobra.Command, _ []string) error {
	if err := f.check(f.save); err != nil {
		return err
	}
	if cmd.Flags().Changed("max-wait") && (!f.serialize || f.maxWait <= 0) {
		return errors.New("--max-wait needs --serialize and a positive duration, such as 30s")
	}
	ctx, stop := interruptible(cmd)
	defer stop()
	if f.save == "" {
		folder, err := os.MkdirTemp("", "mcpdiag-proxy")
		if err != nil {
			return err
		}
		defer os.RemoveAll(folder)
		f.save = filepath.Join(folder, "traces.jsonl")
	}
	file, err := otlpfile.Open(f.save)
	if err != nil {
		return err
	}
	defer file.Close()
	recorder := proxy.NewRecorder(file)
	handler, err := f.serve(ctx, cmd.ErrOrStderr(), recorder)
	if err != nil {
		return err
	}
	r, err := analyzeRun(cmd, analyzer.DefaultSkew, file, recorder.Lost())
	if err != nil {
		return err
	}
	probe.Observed{URL: handler.Target, Authorized: handler.SawCredentials()}.Suggest(r)
	return f.deliver(cmd, r)
}

// serve runs the proxy until ctx ends, gives its spans to recorder, and returns it stopped.
func (f *proxyFlags) serve(ctx context.Context, stderr io.Writer, recorder *proxy.Recorder) (*proxy.Proxy, error) {
	opts := []sdktrace.TracerProviderOption{
		sdktrace.WithSampler(sdktrace.AlwaysSample()),
		sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "mcpdiag-proxy"))),
		sdktrace.WithSpanProcessor(recorder),
	}
	if f.export != "" {
		if !strings.HasPrefix(f.export, "http://") && !strings.HasPrefix(f.export, "https://") {
			return nil, errors.New("--export must look like http://localhost:4318")
		}
		endpoint := strings.TrimSuffix(strings.TrimSuffix(f.export, collect.Path), "/") + collect.Path
		exporter, err := otlpsend.NewExporter(endpoint)
		if err != nil {
			return nil, err
		}
		opts = append(opts, sdktrace.WithBatcher(exporter))
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { notify(stderr, "%v", err) }))
	tracers := sdktrace.NewTracerProvider(opts...)
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if err := tracers.Shutdown(ctx); err != nil {
			notify(stderr, "some spans were not exported: %v", err)
		}
	}()

	config := proxy.Config{Target: f.target, JSONErrors: f.jsonErrors, Serialize: f.serialize, MaxWait: f.maxWait, Tracers: tracers}
	if !f.quiet {
		config.Report = func(r diag.Request, calls diag.Line) { notify(stderr, "%s", failureLine(&r, calls)) }
	}
	handler, err := proxy.New(config)
	if err != nil {
		return nil, err
	}
	server, err := serve.Start(f.listen, handler)
	if err != nil {
		return nil, err
	}
	notify(stderr, "point the client at %s, with the target's path or none; Ctrl-C analyzes", server.URL)
	<-ctx.Done()
	handler.Drain()
	server.Stop()
	handler.Close()
	return handler, nil
}

// failureLine describes an exchange in one line.
func failureLine(r *diag.Request, calls diag.Line) string {
	status, code := "", ""
	if r.Status != 0 {
		status = strconv.Itoa(int(r.Status))
	}
	if r.Code != 0 {
		code = strconv.Itoa(int(r.Code))
	}
	line := fmt.Sprintln(r.Start.Std().Format(time.TimeOnly), r.Label(), "->", status, r.Outcome, code, r.Reason, calls)
	return strings.Join(strings.Fields(line), " ")
}
