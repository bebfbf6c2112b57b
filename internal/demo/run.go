package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/collect"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/otlpsend"
	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/report"
	"github.com/mcpdiag/mcpdiag/internal/serve"
)

const (
	anyPort = "127.0.0.1:0"
	calls   = 400
	// Tool is one of the server's tools.
	Tool = "report_000"
)

// Live is a scenario's server, whose spans travel over OTLP/HTTP to a receiver.
type Live struct {
	URL string

	server, receiver *serve.Server
	tracers          *sdktrace.TracerProvider
	traces           traces
}

// traces is the receiver's file, in memory.
type traces struct {
	mu sync.Mutex
	bytes.Buffer
}

const maxTraces = 256 << 20

func (t *traces) Write(line []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Len() > maxTraces {
		return len(line), nil // the demo has shown all that it can
	}
	return t.Buffer.Write(line)
}

// Start serves the scenario on addr, over Redis if client is not nil and the scenario can.
func (s *Scenario) Start(addr string, client redis.UniversalClient, cured bool) (*Live, error) {
	live := new(Live)
	var err error
	if live.receiver, err = serve.Start(anyPort, collect.NewHandler(&live.traces, func(error) {})); err != nil {
		return nil, err
	}
	exporter, err := otlpsend.NewExporter(live.receiver.URL + collect.Path)
	if err != nil {
		live.receiver.Stop()
		return nil, err
	}
	live.tracers = sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithBatcher(exporter, sdktrace.WithBlocking()))
	if live.server, err = serve.Start(addr, s.build(newStage(live.tracers, client), cured)); err != nil {
		return nil, errors.Join(err, live.stopTracing())
	}
	live.URL = live.server.URL + "/mcp"
	return live, nil
}

func (l *Live) stopTracing() error {
	defer l.receiver.Stop()
	return l.tracers.Shutdown(context.Background())
}

// Stop ends the server, and analyzes the spans that it exported.
func (l *Live) Stop() (*analyzer.Report, error) {
	l.server.Stop()
	if err := l.stopTracing(); err != nil {
		return nil, err
	}
	var reader decode.Reader
	reader.Read("the demo's traces", &l.traces)
	return analyzer.Analyze(reader.History(), analyzer.WithSkew(0)), errors.Join(reader.Damage...) // one process has one clock
}

// Run shows the fault, its diagnosis, and the same traffic under the cure. It
// calls flush after each part.
func (s *Scenario) Run(ctx context.Context, client redis.UniversalClient, t *report.Terminal, flush func() error) error {
	t.Heading("Scenario " + s.Name)
	t.Prose(s.Setting)
	for _, cured := range []bool{false, true} {
		live, err := s.Start(anyPort, client, cured)
		if err != nil {
			return err
		}
		traffic, err := probe.Run(ctx, probe.Config{URL: live.URL, Revision: "2025-06-18", Tool: Tool, Calls: calls, Mixed: true, Concurrency: s.concurrency, SharedSession: s.concurrency != nil})
		diagnosis, stopErr := live.Stop()
		if err = errors.Join(err, stopErr); err != nil {
			return err
		}
		if traffic.Stopped != nil {
			return traffic.Stopped
		}
		if cured {
			t.Heading("With the cure: " + s.cure)
		}
		s.tell(t, traffic, cured)
		t.Gap()
		v := report.VerdictOf(diagnosis)
		if cured {
			t.Banner(v.Standing, v.Headline)
			t.Prose(report.Evidence(diagnosis.Summary))
		} else {
			t.Verdict(diagnosis)
		}
		if err := flush(); err != nil {
			return err
		}
	}
	return nil
}

// tell shows what the client saw: one header, and the rates.
func (s *Scenario) tell(t *report.Terminal, traffic *probe.Result, cured bool) {
	seen := traffic.Report()
	i := slices.IndexFunc(traffic.Records, func(r probe.Record) bool {
		return r.Method == "tools/list" && r.Failed() != cured
	})
	if i >= 0 {
		r := traffic.Records[i]
		t.Line(fmt.Sprintf("tools/list -> HTTP %d, %d bytes", r.Status, r.BodySize))
		if len(r.Calls) > 0 {
			t.Line(diag.HeaderName + ": " + r.Calls.String())
		}
	}
	var rates []string
	for _, method := range []string{"tools/list", "tools/call"} {
		harmed, total := 0, 0
		for _, f := range seen.Findings {
			for _, rate := range f.Rates {
				if rate.Method == method && slices.Contains(s.symptoms, f.Kind) && f.Severity == analyzer.Error {
					harmed += rate.Count
				}
			}
		}
		for _, m := range seen.Methods {
			if m.Name == method {
				total = m.Failed.Total
			}
		}
		rates = append(rates, fmt.Sprintf("%s %d of %d (%s)", method, harmed, total, report.Percent(analyzer.NewRate(harmed, total).Share())))
	}
	t.Line(s.harm + ": " + strings.Join(rates, ", "))
}
