package rediswatch

import (
	"slices"
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/monitor"
)

// clientName is what the probe calls itself in initialize. Servers save it in the session.
var clientName = []byte("mcpdiag")

// orphans finds the keys of sessions whose id the probe never learned, because
// the reply to their initialize was lost. Nobody knows such an id, so the key
// is written during that request and never again.
type orphans struct {
	requests []diag.Request
	// candidates holds the keys that were used during one of the requests.
	candidates map[monitor.Key]bool
	// strangers says that somebody else writes to the store.
	strangers bool
}

func during(r *diag.Request, c *held) bool { return r.Start <= c.at && c.at <= r.End }

// mayOwn reports whether a command on a key with no known id has to be kept until the end.
func (o *orphans) mayOwn(c *held) bool {
	if o.candidates[c.Key] {
		return true
	}
	if !slices.ContainsFunc(o.requests, func(r diag.Request) bool { return during(&r, c) }) {
		o.strangers = o.strangers || c.writesPrimary()
		return false
	}
	if o.candidates == nil {
		o.candidates = map[monitor.Key]bool{}
	}
	o.candidates[c.Key] = true
	return true
}

// shape is a key's name without the session id in it.
type shape struct {
	prefix, suffix string
	length         int
}

func shapeOf(name, id string) shape {
	prefix, suffix, _ := strings.Cut(name, id)
	return shape{prefix, suffix, len(name)}
}

func fits(name string, shapes map[shape]bool) bool {
	for s := range shapes {
		if len(name) == s.length && strings.HasPrefix(name, s.prefix) && strings.HasSuffix(name, s.suffix) {
			return true
		}
	}
	return false
}

// adopt returns the request that made each key, where there is no doubt. Time
// alone is not enough on a store that others use. The key must also hold the
// probe's name, or be named like the keys of the probe's other sessions.
func (o *orphans) adopt(commands []held, shapes map[shape]bool) map[monitor.Key]*diag.Request {
	writes := map[monitor.Key][]*held{}
	for i := range commands {
		c := &commands[i]
		if c.writesPrimary() {
			writes[c.Key] = append(writes[c.Key], c)
		}
	}
	named, unnamed := map[*diag.Request][]monitor.Key{}, map[*diag.Request][]monitor.Key{}
	for key, list := range writes {
		r := o.onlyRequestDuring(list)
		switch {
		case r == nil:
		case slices.ContainsFunc(list, func(c *held) bool { return c.namesProbe }):
			named[r] = append(named[r], key)
		case !o.strangers || fits(key.Name, shapes):
			unnamed[r] = append(unnamed[r], key)
		}
	}
	adopted := map[monitor.Key]*diag.Request{}
	for i := range o.requests {
		r := &o.requests[i]
		keys := named[r]
		if len(keys) == 0 {
			keys = unnamed[r]
		}
		if len(keys) == 1 {
			adopted[keys[0]] = r
		}
	}
	return adopted
}

// onlyRequestDuring returns the one request that was open during all the writes, or nil.
func (o *orphans) onlyRequestDuring(writes []*held) (found *diag.Request) {
	for i := range o.requests {
		r := &o.requests[i]
		if !during(r, writes[0]) || !during(r, writes[len(writes)-1]) {
			continue
		}
		if found != nil {
			return nil
		}
		found = r
	}
	return found
}
