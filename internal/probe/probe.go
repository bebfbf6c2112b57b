// Package probe sends contrasting experiments to a live MCP server, and records
// what comes back in the model that the analyzer reads.
//
// Each file named exp_*.go registers one or a few values of type experiment.
// The scheduler in plan.go runs those that are needed, and fits them to the budget.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

// runner is the state of one run.
type runner struct {
	Config
	client *mcpclient.Client
	given  *url.URL // the client's URL differs from it after a redirect
	stop   context.CancelCauseFunc
	// fresh keeps no connection, and pool keeps as many as are used at once.
	fresh, pool *http.Transport
	eras        []*era
	silences    atomic.Int32 // requests in a row that got no answer

	mu          sync.Mutex
	records     []Record
	notices     []string
	notChecked  []analyzer.NotChecked
	live        []*session // issued and not yet deleted
	done, total int        // of Config.Progress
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
	r := &runner{
		Config: config, given: target, stop: stop, fresh: mcpclient.NewTransport(0), pool: mcpclient.NewTransport(maxConcurrency),
		client: &mcpclient.Client{URL: target, User: target.User, Header: config.Header, Timeout: config.Timeout},
	}
	defer r.pool.CloseIdleConnections()
	if err := r.Watcher.Start(ctx); err != nil {
		return nil, err
	}

	start := time.Now()
	r.findEras(ctx)
	r.runPlan(ctx, start)
	stopped := context.Cause(ctx)
	r.cleanUp(context.WithoutCancel(ctx))
	r.notices = append(r.notices, r.Watcher.Stop(context.WithoutCancel(ctx))...)
	if len(r.records) == 0 {
		return nil, cmp.Or(stopped, errors.New("nothing could be sent"))
	}
	return r.result(stopped), nil
}

func (r *runner) notice(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.notices, text) {
		r.notices = append(r.notices, text)
	}
}

// together makes n calls from the given number of workers.
func together(workers, n int, call func(i int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range min(workers, n) {
		all.Add(1)
		go func() {
			defer all.Done()
			for i := next.Add(1); i <= int64(n); i = next.Add(1) {
				call(int(i - 1))
			}
		}()
	}
	all.Wait()
}
