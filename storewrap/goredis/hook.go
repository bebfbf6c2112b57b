package goredis

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// NewHook returns a hook for AddHook that records reads, writes and deletes of
// keys, in pipelines and transactions too. It looks at no other command, so it
// never sees a password.
//
// Spans cover every key. The header shows only keys that hold the request's
// session id, unless [storewrap.WithKeyFilter] admits more. The hook only
// observes: the buffer's options do not apply.
func NewHook(opts ...storewrap.Option) redis.Hook {
	private := storewrap.WithKeyFilter(func(string) bool { return false })
	return hook{storewrap.NewObserver(append([]storewrap.Option{private}, opts...)...)}
}

type hook struct{ observer *storewrap.Observer }

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		steps := h.begin(ctx, cmd, nil)
		err := next(ctx, cmd)
		for i := range steps {
			steps[i].end(err) // cmd.Err is not set yet
		}
		return err
	}
}

func (h hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		var steps []step
		for _, cmd := range cmds {
			steps = h.begin(ctx, cmd, steps)
		}
		err := next(ctx, cmds)
		// An inner hook may fail the batch and leave its commands untouched.
		untouched := err != nil && !slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Err() != nil })
		for i := range steps {
			if s := &steps[i]; untouched {
				s.end(err)
			} else {
				s.end(s.cmd.Err())
			}
		}
		return err
	}
}

// step is an effect whose command is on its way.
type step struct {
	effect
	cmd     redis.Cmder
	call    storewrap.Call
	encoded []byte
}

func (h hook) begin(ctx context.Context, cmd redis.Cmder, steps []step) []step {
	if ctx.Value(ownKey{}) != nil {
		return steps
	}
	for _, e := range effectsOf(cmd.Name(), cmd.Args()) {
		s := step{effect: e, cmd: cmd}
		if e.kind == diag.Write && !e.opaque {
			s.encoded = encode(e.value)
		}
		s.call = h.observer.Begin(ctx, e.kind, text(e.key))
		steps = append(steps, s)
	}
	return steps
}

func (s *step) end(err error) {
	if errors.Is(err, redis.TxFailedErr) {
		return // WATCH did its job, and nothing ran
	}
	var reply any // nil, as in Redis, for a miss or a refusal
	switch {
	case errors.Is(err, redis.Nil):
		err = nil
	case err == nil:
		reply = replyOf(s.cmd)
	}
	switch s.kind {
	case diag.Read:
		s.endRead(reply, err)
	case diag.Exists:
		s.endLookup(reply, err)
	default:
		s.endChange(reply, err)
	}
}

func (s *step) endRead(reply any, err error) {
	if list, ok := reply.([]any); ok && s.index < len(list) {
		reply = list[s.index]
	}
	value, ok := reply.(string)
	if !ok && reply != nil {
		s.call.Mark(diag.Opaque)
		s.call.End(err)
		return
	}
	view, _ := redis.NewStringResult(value, nil).Bytes() // without a copy
	s.call.EndRead(view, ok, err)
}

func (s *step) endLookup(reply any, err error) {
	// EXISTS only counts, so it tells about one key when all or none are there.
	none, all := reply == int64(0), reply == int64(len(s.cmd.Args())-1)
	if err == nil && !none && !all {
		s.call.Mark(diag.Opaque)
	}
	s.call.EndLookup(!none, err)
}

func (s *step) endChange(reply any, err error) {
	switch {
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		return // the client sends the script next
	case s.opaque && !storeFailed(err):
		// The command's own error. A script may have written before it.
		err = nil
	case reply == unknown{}:
		s.opaque = true
	case err == nil && s.applied != nil && !s.applied(reply):
		return
	}
	if s.opaque || s.kind == diag.Write && !repeatable(s.value, s.encoded) {
		s.call.Mark(diag.Opaque)
	} else if s.kind == diag.Write {
		s.call.SetValue(s.encoded, s.ttl)
	}
	s.call.End(err)
}

// storeFailed tells a server that is out of reach or refuses writes from an
// answer such as "no such key".
func storeFailed(err error) bool {
	if !errors.As(err, new(redis.Error)) {
		return err != nil
	}
	return slices.ContainsFunc([]string{"OOM", "READONLY", "MISCONF", "NOREPLICAS", "NOPERM", "LOADING", "MASTERDOWN", "CLUSTERDOWN"},
		func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

// unknown stands for a reply that does not show what the command did.
type unknown struct{}

// replyOf returns a string, an int64, a []any, nil or unknown.
func replyOf(cmd redis.Cmder) any {
	var reply any = unknown{}
	switch cmd := cmd.(type) {
	case *redis.StringCmd:
		reply = cmd.Val()
	case *redis.StatusCmd:
		reply = cmd.Val()
	case interface{ Bytes() []byte }: // the reply to GetToBuffer, which older releases lack
		reply = string(cmd.Bytes())
	case *redis.IntCmd:
		reply = cmd.Val()
	case *redis.SliceCmd:
		reply = cmd.Val()
	case *redis.Cmd:
		reply = cmd.Val()
	case *redis.BoolCmd:
		if reply = int64(0); cmd.Val() {
			reply = int64(1)
		}
	}
	if reply == "QUEUED" { // inside a MULTI that was sent by hand
		return unknown{}
	}
	return reply
}
