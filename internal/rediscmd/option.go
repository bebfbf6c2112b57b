package rediscmd

import (
	"math"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// timeUnit is how an argument counts time.
type timeUnit struct {
	millis   int64
	absolute bool
}

var (
	seconds     = timeUnit{1000, false}
	millis      = timeUnit{1, false}
	unixSeconds = timeUnit{1000, true}
	unixMillis  = timeUnit{1, true}

	timeUnits = map[string]timeUnit{"ex": seconds, "px": millis, "exat": unixSeconds, "pxat": unixMillis}
)

// ranOut is a lifetime that ends in the past.
const ranOut time.Duration = -1

// lifetime reads argument i. Redis refuses an expiry whose Unix milliseconds overflow.
func (c command) lifetime(i int, unit timeUnit) (time.Duration, bool) {
	n, ok := c.integer(i)
	if !ok || n > math.MaxInt64/unit.millis || n < math.MinInt64/unit.millis {
		return 0, false
	}
	left, now := max(n, 0)*unit.millis, c.now.UnixMilli()
	if unit.absolute {
		left -= now
	} else if left > math.MaxInt64-now {
		return 0, false
	}
	if left <= 0 {
		return ranOut, true
	}
	return time.Duration(min(left, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond, true
}

// positiveLifetime is lifetime for the commands that refuse a number below 1.
func (c command) positiveLifetime(i int, unit timeUnit) (time.Duration, bool) {
	n, _ := c.integer(i)
	if n <= 0 {
		return 0, false
	}
	return c.lifetime(i, unit)
}

// optionSet is a set of the kinds of option that SET and its relatives take.
type optionSet uint8

const (
	expiryOption        optionSet = 1 << iota // EX, PX, EXAT, PXAT
	keepTTLOption                             // KEEPTTL
	persistOption                             // PERSIST
	presenceOption                            // NX, XX
	fieldPresenceOption                       // FNX, FXX
	valueOption                               // IFEQ, IFNE, IFDEQ, IFDNE
	getOption                                 // GET
)

// options is what the options of one command ask for.
type options struct {
	given optionSet
	when  Condition
	ttl   time.Duration
}

func (o options) has(kind optionSet) bool { return o.given&kind != 0 }

// options reads the arguments from index from on. Redis takes one option about
// the lifetime and one condition, and lets each be repeated.
func (c command) options(from int, allowed optionSet) (o options, ok bool) {
	var lifetime, condition string
	choose := func(chosen *string, name string) bool {
		free := *chosen == "" || *chosen == name
		*chosen = name
		return free
	}
	expiry := 0 // the index of the last expiry's number
	for i := from; i < c.n; i++ {
		var kind optionSet
		switch name := c.option(i); name {
		case "get":
			kind, ok = getOption, true
		case "nx":
			kind, o.when, ok = presenceOption, IfAbsent, choose(&condition, name)
		case "xx":
			kind, o.when, ok = presenceOption, IfPresent, choose(&condition, name)
		case "fnx":
			kind, o.when, ok = fieldPresenceOption, IfAbsent, choose(&condition, name)
		case "fxx":
			kind, o.when, ok = fieldPresenceOption, IfPresent, choose(&condition, name)
		case "ifeq", "ifne", "ifdeq", "ifdne":
			kind, o.when, ok = valueOption, IfValue, choose(&condition, name)
			i++
		case "keepttl":
			kind, ok = keepTTLOption, choose(&lifetime, name)
		case "persist":
			kind, ok = persistOption, choose(&lifetime, name)
		case "ex", "px", "exat", "pxat":
			kind, ok = expiryOption, choose(&lifetime, name)
			i++
			expiry = i
		}
		if !ok || kind&allowed == 0 || i == c.n {
			return o, false
		}
		o.given |= kind
	}
	if expiry == 0 {
		return o, true
	}
	o.ttl, ok = c.positiveLifetime(expiry, timeUnits[lifetime])
	return o, ok
}

// write appends the effects of setting one key.
func (o options) write(dst []Effect, key, value int) []Effect {
	e := Effect{Kind: diag.Write, Key: key, Value: value, TTL: o.ttl, When: o.when, KeepTTL: o.has(keepTTLOption)}
	if o.ttl == ranOut {
		e = Effect{Kind: diag.Delete, Key: key, When: o.when}
	}
	switch {
	case o.has(getOption):
		e.Reply = Value
		return append(dst, readValue, e)
	case o.when != Always:
		e.Reply = Applied
	}
	return append(dst, e)
}

// writePairs is write for the arguments "key value..." from index from up to end.
func (o options) writePairs(dst []Effect, from, end int) []Effect {
	for key := from; key < end; key += 2 {
		dst = o.write(dst, key, key+1)
	}
	return dst
}

// expireCondition reads the options of EXPIRE and its relatives.
func (c command) expireCondition() (Condition, bool) {
	if c.n == 3 {
		return IfPresent, true
	}
	var nx, xx, gt, lt bool
	for i := 3; i < c.n; i++ {
		switch c.option(i) {
		case "nx":
			nx = true
		case "xx":
			xx = true
		case "gt":
			gt = true
		case "lt":
			lt = true
		default:
			return 0, false
		}
	}
	conflict := nx && (xx || gt || lt) || gt && lt
	return IfLifetime, !conflict
}
