package goredis

import (
	"errors"
	"math"

	"github.com/redis/go-redis/v9"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/rediscmd"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

// step is an effect whose command is on its way.
type step struct {
	rediscmd.Effect
	cmd     redis.Cmder
	call    storewrap.Call
	encoded []byte // the value of a write
}

// end records the effect, unless the reply shows that there was none.
func (s *step) end(err error) {
	var reply any // nil, as in Redis, for a miss or a refusal
	switch {
	case err == nil:
		reply = s.ownPart(replyOf(s.cmd))
	case errors.Is(err, redis.Nil):
		err = nil
	case notRun(err):
		return
	}
	switch {
	case s.Kind.Mutates():
		s.endChange(reply, err)
	case err != nil:
		s.call.End(err)
	case s.Reply == rediscmd.Fields:
		s.endHash(reply)
	case s.Kind == diag.Read:
		s.endRead(reply)
	default:
		s.endLookup(reply)
	}
}

// ownPart returns the step's item of a reply that has one for each key or field, and any other reply as it is.
func (s *step) ownPart(reply any) any {
	if s.Reply != rediscmd.Values && s.Reply != rediscmd.Codes {
		return reply
	}
	var item any = unknown{}
	switch list := reply.(type) {
	case []any:
		item = itemOf(list, s.Item)
	case []int64:
		item = itemOf(list, s.Item)
	case []string:
		item = itemOf(list, s.Item)
		if item == "" {
			return unknown{} // go-redis turns nil into this too
		}
	}
	if code, isCode := item.(int64); isCode {
		return max(code, 0)
	}
	return item
}

func itemOf[T any](list []T, i int) any {
	if i >= len(list) {
		return unknown{}
	}
	return list[i]
}

// endFinding records a read or lookup, with the lifetime that it gave a key which it found.
func (s *step) endFinding(found bool) {
	switch {
	case found && s.Persist:
		s.call.SetTTL(math.MaxInt64)
	case found:
		s.call.SetTTL(s.TTL)
	}
	s.call.EndLookup(found, nil)
}

func (s *step) endRead(reply any) {
	value, isText := reply.(string)
	switch {
	case s.Opaque:
		// A part that is missing says nothing about its key.
		s.call.Mark(diag.Opaque)
		s.endFinding(s.Reply != rediscmd.Members || !isEmpty(reply))
	case isText:
		s.call.SetValue(viewOf(value), 0)
		s.endFinding(true)
	case reply == nil:
		s.endFinding(false)
	default:
		s.call.Mark(diag.Opaque)
		s.call.End(nil)
	}
}

func (s *step) endLookup(reply any) {
	count, counted := reply.(int64)
	switch {
	case s.Reply == rediscmd.Members && reply != unknown{}:
		s.endFinding(!isEmpty(reply))
	case !counted:
		s.call.Mark(diag.Opaque)
		s.call.End(nil)
	case s.When == rediscmd.IfLifetime && count == 0:
		// The key is absent, or has kept its lifetime.
	case s.Reply == rediscmd.Count && count != 0 && count != int64(len(s.cmd.Args())-1):
		// EXISTS only counts, so it tells about one key when all or none are there.
		s.call.Mark(diag.Opaque)
		s.endFinding(true)
	default:
		s.endFinding(count != 0)
	}
}

func (s *step) endChange(reply any, err error) {
	switch {
	case s.Opaque && !storeFailed(err):
		// The command's own error. A script may have written before it.
		err = nil
	case err != nil:
	case reply == unknown{}, s.When == rediscmd.IfValue && s.Reply == rediscmd.Value:
		s.Opaque = true
	case !s.applied(reply):
		return
	}
	switch {
	case s.Opaque || s.Kind == diag.Write && !repeatable(s.cmd.Args()[s.Value], s.encoded):
		s.call.Mark(diag.Opaque)
	case s.Kind == diag.Write:
		s.call.SetValue(s.encoded, 0)
	}
	s.call.SetTTL(s.TTL)
	s.call.End(err)
}

// applied reports whether the condition of a change held.
func (s *step) applied(reply any) bool {
	switch {
	case s.When == rediscmd.Always:
		return true
	case s.Reply == rediscmd.Value: // the old value, in place of yes or no
		return (reply == nil) == (s.When == rediscmd.IfAbsent)
	}
	return reply != nil && reply != int64(0)
}

// unknown stands for a reply that does not show what the command did.
type unknown struct{}

// replyOf returns a string, an int64, a slice, a map, nil or unknown.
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
	case *redis.MapStringStringCmd:
		reply = cmd.Val()
	case *redis.StringSliceCmd:
		reply = cmd.Val()
	case *redis.IntSliceCmd:
		reply = cmd.Val()
	case *redis.Cmd:
		reply = cmd.Val()
	case *redis.BoolCmd:
		reply = int64(0)
		if cmd.Val() {
			reply = int64(1)
		}
	}
	if reply == "QUEUED" { // inside a MULTI that was sent by hand
		return unknown{}
	}
	return reply
}

// isEmpty reports whether a reply is a collection with no members.
func isEmpty(reply any) bool {
	switch reply := reply.(type) {
	case []any:
		return len(reply) == 0
	case []string:
		return len(reply) == 0
	}
	return reply == int64(0)
}
