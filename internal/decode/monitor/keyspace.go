package monitor

import (
	"math"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/rediscmd"
)

// expiryMargin is how near to a key's expiry a read's result is unknown. Redis
// counts in milliseconds, and stamps a command after it has run.
const expiryMargin = 2 * time.Millisecond

// presence is what the log so far shows of a key.
type presence uint8

const (
	untouched presence = iota // it holds whatever it held before the log began
	present
	absent
	uncertain // a command had an effect that the log does not show
)

// entry is the state of one key, or of one field of a hash.
type entry struct {
	presence presence
	unborn   bool   // with absent: the key has never existed on this node
	value    uint64 // as in command; zero if unknown
	size     diag.Size
	// The key expires no sooner than earliest and no later than latest. Zero means never.
	earliest, latest diag.Time
	hash             *hash // once a field of the key has been changed
	flushes          int   // of its database, when the entry was saved
}

// keyspace is what one node holds, as far as its log shows.
type keyspace struct {
	entries    map[keyHash]entry
	flushes    map[uint16]int // by database
	flushesAll int
}

func newKeyspace() *keyspace {
	return &keyspace{entries: map[keyHash]entry{}, flushes: map[uint16]int{}}
}

// find returns the state in which a command meets its key.
func (k *keyspace) find(c *command) entry {
	e, flushes := k.entries[c.key], k.flushesAll+k.flushes[c.db]
	switch {
	case e.flushes != flushes:
		return entry{presence: absent, flushes: flushes}
	case e.presence == untouched && c.is(newKey):
		e.presence, e.unborn = absent, true
	}
	return e.at(c.at)
}

// at returns the state at a time by which the lifetime may have run out.
func (e entry) at(t diag.Time) entry {
	switch {
	case e.latest != 0 && t > e.latest.Add(expiryMargin):
		return entry{presence: absent, flushes: e.flushes}
	case e.earliest != 0 && t >= e.earliest.Add(-expiryMargin):
		e.presence = uncertain
	}
	return e
}

// effect is what became of a write or a delete.
type effect uint8

const (
	applied effect = iota
	refused        // its condition did not hold
	unknown
)

// decide returns the effect of a write or delete on a key in state e. Redis
// refuses a command for lack of memory, or on a replica, before MONITOR prints
// it. So a printed command with no condition and valid arguments took effect.
func decide(c *command, e *entry) effect {
	switch {
	case c.is(opaque): // it fails on a key of another type
		return unknown
	case c.when == rediscmd.Always,
		c.when == rediscmd.IfAbsent && e.presence == absent,
		c.when == rediscmd.IfPresent && (e.presence == present || c.kind == diag.Delete):
		return applied
	case c.when == rediscmd.IfAbsent && e.presence == present, c.when != rediscmd.IfAbsent && c.when != rediscmd.IfValue && e.presence == absent:
		return refused
	}
	return unknown
}

// run applies a command. It returns the state that the command met and, for a
// write or delete, its effect. Proven says that other evidence shows it was applied.
func (k *keyspace) run(c *command, proven bool) (met entry, result effect) {
	if c.kind == 0 {
		if c.is(everyDB) {
			k.flushesAll++
		} else {
			k.flushes[c.db]++
		}
		return met, applied
	}
	key := k.find(c)
	met, e := key.whole(c.at), key
	if c.field != 0 {
		met = key.field(c.field, c.at)
		e = met
	}
	switch {
	case c.kind.Mutates():
		if !proven {
			result = decide(c, &met)
		}
		e.mutate(c, result)
	case c.ttl == 0 && !c.is(persist) || met.presence == absent:
		return met, applied
	default:
		e.setLifetime(c, c.when != rediscmd.IfLifetime || c.is(persist))
	}
	switch {
	case c.field == 0:
		key = e
	case result != refused:
		key.setField(c.field, e, c.at)
	}
	k.entries[c.key] = key
	return met, result
}

func (e *entry) mutate(c *command, result effect) {
	switch {
	case result == refused:
	case result == unknown:
		*e = entry{presence: uncertain, flushes: e.flushes}
	case c.kind == diag.Delete:
		*e = entry{presence: absent, flushes: e.flushes}
	default:
		if e.presence == uncertain && c.is(keepTTL) {
			e.earliest, e.latest = c.at, 0 // it may have a lifetime that the log does not show
		}
		e.presence, e.value, e.size, e.hash = present, c.value, c.size, nil
		if !c.is(keepTTL) {
			e.setLifetime(c, true)
		}
	}
}

// setLifetime gives the key the command's lifetime. Unless that is certain, the key may keep its old one.
func (e *entry) setLifetime(c *command, certain bool) {
	var expiry diag.Time
	if c.ttl != 0 && c.ttl != math.MaxUint32 { // the largest value stands for anything longer
		expiry = c.at.Add(c.ttl.Duration())
	}
	switch {
	case certain:
		e.earliest, e.latest = expiry, expiry
	case e.earliest == 0:
		e.earliest = expiry
	case expiry == 0:
		e.latest = 0
	default:
		e.earliest = min(e.earliest, expiry)
		if e.latest != 0 {
			e.latest = max(e.latest, expiry)
		}
	}
}
