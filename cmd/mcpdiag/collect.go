package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/archive"
	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/live"
	"github.com/mcpdiag/mcpdiag/internal/serve"
)

const (
	usualHTTPPort = "4318"
	usualGRPCAddr = "127.0.0.1:4317"
	// wholeRunRecords is the size up to which a run is analyzed anew on Ctrl-C, within the memory of the live analysis.
	wholeRunRecords = 500_000
)

type collectFlags struct {
	verdict
	listen, grpc, path, maxDisk string
	skew                        time.Duration
}

func newCollect() *cobra.Command {
	var f collectFlags
	cmd := &cobra.Command{
		Use:   "collect",
		Short: "Receive OTLP traces, keep them on disk and report faults as they happen",
		Long: `Collect receives spans over OTLP/HTTP and OTLP/gRPC, and analyzes them as they arrive. It prints each
new finding, and serves counters for Prometheus at /metrics. It appends the spans to a file that only its
owner can read, and rotates that file under a cap. On Ctrl-C it reports on what this run received.`,
		Example: `  mcpdiag collect
  OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 ./your-server

  mcpdiag collect --listen 0.0.0.0:4318 --listen-grpc 0.0.0.0:4317 --save incident.jsonl --max-disk 1GB`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	f.register(cmd)
	registerSkew(cmd, &f.skew)
	cmd.Flags().StringVar(&f.listen, "listen", "127.0.0.1:"+usualHTTPPort, "the `ADDR` for OTLP/HTTP and /metrics")
	cmd.Flags().StringVar(&f.grpc, "listen-grpc", "", "the `ADDR` for OTLP/gRPC, or off (default "+usualGRPCAddr+" if HTTP is on port "+usualHTTPPort+")")
	cmd.Flags().StringVar(&f.path, "save", "mcpdiag-traces.jsonl", "the `FILE` to append to")
	cmd.Flags().StringVar(&f.maxDisk, "max-disk", fmt.Sprint(archive.DefaultCap>>20, "MB"), "the `SIZE` on disk past which the oldest spans are removed; 0 keeps all in one file")
	return cmd
}

func (f *collectFlags) run(cmd *cobra.Command, _ []string) error {
	if err := f.check(f.path); err != nil {
		return err
	}
	if _, err := newEvidence(f.skew); err != nil {
		return err
	}
	capacity, err := parseCap(f.maxDisk)
	if err != nil {
		return err
	}
	ctx, stop := interruptible(cmd)
	defer stop()
	warn := func(err error) { notify(cmd.ErrOrStderr(), "%v", err) }
	file, err := archive.Open(f.path, capacity, warn)
	if err != nil {
		return err
	}
	defer file.Close()
	collect.TuneGC()
	monitor := collect.NewMonitor(file, f.monitorConfig(cmd, warn))
	ledger := collect.NewLedger(monitor)
	if err := f.receive(ctx, cmd, monitor, ledger); err != nil {
		return err
	}
	r, err := f.conclude(cmd, file, monitor, ledger)
	if err != nil {
		return err
	}
	return f.deliver(cmd, r)
}

func (f *collectFlags) monitorConfig(cmd *cobra.Command, warn func(error)) collect.MonitorConfig {
	config := collect.MonitorConfig{Now: time.Now, Warn: warn, Live: live.Config{Limits: live.DefaultLimits}}
	config.Live.Announce = func(news live.News) {
		notify(cmd.ErrOrStderr(), "%s %s: %s (%s): %s%s",
			time.Now().Format(time.DateTime), news.Severity, news.Kind, news.Confidence, news.Finding.Message, traceOf(news.Finding))
	}
	if cmd.Flags().Changed("skew") {
		config.Live.Skew = &f.skew
	}
	for _, name := range f.ignore {
		config.Ignore = append(config.Ignore, analyzer.Kind(name))
	}
	return config
}

// traceOf names the last trace of a finding's witness.
func traceOf(f analyzer.Finding) (text string) {
	for _, lane := range f.Witness {
		if lane.TraceID != "" {
			text = "; trace " + lane.TraceID
		}
	}
	return text
}

// receive serves until ctx ends.
func (f *collectFlags) receive(ctx context.Context, cmd *cobra.Command, monitor *collect.Monitor, ledger *collect.Ledger) error {
	stderr := cmd.ErrOrStderr()
	receiver := collect.NewReceiver(ledger, func(err error) {
		ledger.Refused(err)
		notify(stderr, "a batch was refused: %v", err)
	})
	receiver.Handle("GET "+collect.MetricsPath, monitor)
	server, err := serve.Start(f.listen, receiver)
	if err != nil {
		return err
	}
	defer server.Stop()
	grpc, note, err := startGRPC(receiver, f.grpc, defaultGRPCAddr(server.URL))
	if err != nil {
		return err
	}
	if grpc != nil {
		defer grpc.Stop()
	}
	notify(stderr, "receiving at %s%s into %s; Ctrl-C analyzes", server.URL, collect.Path, f.path)
	if note != "" {
		notify(stderr, "%s", note)
	}
	ticker := time.NewTicker(collect.TickEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			monitor.Tick()
		}
	}
}

