package probe

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/parse"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
	"github.com/mcpdiag/mcpdiag/internal/probe/scenario"
)

// Revisions lists the protocol revisions that the probe speaks, oldest first.
var Revisions = mcpclient.Revisions

// The defaults of Config, and its limits.
const (
	DefaultTimeout = 10 * time.Second
	DefaultBudget  = time.Minute
	defaultMaxTime = 10 * time.Minute
	maxConcurrency = 1024
	maxCalls       = 1_000_000
)

// Config says what to probe. With only a URL, the probe runs its plan of experiments.
type Config struct {
	URL    string
	Header http.Header // sent to the URL's origin alone, and never recorded
	// Tool is called with Args in place of ping. No tool is called unless it is named.
	// Args is a JSON object, "env:VARIABLE" or "@file", and is never recorded.
	Tool string
	Args json.RawMessage
	// SlowTool is a long-running tool, which is called a few times with SlowArgs. They are as secret as Args.
	SlowTool string
	SlowArgs json.RawMessage
	// Hold is how long to keep sessions and streams open, to find the timers that end them.
	Hold time.Duration
	// Scenario is a user's own sequence of calls, which takes the place of the probe's.
	Scenario *scenario.Scenario
	// Revision is the one to speak; empty finds out.
	Revision string
	// Calls replaces the plan with that many calls of Tool, or else of
	// tools/list, or with that many runs of Scenario.
	Calls int
	// Concurrency replaces the plan with a load run at each level.
	Concurrency []int
	// SharedSession puts all workers of a level on one session.
	SharedSession bool
	// Mixed makes every other one of Calls a tools/list.
	Mixed bool

	Timeout time.Duration // of one request
	Budget  time.Duration // which the experiments fit into; Calls and Concurrency are not cut to it
	MaxTime time.Duration // after which the run is broken off
	// Progress, if set, is told how much of the planned work is done. The total
	// grows when a failure calls for more experiments.
	Progress func(done, total int)
	// Watcher, if set, observes the store during the run.
	Watcher Watcher
	// Flags are the user's options, for a report to quote the command.
	Flags []Flag
}

// check validates the configuration, and fills in its defaults.
func (c *Config) check() (*url.URL, error) {
	var err error
	if c.Args, err = toolArguments("--args", c.Args, "--tool", c.Tool); err != nil {
		return nil, err
	}
	if c.SlowArgs, err = toolArguments("--slow-args", c.SlowArgs, "--slow-tool", c.SlowTool); err != nil {
		return nil, err
	}
	target, ok := parse.HTTPURL(c.URL)
	switch {
	case !ok:
		return nil, errors.New("the URL must look like http://localhost:8080/mcp")
	case c.Scenario != nil && c.Tool != "":
		return nil, errors.New("--scenario names its own tools, so leave out --tool")
	case c.Scenario != nil && c.SharedSession:
		return nil, errors.New("each run of --scenario has a session of its own, so leave out --shared-session")
	case c.SharedSession && len(c.Concurrency) == 0:
		return nil, errors.New("--shared-session needs --concurrency")
	case c.Revision != "" && !slices.Contains(Revisions, c.Revision):
		return nil, fmt.Errorf("--protocol must be one of %v", Revisions)
	case c.Calls < 0 || c.Calls > maxCalls:
		return nil, fmt.Errorf("--calls must be from 1 to %d", maxCalls)
	case slices.ContainsFunc(c.Concurrency, func(n int) bool { return n < 1 || n > maxConcurrency }):
		return nil, fmt.Errorf("--concurrency must be from 1 to %d", maxConcurrency)
	case c.Timeout < 0 || c.Budget < 0 || c.MaxTime < 0 || c.Hold < 0:
		return nil, errors.New("a time limit cannot be negative")
	case c.MaxTime > 0 && c.MaxTime <= c.Hold:
		return nil, errors.New("--max-time must be longer than --hold")
	}
	c.Timeout, c.Budget = cmp.Or(c.Timeout, DefaultTimeout), cmp.Or(c.Budget, DefaultBudget)
	c.MaxTime = cmp.Or(c.MaxTime, max(defaultMaxTime, 2*c.Budget)+c.Hold)
	c.Concurrency = slices.Compact(slices.Sorted(slices.Values(c.Concurrency)))
	if c.Watcher == nil {
		c.Watcher = unwatched{}
	}
	return target, nil
}

// toolArguments returns the JSON object that a flag gives for a tool. Its errors never quote it.
func toolArguments(flag string, given json.RawMessage, toolFlag, tool string) (json.RawMessage, error) {
	if len(given) == 0 {
		return nil, nil
	}
	text, err := resolve(string(given))
	var args bytes.Buffer
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", flag, err)
	case tool == "":
		return nil, fmt.Errorf("%s needs %s", flag, toolFlag)
	case json.Compact(&args, []byte(text)) != nil || args.Bytes()[0] != '{':
		return nil, fmt.Errorf("%s must be a JSON object", flag)
	}
	return args.Bytes(), nil
}

func (c *Config) isLoad() bool { return len(c.Concurrency) > 0 }
func (c *Config) isGate() bool { return c.Calls > 0 && !c.isLoad() }

// explores reports whether the user left it to the probe how much to send.
func (c *Config) explores() bool { return c.Calls == 0 && !c.isLoad() }
