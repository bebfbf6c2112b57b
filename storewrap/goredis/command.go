package goredis

import (
	"strconv"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// effect is what a command does to one key.
type effect struct {
	kind    diag.OpKind
	key     any
	value   any // of a write
	ttl     time.Duration
	index   int                  // of the key among its command's keys
	opaque  bool                 // the value that a write leaves cannot be known
	applied func(reply any) bool // of a conditional change
}

func accepted(reply any) bool { return reply != nil && reply != int64(0) }
func wasAbsent(old any) bool  { return old == nil }
func wasPresent(old any) bool { return old != nil }

// effectsOf is the allow-list: any other command has no effects.
func effectsOf(name string, args []any) []effect {
	if len(args) < 2 {
		return nil
	}
	args = args[1:]
	key := args[0]
	switch name {
	case "get", "getex":
		return each(diag.Read, args[:1])
	case "mget":
		return each(diag.Read, args)
	case "exists":
		return each(diag.Exists, args)
	case "del", "unlink":
		return each(diag.Delete, args) // whatever the count, every key is gone
	case "delex":
		return []effect{{kind: diag.Delete, key: key, applied: accepted}}
	case "getdel":
		return []effect{{kind: diag.Read, key: key}, {kind: diag.Delete, key: key, applied: wasPresent}}
	case "mset":
		return pairs(args, nil)
	case "setnx", "msetnx":
		return pairs(args, []any{"nx"})
	case "append", "setrange", "setbit", "bitfield", "incr", "incrby", "incrbyfloat", "increx", "decr", "decrby", "restore", "move",
		// These bring a key of another type into being, which EXISTS then finds.
		"hset", "hsetnx", "hsetex", "hmset", "hincrby", "hincrbyfloat", "lpush", "rpush", "sadd", "zadd", "zincrby", "xadd", "pfadd", "geoadd", "json.set":
		return opaque(args[:1])
	}
	if len(args) < 2 {
		return nil
	}
	switch name {
	case "set":
		return pairs(args[:2], args[2:])
	case "getset":
		return pairs(args[:2], []any{"get"})
	case "setex", "psetex":
		if len(args) == 3 {
			return pairs([]any{key, args[2]}, []any{expiryOptions[name], args[1]})
		}
	case "msetex":
		list, options := counted(args, 2)
		return pairs(list, options)
	case "expire", "pexpire", "expireat", "pexpireat":
		if ttlOf(expiryOptions[name], args[1]) < 0 {
			return []effect{{kind: diag.Delete, key: key, applied: accepted}}
		}
	case "rename", "renamenx":
		return opaque(args[:2])
	case "copy", "bitop":
		return opaque(args[1:2])
	case "eval", "evalsha", "fcall":
		keys, _ := counted(args[1:], 1)
		return opaque(keys)
	}
	return nil
}

// expiryOptions maps a command to the option of SET that counts time as it does.
var expiryOptions = map[string]string{
	"setex": "ex", "psetex": "px", "expire": "ex", "pexpire": "px", "expireat": "exat", "pexpireat": "pxat",
}

func each(kind diag.OpKind, keys []any) []effect {
	effects := make([]effect, len(keys))
	for i, key := range keys {
		effects[i] = effect{kind: kind, key: key, index: i}
	}
	return effects
}

func opaque(keys []any) []effect {
	effects := each(diag.Write, keys)
	for i := range effects {
		effects[i].opaque = true
	}
	return effects
}

// counted splits "N item... rest...", where an item is width arguments.
func counted(args []any, width int) (items, rest []any) {
	n, err := strconv.Atoi(text(args[0]))
	if args = args[1:]; err != nil || n < 0 || n > len(args)/width {
		return nil, nil
	}
	return args[:n*width], args[n*width:]
}

// pairs returns the effects of setting "key value..." with the options of SET.
func pairs(list, options []any) []effect {
	write := effect{kind: diag.Write}
	var condition string
	var get bool
	for i := 0; i < len(options); i++ {
		switch option := strings.ToLower(text(options[i])); option {
		case "get":
			get = true
		case "nx", "xx":
			condition = option
		case "ifeq", "ifne", "ifdeq", "ifdne":
			condition = option
			i++
		case "ex", "px", "exat", "pxat":
			if i++; i < len(options) {
				write.ttl = ttlOf(option, options[i])
			}
		}
	}
	// With GET, the reply is the old value and no longer says yes or no.
	switch {
	case condition == "":
	case !get:
		write.applied = accepted
	case condition == "nx":
		write.applied = wasAbsent
	case condition == "xx":
		write.applied = wasPresent
	default:
		write.opaque = true
	}
	var effects []effect
	for ; len(list) >= 2; list = list[2:] {
		write.key, write.value = list[0], list[1]
		if get {
			effects = append(effects, effect{kind: diag.Read, key: write.key})
		}
		effects = append(effects, write)
	}
	return effects
}

// ttlOf is negative for a time that has run out, and zero for one it cannot read.
func ttlOf(option string, arg any) time.Duration {
	n, err := strconv.ParseInt(text(arg), 10, 64)
	if err != nil {
		return 0
	}
	unit := time.Second
	if option[0] == 'p' {
		unit = time.Millisecond
	}
	const limit = 1 << 62 // keeps the product from overflowing
	ttl := time.Duration(min(max(n, 0), int64(limit/unit))) * unit
	if strings.HasSuffix(option, "at") {
		ttl -= time.Duration(time.Now().UnixNano())
	}
	if ttl <= 0 {
		return -1
	}
	return ttl
}
