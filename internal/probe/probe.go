// Package probe sends contrasting experiments to a live MCP server, and records
// what comes back in the model that the analyzer reads.
package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// Revisions lists the protocol revisions that the probe speaks, oldest first.
var Revisions = []string{"2025-03-26", "2025-06-18", newestLegacy, wire.Sessionless}

const newestLegacy = "2025-11-25"

// The defaults of Config, and its limits.
const (
	DefaultTimeout = 10 * time.Second
	DefaultMaxTime = 10 * time.Minute
	maxConcurrency = 1024
	maxCalls       = 1_000_000
)

// Config says what to probe. With only a URL, the probe runs its plan of experiments.
type Config struct {
	URL    string
	Header http.Header // sent to the URL's origin alone, and never recorded
	// Tool is called with Args in place of ping. No other tool is ever called.
	// Args is a JSON object, "env:VARIABLE" or "@file", and is never recorded.
	Tool string
	Args json.RawMessage
	// Revision is the one to speak; empty finds out.
	Revision string
	// Calls replaces the plan with that many calls of Tool, or else of tools/list.
	Calls int
	// Concurrency replaces the plan with a load run at each level, on one session.
	Concurrency []int
	// Mixed makes every other one of Calls a tools/list.
	Mixed bool

	Timeout time.Duration // of one request
	MaxTime time.Duration // of the run
	// Progress, if set, is told of each request. It may be called concurrently.
	Progress func()
	// Watcher, if set, observes the store during the run.
	Watcher Watcher
}

func (c *Config) check() (*url.URL, error) {
	text, err := resolve(string(c.Args))
	if err != nil {
		return nil, fmt.Errorf("--args: %w", err)
	}
	given := len(c.Args) > 0
	c.Args = []byte(text)
	target, err := url.Parse(c.URL)
	var args map[string]json.RawMessage
	switch {
	case err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https":
		return nil, errors.New("the URL must look like http://localhost:8080/mcp")
	case given && c.Tool == "":
		return nil, errors.New("--args needs --tool")
	case given && (json.Unmarshal(c.Args, &args) != nil || args == nil):
		return nil, errors.New("--args must be a JSON object")
	case c.Revision != "" && !slices.Contains(Revisions, c.Revision):
		return nil, fmt.Errorf("--protocol must be one of %v", Revisions)
	case c.Calls < 0 || c.Calls > maxCalls:
		return nil, fmt.Errorf("--calls must be from 1 to %d", maxCalls)
	case slices.ContainsFunc(c.Concurrency, func(n int) bool { return n < 1 || n > maxConcurrency }):
		return nil, fmt.Errorf("--concurrency must be from 1 to %d", maxConcurrency)
	case c.Timeout < 0 || c.MaxTime < 0:
		return nil, errors.New("a time limit cannot be negative")
	}
	c.Timeout, c.MaxTime = cmp.Or(c.Timeout, DefaultTimeout), cmp.Or(c.MaxTime, DefaultMaxTime)
	c.Concurrency = slices.Compact(slices.Sorted(slices.Values(c.Concurrency)))
	if c.Watcher == nil {
		c.Watcher = unwatched{}
	}
	return target, nil
}

// Record is one exchange, with the calls in its X-Mcp-Diag.
type Record struct {
	diag.Request
	Calls diag.Line
}

// Result is a run.
type Result struct {
	Records []Record
	Notices []string
	// Stopped says why the run ended early, if it did.
	Stopped error

	client *client
}

// Run probes a server. It fails if it could record nothing: the server is
// down, wants credentials or is not an MCP endpoint. It deletes the sessions
// that it opened, also when ctx ends.
func Run(ctx context.Context, config Config) (*Result, error) {
	target, err := config.check()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, config.MaxTime, fmt.Errorf("the run took more than %s; raise --max-time", config.MaxTime))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	c := newClient(config, target, stop)
	defer c.close()
	if err := c.Watcher.Start(ctx); err != nil {
		return nil, err
	}

	for i, revision := range c.detect(ctx) {
		switch c.revision = revision; {
		case config.Calls == 0 && config.Concurrency == nil:
			c.plan(ctx)
		case i == 0:
			c.load(ctx)
		}
	}
	result := &Result{Stopped: context.Cause(ctx), client: c}
	c.cleanUp(context.WithoutCancel(ctx))
	c.notices = append(c.notices, c.Watcher.Stop(context.WithoutCancel(ctx))...)
	if result.Records, result.Notices = c.records, c.notices; len(c.records) == 0 {
		return nil, cmp.Or(result.Stopped, errors.New("nothing could be sent"))
	}
	if result.Stopped != nil {
		result.Notices = append(result.Notices, "stopped early: "+result.Stopped.Error())
	}
	return result, nil
}

// Report analyzes the run, and adds commands that reproduce each error.
func (r *Result) Report() *analyzer.Report {
	history := diag.History{Spans: len(r.Records)}
	for _, record := range r.Records {
		history.AddRequest(record.Request, record.Calls)
	}
	r.client.Watcher.AddTo(&history)
	report := analyzer.Analyze(&history)
	report.Notices = append(report.Notices, r.Notices...)
	for i := range report.Findings {
		if f := &report.Findings[i]; f.Severity == analyzer.Error && len(f.Witness) > 0 {
			f.Advice.Reproduce = r.client.reproduce(r.witness(f))
		}
	}
	return report
}

// witness returns the request that shows a finding.
func (r *Result) witness(f *analyzer.Finding) *Record {
	lane := f.Witness[max(0, slices.IndexFunc(f.Witness, func(l analyzer.Lane) bool { return l.Outcome != diag.OK.String() }))]
	return &r.Records[max(0, slices.IndexFunc(r.Records, func(r Record) bool { return r.Trace.String() == lane.TraceID }))]
}

// FailureRate returns the failed share of the calls. A failed handshake counts as a failed call.
func (r *Result) FailureRate() float64 {
	failed, total := 0, 0
	for _, record := range r.Records {
		if record.Step.Control() || record.Step == diag.Setup && !record.Failed() {
			continue
		}
		if total++; record.Failed() {
			failed++
		}
	}
	return float64(failed) / float64(max(total, 1))
}
