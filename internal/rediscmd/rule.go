package rediscmd

import (
	"strconv"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// command is one call of a command, with the right number of arguments.
type command struct {
	args Args
	n    int
	now  time.Time
}

func (c command) option(i int) string { return strings.ToLower(c.args.Text(i)) }

// integer reads argument i as strictly as Redis does, which refuses "+1" and "01".
func (c command) integer(i int) (int64, bool) {
	text := c.args.Text(i)
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && (text == "0" || strings.TrimPrefix(text, "-")[0] >= '1')
}

// count reads argument i as the number of the items that follow it, each of width arguments.
func (c command) count(i, width int) (int, bool) {
	n, ok := c.integer(i)
	return int(n), ok && n >= 0 && n <= int64((c.n-i-1)/width)
}

func (e Effect) on(key int) Effect {
	e.Key = key
	return e
}

func firstKey(e Effect) rule { return keysAt(e, 1) }

func keysAt(e Effect, keys ...int) rule {
	return func(dst []Effect, _ command) []Effect {
		for _, key := range keys {
			dst = append(dst, e.on(key))
		}
		return dst
	}
}

func everyKey(e Effect) rule {
	return func(dst []Effect, c command) []Effect {
		for key := 1; key < c.n; key++ {
			effect := e.on(key) // a copy, since all callers share e
			effect.Item = key - 1
			dst = append(dst, effect)
		}
		return dst
	}
}

// readValue is the read of a command that replies with its first key's value.
var readValue = Effect{Kind: diag.Read, Key: 1, Reply: Value}

func getDel(dst []Effect, _ command) []Effect {
	return append(dst, readValue, Effect{Kind: diag.Delete, Key: 1, When: IfPresent, Reply: Value})
}

func getEx(dst []Effect, c command) []Effect {
	o, ok := c.options(2, expiryOption|persistOption)
	if !ok {
		return dst
	}
	if o.ttl == ranOut {
		return getDel(dst, c)
	}
	read := readValue
	read.TTL, read.Persist = o.ttl, o.has(persistOption)
	return append(dst, read)
}

func set(dst []Effect, c command) []Effect {
	o, ok := c.options(3, expiryOption|keepTTLOption|presenceOption|valueOption|getOption)
	if !ok {
		return dst
	}
	return o.write(dst, 1, 2)
}

func getSet(dst []Effect, _ command) []Effect { return options{given: getOption}.write(dst, 1, 2) }

func setEx(unit timeUnit) rule {
	return func(dst []Effect, c command) []Effect {
		ttl, ok := c.positiveLifetime(2, unit)
		if !ok {
			return dst
		}
		return options{ttl: ttl}.write(dst, 1, 3)
	}
}

func setPairs(when Condition) rule {
	return func(dst []Effect, c command) []Effect {
		if c.n%2 == 0 {
			return dst
		}
		return options{when: when}.writePairs(dst, 1, c.n)
	}
}

func mSetEx(dst []Effect, c command) []Effect {
	pairs, ok := c.count(1, 2)
	if !ok {
		return dst
	}
	end := 2 + 2*pairs
	o, ok := c.options(end, expiryOption|keepTTLOption|presenceOption)
	if !ok {
		return dst
	}
	return o.writePairs(dst, 2, end)
}

func delEx(dst []Effect, c command) []Effect {
	o, ok := c.options(2, valueOption)
	if !ok {
		return dst
	}
	return append(dst, Effect{Kind: diag.Delete, Key: 1, When: o.when, Reply: Applied})
}

func expire(unit timeUnit) rule {
	return func(dst []Effect, c command) []Effect {
		ttl, validTime := c.lifetime(2, unit)
		when, validOptions := c.expireCondition()
		switch {
		case !validTime || !validOptions:
			return dst
		case ttl == ranOut:
			return append(dst, Effect{Kind: diag.Delete, Key: 1, When: when, Reply: Applied})
		}
		return append(dst, Effect{Kind: diag.Exists, Key: 1, TTL: ttl, When: when, Reply: Applied})
	}
}

func script(dst []Effect, c command) []Effect {
	keys, ok := c.count(2, 1)
	if !ok {
		return dst
	}
	for i := range keys {
		dst = append(dst, replaced.on(3+i))
	}
	return dst
}
