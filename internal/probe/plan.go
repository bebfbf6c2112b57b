package probe

import (
	"context"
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
	// pace is the wait between a handshake and the next request, in all but the hurried experiment.
	pace = 400 * time.Millisecond
)

// plan runs the experiments. Each has sessions of its own, so that what one
// leaves behind does not show in another.
func (c *client) plan(ctx context.Context) {
	sessions := c.openPaced(ctx, sequentialSessions+parallelSessions)
	if len(sessions) == 0 {
		return
	}
	c.choose(ctx, sessions[0])
	split := max(1, len(sessions)-parallelSessions)
	worked := false
	for n, s := range sessions[:split] {
		for round := n; round < sequentialSessions*rounds; round += split {
			worked = c.send(ctx, s, diag.Sequential, c.large).Outcome == diag.OK || worked
			c.send(ctx, s, diag.Sequential, c.small)
			if turn := round / split; turn%freshEvery == 1 {
				c.send(ctx, s, diag.Fresh, c.pick(turn/freshEvery, 2))
			}
		}
	}
	if !worked && sessions[0].id != "" {
		if r := c.send(ctx, &session{revision: sessions[0].revision}, diag.NoSession, c.large); r.issued != "" {
			c.opened(&session{id: r.issued, revision: sessions[0].revision})
		}
	}
	for _, s := range sessions[split:] {
		for range bursts {
			c.together(ctx, burstSize, burstSize, func(i int) { c.send(ctx, s, diag.Parallel, c.pick(i, 4)) })
		}
	}
	for range hurriedSessions {
		if s := c.open(ctx); s != nil && c.revision != wire.Sessionless {
			c.send(ctx, s, diag.Hurried, c.large)
		}
	}
	if c.end(ctx, sessions[0]) {
		c.send(ctx, sessions[0], diag.Deleted, c.large)
	}
}

// pick returns the large request for one in every n turns, and the small one for the rest.
func (c *client) pick(turn, n int) *message {
	if turn%n == 0 {
		return c.large
	}
	return c.small
}

// openPaced opens up to n sessions, and gives the server time to act on the handshakes.
func (c *client) openPaced(ctx context.Context, n int) []*session {
	var sessions []*session
	for try := 0; try < 2*n+2 && len(sessions) < n && ctx.Err() == nil; try++ {
		if s := c.open(ctx); s != nil {
			sessions = append(sessions, s)
		}
	}
	if len(sessions) > 0 && c.revision != wire.Sessionless {
		pause(ctx, pace)
	}
	return sessions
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
	} else if c.small != c.large && !c.has(ctx, s, c.small, true) {
		c.small = c.large
	}
	c.notice("spoke %s, with %s as the large request and %s as the small one", s.revision, c.large.method, c.small.method)
}

// has tries a method. Its refusal is no failure, unless the server had promised it.
func (c *client) has(ctx context.Context, s *session, m *message, promised bool) bool {
	r := c.try(ctx, s, diag.Setup, m.captured())
	if r.Reason == diag.Unsupported || !promised && r.Outcome == diag.Error && r.Reason == 0 && r.Status < http.StatusInternalServerError {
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
	return promised || !r.Failed() || r.Lost()
}

// together makes n calls from the given number of workers.
func (c *client) together(ctx context.Context, workers, n int, call func(i int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for i := next.Add(1); i <= int64(n) && ctx.Err() == nil; i = next.Add(1) {
				call(int(i - 1))
			}
		})
	}
	all.Wait()
}

// load makes a fixed number of calls at each level of concurrency.
func (c *client) load(ctx context.Context) {
	levels := c.Concurrency
	if levels == nil {
		levels = []int{0} // one at a time, and no load run
	}
	sessions := c.openPaced(ctx, len(levels))
	if len(sessions) == 0 {
		return
	}
	// A gate makes the calls that it was asked for, and tries nothing else first where it can.
	if s := sessions[0]; c.Calls > 0 && s.revision != wire.Sessionless && (c.Tool != "" || s.hasTools && !c.Mixed) {
		c.large, c.small = listTools, c.callTool()
	} else {
		c.choose(ctx, s)
	}
	for n, level := range levels {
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
			r := c.try(ctx, sessions[n%len(sessions)], step, c.pick(i, largeEvery))
			r.Concurrency = uint16(level)
			c.keep(&r)
		})
	}
}
