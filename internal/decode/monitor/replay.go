package monitor

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/rediscmd"
)

// noticeableSkew is the shift of a replica's times from which the user is told of it.
const noticeableSkew = 2 * time.Millisecond

// Replay adds the calls of all the logs to the evidence, and empties l. Skew is
// how far the clocks of two nodes may differ.
func (l *Logs) Replay(e *intake.Evidence, skew time.Duration) {
	if len(l.nodes) == 0 {
		return
	}
	slices.SortStableFunc(l.nodes, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	profiles := make([]*profile, len(l.nodes))
	for i, n := range l.nodes {
		profiles[i] = newProfile(n)
	}
	for _, p := range profiles {
		p.findPrimary(profiles)
	}
	replicas := map[*profile][]*profile{}
	for _, p := range profiles {
		root := p.root(len(profiles))
		if root != p {
			replicas[root] = append(replicas[root], p)
		}
	}
	fieldReads := 0
	owners := newOwnerFinder(&e.Records)
	for _, p := range profiles {
		if p.root(len(profiles)) != p {
			continue
		}
		s := newStore(e, p, replicas[p], &fieldReads)
		s.pooled = p.pooled()
		if s.pooled {
			e.Notify("%s: requests share connections, so the log cannot show whether one request saved over another", p.name)
		}
		s.replayPrimary()
		for _, replica := range s.replicas {
			s.replayReplica(replica, skew)
		}
		for i, key := range s.keys.hashes {
			owners.add(s.keyID(diag.ID(i+1)), l.keys[keyHash(key)])
		}
	}
	*l = Logs{}
}

// store is a primary with its replicas. Its calls share one instance, and the primary's clock.
type store struct {
	evidence     *intake.Evidence
	primary      *profile
	replicas     []*profile
	instance     diag.Instance
	pooled       bool
	aligned      bool // the logs' times were measured against one clock, to within the skew
	keys, values numbering
	fields       map[keyHash][]namedField
	fieldNumbers numbering
	fieldReads   *int // counted over all stores
}

func newStore(e *intake.Evidence, primary *profile, replicas []*profile, fieldReads *int) *store {
	s := &store{evidence: e, primary: primary, replicas: replicas, instance: diag.ParseInstance([]byte(primary.name)), fieldReads: fieldReads}
	s.fields = s.namedFields()
	return s
}

// numbering names keys and values by the order in which they first appear. A
// hash would let a reader of the report test guesses at them.
type numbering struct {
	numbers map[uint64]uint32
	hashes  []uint64
}

func (n *numbering) of(hash uint64) diag.ID {
	number, known := n.numbers[hash]
	if !known {
		if n.numbers == nil {
			n.numbers = map[uint64]uint32{}
		}
		n.hashes = append(n.hashes, hash)
		number = uint32(len(n.hashes))
		n.numbers[hash] = number
	}
	return diag.ID(number)
}

// keyID makes a key's number unique among all stores, and spreads it as a pseudonym is spread.
func (s *store) keyID(number diag.ID) diag.ID {
	return (diag.ID(s.instance)<<32 | number) * 0x9e3779b97f4a7c15
}

// replicated reports whether a replica's log proves that a write of the primary was applied.
func (s *store) replicated(c *command) bool {
	if c.value == 0 || c.when == rediscmd.Always || s.primary.writes[c.value] == recurs {
		return false
	}
	return slices.ContainsFunc(s.replicas, func(r *profile) bool { return r.writes[c.value] != 0 })
}

func (s *store) replayPrimary() {
	held := newKeyspace()
	newRead := func(c *command, met *entry) diag.Op {
		op := s.newOp(s.primary, c)
		s.deduce(&op, c, met)
		return op
	}
	for _, c := range s.primary.commands.All() {
		if c.is(allFields) {
			s.addHashRead(c, held.find(c), newRead)
			continue
		}
		met, result := held.run(c, s.replicated(c))
		if c.kind == 0 {
			continue
		}
		op := s.newOp(s.primary, c)
		switch {
		case !c.kind.Mutates():
			s.deduce(&op, c, &met)
		case result == refused: // it only showed whether the key was there
			op.Kind, op.TTL = diag.Exists, 0
			s.deduce(&op, c, &met)
		case result == unknown:
			op.Size, op.Flags = c.size, op.Flags|diag.Opaque|diag.Unacknowledged
		case c.kind == diag.Write:
			op.Size, op.Value = c.size, s.values.of(c.value)
		}
		s.evidence.Records.Ops.Append(op)
	}
}

// replayReplica adds a replica's reads. Its writes are the primary's, which are there already.
func (s *store) replayReplica(replica *profile, skew time.Duration) {
	// Take the quickest replication to have been instant, as far as clocks may differ.
	shift := min(replica.lead, diag.Time(skew))
	if shift > diag.Time(noticeableSkew) {
		s.evidence.Notify("%s is at least %s behind %s, which mcpdiag takes for a difference between their clocks. If they share a clock, pass --skew 0",
			replica.name, time.Duration(shift), s.primary.name)
	}
	s.noteArrivals(replica, shift)
	// Assume that the replica was up to date when its log began.
	held := newKeyspace()
	for _, c := range s.primary.commands.All() {
		if c.at <= replica.first-shift {
			held.run(c, s.replicated(c))
		}
	}
	newRead := func(c *command, met *entry) diag.Op {
		op := s.newOp(replica, c)
		op.Flags |= diag.FromReplica
		if shift > diag.Time(noticeableSkew) && !s.aligned {
			op.Flags |= diag.Shifted
		}
		s.deduce(&op, c, met)
		if op.Is(diag.Miss) && met.unborn {
			op.Flags |= diag.Unreplicated
		}
		if s.aligned { // it began no earlier than the shift says, and most likely when it was stamped
			op.End = max(op.Start, c.at+shift)
		}
		// Outside the primary's log, its writes are unknown.
		if op.Start > s.primary.last || op.Start < s.primary.first && met.presence != untouched {
			op.Flags |= diag.Opaque
		}
		return op
	}
	for _, stamped := range replica.commands.All() {
		c := *stamped
		c.at -= shift
		if c.is(allFields) {
			s.addHashRead(&c, held.find(&c), newRead)
			continue
		}
		met, _ := held.run(&c, c.value != 0) // a primary passes on only the writes that it applied
		if !c.changes() {
			s.evidence.Records.Ops.Append(newRead(&c, &met))
		}
	}
}

func (s *store) newOp(n *profile, c *command) diag.Op {
	op := diag.Op{
		Kind: c.kind, Key: s.keyID(s.keys.of(uint64(c.key))), Size: diag.NoSize, TTL: c.ttl, Flags: diag.Connection,
		Instance: s.instance, Start: c.at, End: c.at, Span: s.evidence.NewSpanID(),
	}
	if c.field != 0 {
		op.Field = s.fieldNumbers.of(uint64(c.field))
	}
	if c.kind == diag.Exists && c.when == rediscmd.IfLifetime {
		op.TTL = 0 // the key may have kept its old lifetime
	}
	binary.BigEndian.PutUint64(op.Parent[:], c.client^xxh3.HashString(n.name))
	if s.pooled || c.is(sharedClient) {
		op.Flags |= diag.Pooled
	}
	return op
}

// deduce gives a read the result that it must have had.
func (s *store) deduce(op *diag.Op, c *command, met *entry) {
	op.Flags |= diag.Deduced
	switch {
	case met.presence == absent:
		op.Flags, op.TTL = op.Flags|diag.Miss, 0
	case met.presence == uncertain || c.is(opaque) || met.presence == untouched && op.Kind == diag.Exists:
		op.Flags |= diag.Opaque
	case op.Kind == diag.Exists:
	case met.presence == untouched:
		op.Value = s.values.of(0) // one name for whatever the key held before the log began
	default:
		op.Size, op.Value = met.size, s.values.of(met.value)
	}
}
