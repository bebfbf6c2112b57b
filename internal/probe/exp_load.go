package probe

import (
	"context"
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
)

func init() {
	register(&experiment{
		name:  "load",
		about: "It runs clients side by side, at each level of concurrency.",
		stage: requested, cost: 1, run: runLoad,
		// The eras take turns within a level, so that it has one throughput.
		needs: func(e *era) bool { return e.isLoad() && e == e.eras[0] },
		trials: func(e *era) (n int) {
			for _, level := range e.Concurrency {
				n += e.callsAt(level)
			}
			return n
		},
	})
}

const callsPerClient = 4

// callsAt returns the number of calls at a level, or of runs of the scenario.
func (c *Config) callsAt(level int) int {
	const least, clientsPerWorker = 24, 2
	switch {
	case c.Calls > 0:
		return c.Calls
	case c.Scenario != nil:
		return max(least, level*clientsPerWorker)
	}
	return max(least, level*clientsPerWorker*callsPerClient)
}

func runLoad(ctx context.Context, l *lab) {
	labs := make([]*lab, len(l.eras))
	for i, e := range l.eras {
		labs[i] = l.in(e)
		if !l.SharedSession {
			labs[i].endSpares(ctx)
		}
	}
	for _, level := range l.Concurrency {
		calls := l.callsAt(level)
		switch {
		case l.SharedSession:
			loadOneSession(ctx, labs, level, calls)
		case l.Scenario != nil:
			together(level, calls, func(i int) { labs[i%len(labs)].playUnderLoad(ctx, level, i/len(labs)) })
		default:
			// Every worker gets a client, even if that leaves fewer calls for each.
			clients := min(calls, max(level, (calls+callsPerClient-1)/callsPerClient))
			together(level, clients, func(i int) { labs[i%len(labs)].visit(ctx, level, i*calls/clients, (i+1)*calls/clients) })
		}
	}
}

// visit is one client: a handshake, the list of tools, and the calls from first up to end.
func (l *lab) visit(ctx context.Context, level, first, end int) {
	if ctx.Err() != nil {
		return
	}
	s := l.openAs(ctx, diag.Clients, level)
	if s == nil {
		return
	}
	q := request{session: s, message: l.large, step: diag.Clients, level: level}
	l.send(ctx, q)
	for turn := first; turn < end && l.next(ctx); turn++ {
		q.message, q.via = l.call(turn), l.mostlyKept(turn)
		l.send(ctx, q)
	}
	l.end(ctx, s)
}

// mostlyKept puts one turn in three on a new connection. Real clients open new
// ones too, and only those reach the other workers of a pool.
func (r *runner) mostlyKept(turn int) *http.Transport {
	if turn%2 == 0 {
		return nil
	}
	return r.keptOrFresh(turn)
}

// loadOneSession puts all workers of an era on one session.
func loadOneSession(ctx context.Context, labs []*lab, level, calls int) {
	var sessions []*session
	for _, l := range labs {
		sessions = append(sessions, l.sessions(ctx, 1)...)
	}
	if len(sessions) == 0 {
		return
	}
	together(level, calls, func(i int) {
		s, turn := sessions[i%len(sessions)], i/len(sessions)
		l := labs[0].in(s.era)
		q := request{session: s, message: l.call(turn), step: diag.Load, via: l.pool, level: level}
		if l.Calls == 0 {
			q.message = l.pick(turn, callsPerClient)
		}
		if l.next(ctx) {
			l.send(ctx, q)
		}
	})
	for _, s := range sessions {
		labs[0].in(s.era).end(ctx, s)
	}
}
