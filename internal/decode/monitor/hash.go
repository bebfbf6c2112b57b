package monitor

import (
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/rediscmd"
)

// maxFieldReads bounds the reads that the HGETALL commands of all logs turn into, to about 300 MB.
const maxFieldReads = 1 << 21

// fieldHash stands for a field and its key. Zero is the whole key.
type fieldHash uint64

// hash is the fields of one key, as far as the log shows them.
type hash struct {
	held    map[fieldHash]entry // those that may be there
	deleted map[fieldHash]bool
	others  entry // the state of any other field
}

// field returns the state in which a command meets a field of the key.
func (e *entry) field(name fieldHash, at diag.Time) entry {
	switch {
	case e.presence == present && e.hash == nil, e.presence == uncertain:
		return entry{presence: uncertain}
	case e.hash == nil:
		return entry{presence: e.presence, unborn: e.unborn}
	case e.hash.deleted[name]:
		return entry{presence: absent}
	}
	field, known := e.hash.held[name]
	if !known {
		return e.hash.others
	}
	return field.at(at)
}

// setField changes a field. The key keeps its lifetime.
func (e *entry) setField(name fieldHash, field entry, at diag.Time) {
	if e.hash == nil || e.presence == uncertain {
		e.hash = &hash{held: map[fieldHash]entry{}, deleted: map[fieldHash]bool{}, others: e.field(0, at)}
	}
	if e.presence == uncertain {
		e.earliest, e.latest = at, 0 // it may have a lifetime that the log does not show
	}
	h := e.hash
	e.presence, e.unborn, e.size = present, false, diag.NoSize
	if field.presence != absent {
		h.held[name] = field
		delete(h.deleted, name)
		return
	}
	delete(h.held, name)
	h.deleted[name] = true
	switch {
	case len(h.held) > 0:
	case h.others.presence == absent: // the key goes with its last field
		e.earliest, e.latest = 0, 0
	default:
		e.latest = 0
	}
}

// whole returns the state in which a command on all of a hash meets it.
func (e entry) whole(at diag.Time) entry {
	if e.hash == nil || e.presence != present {
		return e
	}
	e.presence = uncertain
	switch held := e.hash.held; {
	case len(held) == 0 && e.hash.others.presence == absent:
		e.presence = absent
	case len(held) <= rediscmd.MaxFields:
		for _, field := range held {
			if field.at(at).presence == present {
				e.presence = present
			}
		}
	}
	return e
}

// namedField is a field that some log names.
type namedField struct {
	name fieldHash
	born diag.Time // when the primary first wrote it; the largest time if it never did
}

// namedFields lists the fields of each hash of a store, by their birth.
func (s *store) namedFields() map[keyHash][]namedField {
	named, seen := map[keyHash][]namedField{}, map[fieldHash]bool{}
	add := func(c *command, born diag.Time) {
		if c.field != 0 && !seen[c.field] {
			named[c.key], seen[c.field] = append(named[c.key], namedField{c.field, born}), true
		}
	}
	for _, c := range s.primary.commands.All() {
		if c.kind == diag.Write {
			add(c, c.at)
		}
	}
	if len(named) == 0 {
		return nil
	}
	for _, n := range append([]*profile{s.primary}, s.replicas...) {
		for _, c := range n.commands.All() {
			add(c, math.MaxInt64)
		}
	}
	return named
}

// fieldsRead returns the fields of which an HGETALL tells something. Any other
// that a log names was absent. It reports false if that cannot be known, or they are too many.
func (s *store) fieldsRead(c *command, key *entry) (fields []fieldHash, ok bool) {
	named, others := s.fields[c.key], key.field(0, c.at)
	switch {
	case len(named) == 0 || others.presence == uncertain:
		return nil, false
	case others.presence == untouched:
		if len(named) > rediscmd.MaxFields {
			return nil, false
		}
		for _, field := range named {
			fields = append(fields, field.name)
		}
	case key.hash == nil || len(key.hash.held) > rediscmd.MaxFields:
		return nil, false
	default:
		fields = slices.Sorted(maps.Keys(key.hash.held))
		// Those that are still on their way to a replica get a read of their own, which says so.
		n := sort.Search(len(named), func(i int) bool { return named[i].born > c.at })
		for n--; n >= 0 && len(fields) < 2*rediscmd.MaxFields && key.field(named[n].name, c.at).unborn; n-- {
			fields = append(fields, named[n].name)
		}
	}
	if *s.fieldReads+len(fields) > maxFieldReads {
		s.evidence.Notify("the logs have too many HGETALL commands, so the later ones are not compared")
		return nil, false
	}
	*s.fieldReads += len(fields)
	return fields, true
}

// addHashRead adds an HGETALL, as a read of the whole key and one of each field.
// The fields' sizes add up to the key's, which shows that no other field was there.
func (s *store) addHashRead(c *command, key entry, newRead func(*command, *entry) diag.Op) {
	fields, ok := s.fieldsRead(c, &key)
	whole := *c
	met := key.whole(c.at)
	if !ok || met.presence == absent {
		whole.flags |= opaque
		s.evidence.Records.Ops.Append(newRead(&whole, &met))
		return
	}
	met.presence, met.value, met.size = present, uint64(c.key), 0
	for _, name := range fields {
		part, field := *c, key.field(name, c.at)
		part.field = name
		read := newRead(&part, &field)
		met.value, met.size = met.value+field.value, met.size+max(read.Size, 0)
		s.evidence.Records.Ops.Append(read)
	}
	s.evidence.Records.Ops.Append(newRead(&whole, &met))
}
