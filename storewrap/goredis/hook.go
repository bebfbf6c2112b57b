package goredis

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/rediscmd"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// NewHook returns a hook for AddHook that records reads, writes and deletes of
// keys, in pipelines and transactions too. It looks at no other command, so it
// never sees a password. For a ClusterClient or a Ring, use [Instrument].
//
// The hook only observes, and panics if it is given an option of the buffer.
// For that cure, pass [NewStore] to [storewrap.Wrap].
func NewHook(opts ...storewrap.Option) redis.Hook {
	return hook{observer: storewrap.NewObserver(opts...)}
}

type hook struct {
	observer *storewrap.Observer
	late     bool // it runs after the command was sent
}

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	h.late = inFullDuplex()
	return func(ctx context.Context, cmd redis.Cmder) error {
		steps := h.begin(ctx, cmd, nil)
		err := next(passOn(ctx, steps), cmd)
		for i := range steps {
			steps[i].end(err) // cmd.Err is not set yet
		}
		return err
	}
}

// inFullDuplex reports whether go-redis's full-duplex auto-pipelining is setting
// up the hook. It does so for each command, after it has sent it, and tells hooks
// nothing of that. Other clients set a hook up once.
func inFullDuplex() bool {
	var callers [8]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasSuffix(frame.Function, "(*fdEngine).hostHook") {
			return true
		}
	}
	return false
}

func (h hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		var steps []step
		for _, cmd := range cmds {
			steps = h.begin(ctx, cmd, steps)
		}
		err := next(passOn(ctx, steps), cmds)
		// An inner hook may fail the batch and leave its commands untouched.
		untouched := err != nil && !slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Err() != nil })
		for i := range steps {
			if untouched {
				steps[i].end(err)
			} else {
				steps[i].end(steps[i].cmd.Err())
			}
		}
		return err
	}
}

// passOn keeps the hooks further in, such as those of a cluster's nodes, from recording the steps again.
func passOn(ctx context.Context, steps []step) context.Context {
	if len(steps) == 0 {
		return ctx
	}
	return own(ctx)
}

// arguments is a command as the table reads it.
type arguments []any

func (a arguments) Len() int          { return len(a) }
func (a arguments) Text(i int) string { return text(a[i]) }

func (h hook) begin(ctx context.Context, cmd redis.Cmder, steps []step) []step {
	if ctx.Value(ownKey{}) != nil {
		return steps
	}
	args := arguments(cmd.Args())
	effects := rediscmd.Effects(nil, args, time.Now())
	if len(effects) == 0 {
		// A save that Redis refuses for its arguments is a failed write like any other.
		effects = rediscmd.Intent(args)
	}
	steps = slices.Grow(steps, len(effects))
	for _, e := range effects {
		s := step{Effect: e, cmd: cmd}
		if e.Kind == diag.Write && !e.Opaque {
			s.encoded = encode(args[e.Value])
		}
		s.call = h.observer.Begin(ctx, e.Kind, args.Text(e.Key))
		if e.Field != 0 {
			s.call.SetField(args.Text(e.Field))
		}
		if h.late {
			s.call.Mark(diag.Opaque) // it may have run before its recorded start, so it cannot be ordered
		}
		steps = append(steps, s)
	}
	return steps
}

// notRun reports whether Redis turned a command away for its client to send again.
func notRun(err error) bool {
	return errors.Is(err, redis.TxFailedErr) || hasPrefix(err, "NOSCRIPT", "MOVED ", "ASK ")
}

// storeFailed tells a server that is out of reach or refuses writes from an
// answer such as "no such key".
func storeFailed(err error) bool {
	if !errors.As(err, new(redis.Error)) {
		return err != nil
	}
	return hasPrefix(err, "OOM", "READONLY", "MISCONF", "NOREPLICAS", "NOPERM", "LOADING", "MASTERDOWN", "CLUSTERDOWN")
}

func hasPrefix(err error, prefixes ...string) bool {
	return err != nil && slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}
