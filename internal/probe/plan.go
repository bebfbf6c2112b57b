package probe

import (
	"context"
	"iter"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const (
	// 8 sessions of 20 rounds make 160 large requests, which miss a fault that
	// hits 3% of them less than once in 100 runs.
	sequentialSessions, rounds = 8, 20
	freshEvery                 = 4 // rounds
	parallelSessions, bursts   = 3, 10
	burstSize                  = 8
	hurriedSessions            = 12
	maxLive                    = 4 // sessions
	// pace is the wait between a handshake and the next request, in all but the hurried experiment.
	pace = 400 * time.Millisecond
)

// plan runs the experiments. Each has sessions of its own, so that what one
// leaves behind does not show in another.
func (c *client) plan(ctx context.Context) {
	worked, opened := false, false
	for n, s := range c.pacedSessions(ctx, sequentialSessions) {
		if opened = true; n == 0 {
			c.choose(ctx, s)
		}
		for turn := range rounds {
			worked = c.send(ctx, s, diag.Sequential, c.large).Outcome == diag.OK || worked
			c.send(ctx, s, diag.Sequential, c.small)
			if turn%freshEvery == 1 {
				c.send(ctx, s, diag.Fresh, c.pick(turn/freshEvery, 2))
			}
		}
		if n == sequentialSessions-1 && s.id != "" {
			c.controls(ctx, s, worked)
		}
	}
	if !opened {
		return
	}
	for _, s := range c.pacedSessions(ctx, parallelSessions) {
		for range bursts {
			c.together(ctx, burstSize, burstSize, func(i int) { c.send(ctx, s, diag.Parallel, c.pick(i, 4)) })
		}
	}
	for n := 0; n < hurriedSessions && c.revision != wire.Sessionless; n++ {
		if s := c.open(ctx); s != nil {
			c.send(ctx, s, diag.Hurried, c.large)
			c.end(ctx, s)
		}
	}
}

// controls makes the requests that expect a refusal, and ends the session.
func (c *client) controls(ctx context.Context, s *session, worked bool) {
	if !worked {
		if r := c.send(ctx, &session{revision: s.revision}, diag.NoSession, c.large); r.issued != "" {
			c.opened(&session{id: r.issued, revision: s.revision})
		}
	}
	if c.end(ctx, s) {
		c.send(ctx, s, diag.Deleted, c.large)
	}
}

// pick returns the large request for one in every n turns, and the small one for the rest.
func (c *client) pick(turn, n int) *message {
	if turn%n == 0 {
		return c.large
	}
	return c.small
}

// pacedSessions yields a session for each of n turns, once the server has had
// time to act on its handshake. It opens them a few at a time and deletes them
// after use, since a server may evict its users' sessions to make room. Where
// handshakes fail, a session serves several turns.
func (c *client) pacedSessions(ctx context.Context, n int) iter.Seq2[int, *session] {
	return func(yield func(int, *session) bool) {
		for first := 0; first < n; first += maxLive {
			turns := min(maxLive, n-first)
			var live []*session
			for try := 0; try < 2*turns+2 && len(live) < turns && ctx.Err() == nil; try++ {
				if s := c.open(ctx); s != nil {
					live = append(live, s)
				}
			}
			if len(live) == 0 {
				return
			}
			if c.revision != wire.Sessionless {
				pause(ctx, pace)
			}
			for turn := range turns {
				if !yield(first+turn, live[turn%len(live)]) {
					return
				}
			}
			for _, s := range live {
				c.end(ctx, s)
			}
		}
	}
}

// choose settles on the requests with a large and a small reply, among those that the server has.
func (c *client) choose(ctx context.Context, s *session) {
	c.small = ping
	if s.revision == wire.Sessionless {
		c.small = discover
	}
	c.large = c.small
	for _, m := range []*message{listTools, {method: "resources/list"}, {method: "prompts/list"}} {
		if c.has(ctx, s, m, m == listTools && s.hasTools) {
			c.large = m
			break
		}
	}
	if c.Tool != "" {
		c.small = c.callTool()
	} else if c.small != c.large && !c.has(ctx, s, c.small, c.small == discover) {
		c.small = c.large
	}
	c.notice("spoke %s, with %s as the large request and %s as the small one", s.revision, c.large.method, c.small.method)
}

// has tries a method. Its refusal is no failure, unless the server had promised it.
func (c *client) has(ctx context.Context, s *session, m *message, promised bool) bool {
	r := c.try(ctx, s, diag.Setup, m.captured())
	if r.Reason == diag.Unsupported || !promised && r.Outcome == diag.Error && (r.Reason == 0 || r.Reason == diag.Internal) && r.Status < http.StatusInternalServerError {
		return false
	}
	c.keep(&r)
	if a := parseAnswer(r.body); a.Result != nil && m == listTools {
		c.toolHeader = http.Header{}
		for _, tool := range a.Result.Tools {
			if tool.Name == c.Tool {
				tool.InputSchema.addHeaders(c.toolHeader, c.Args)
			}
		}
	}
	return promised || m == ping || !r.Failed() || r.Lost()
}

// together makes n calls from the given number of workers.
func (c *client) together(ctx context.Context, workers, n int, call func(i int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range workers {
		all.Add(1)
		go func() {
			defer all.Done()
			for i := next.Add(1); i <= int64(n) && ctx.Err() == nil; i = next.Add(1) {
				call(int(i - 1))
			}
		}()
	}
	all.Wait()
}

// load makes a fixed number of calls at each level of concurrency.
func (c *client) load(ctx context.Context) {
	levels := c.Concurrency
	if levels == nil {
		levels = []int{0} // one at a time, and no load run
	}
	for n, s := range c.pacedSessions(ctx, len(levels)) {
		switch {
		case n > 0:
		// A gate makes the calls that it was asked for, and tries nothing else first where it can.
		case c.Calls > 0 && s.revision != wire.Sessionless && (c.Tool != "" || s.hasTools && !c.Mixed):
			c.large, c.small = listTools, c.callTool()
		default:
			c.choose(ctx, s)
		}
		level := levels[n]
		calls, step, largeEvery := c.Calls, diag.Load, 4
		switch {
		case calls == 0:
			calls = max(24, 4*level)
		case c.Mixed:
			largeEvery = 2
		case c.Tool == "":
			c.small = c.large
		default:
			c.large = c.small
		}
		if level == 0 {
			step = diag.Sequential
		}
		c.together(ctx, max(level, 1), calls, func(i int) {
			r := c.try(ctx, s, step, c.pick(i, largeEvery))
			r.Concurrency = uint16(level)
			c.keep(&r)
		})
	}
}