// defaultGRPCAddr is empty if HTTP has been moved off its usual port. That is
// mostly done for the sake of another receiver, which wants gRPC's port too.
func defaultGRPCAddr(httpURL string) string {
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(httpURL, "http://"))
	if port != usualHTTPPort {
		return ""
	}
	return usualGRPCAddr
}

// startGRPC fails only for an address that the user asked for. It returns no server if gRPC stays off.
func startGRPC(receiver *collect.Receiver, asked, byDefault string) (server *collect.GRPCServer, note string, err error) {
	addr := cmp.Or(asked, byDefault, "off")
	if addr == "off" {
		return nil, "", nil
	}
	server, err = receiver.StartGRPC(addr)
	switch {
	case err == nil:
		return server, "receiving OTLP/gRPC at " + server.Addr.String(), nil
	case asked == "":
		return nil, fmt.Sprintf("OTLP/gRPC is off: %v; choose another address with --listen-grpc", err), nil
	}
	return nil, "", fmt.Errorf("--listen-grpc: %w", err)
}

// conclude analyzes a short run anew, as analyze would. For a long one it returns the sum of the live analysis.
func (f *collectFlags) conclude(cmd *cobra.Command, file *archive.Archive, monitor *collect.Monitor, ledger *collect.Ledger) (*analyzer.Report, error) {
	r, records := monitor.Finish()
	if records <= wholeRunRecords && file.HoldsRun() {
		debug.FreeOSMemory()
		return analyzeRun(cmd, f.skew, file, ledger.Lost(), ledger.Notices()...)
	}
	r.InputNotices = slices.Concat(r.InputNotices, ledger.Notices(), earlierRuns(file))
	for _, err := range ledger.Lost() {
		r.Summary.Damaged, r.InputNotices = true, append(r.InputNotices, err.Error())
	}
	for _, notice := range r.InputNotices {
		notify(cmd.ErrOrStderr(), "%s", notice)
	}
	r.Conclude()
	return r, nil
}

// parseCap reads a size such as 500MB, whose units are powers of 1024.
func parseCap(text string) (int64, error) {
	const least, most = 1 << 20, 1 << 50
	number := strings.TrimRight(strings.ToUpper(text), "KMGTIB ")
	unit := strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(strings.ToUpper(text)[len(number):]), "B"), "I")
	scale, known := map[string]float64{"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}[unit]
	n, err := strconv.ParseFloat(number, 64)
	size := n * scale
	if err == nil && known && (size == 0 || size >= least && size <= most) {
		return int64(size), nil
	}
	return 0, fmt.Errorf("--max-disk %s: give a size of at least 1MB, such as 500MB or 2GB, or 0 for no cap", text)
}
