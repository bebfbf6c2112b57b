package decode

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// MONITOR shows no replies. Replaying a node's log shows what it held at each
// read, and so what the read must have returned.

// version is a value of a key.
type version struct{ key, value diag.ID }

// replication is how one node follows another.
type replication struct {
	primary *node
	links   map[uint64]bool // the connections over which the primary's writes arrive
	lead    diag.Time       // the least by which the replica's stamp of a write is later
}

// follows returns how n follows primary, if it does: all its writes come
// over connections that never read, and repeat those of the primary.
func (n *node) follows(primary *node) (r replication, ok bool) {
	r = replication{primary: primary, links: map[uint64]bool{}, lead: math.MaxInt64}
	// A value that recurs cannot be matched to one write.
	const recurs = -1
	first := func(log *node) map[version]diag.Time {
		times := map[version]diag.Time{}
		for _, c := range log.commands {
			if v := (version{c.key, c.value}); c.value != 0 && times[v] == 0 {
				times[v] = c.at
			} else if c.value != 0 {
				times[v] = recurs
			}
		}
		return times
	}
	written, applied := first(primary), first(n)
	shared := 0
	for v, at := range applied {
		if sent := written[v]; sent != 0 {
			if shared++; sent != recurs && at != recurs {
				r.lead = min(r.lead, at-sent)
			}
		}
	}
	for _, c := range n.commands {
		if c.kind == diag.Write || c.kind == diag.Delete {
			r.links[c.client] = true
		}
	}
	for _, c := range n.commands {
		if (c.kind == diag.Read || c.kind == diag.Exists) && r.links[c.client] {
			return r, false
		}
	}
	if r.lead == math.MaxInt64 {
		r.lead = 0
	}
	const maxLinks = 3 // the link may have been re-established
	return r, len(r.links) <= maxLinks && (shared > 0 || len(applied) == 0 && n.readsKeysOf(written))
}

// readsKeysOf is all that ties a replica whose link is stalled throughout to its primary.
func (n *node) readsKeysOf(written map[version]diag.Time) bool {
	keys := map[diag.ID]bool{}
	for v := range written {
		keys[v.key] = true
	}
	return slices.ContainsFunc(n.commands, func(c command) bool { return c.kind == diag.Read && keys[c.key] })
}

func (r *Reader) replayNodes() {
	if len(r.nodes) == 0 {
		return
	}
	r.notice("MONITOR shows no replies and no refused writes: what each read returned is inferred, and the log is no proof that no write failed")
	following := map[*node]replication{}
	for _, replica := range r.nodes {
		for _, primary := range r.nodes {
			rep, ok := replica.follows(primary)
			if !ok || replica == primary {
				continue
			}
			// With one writer on each side, the later one is the copy.
			if back, mutual := primary.follows(replica); !mutual || rep.lead > back.lead {
				if known, has := following[replica]; !has || rep.lead > known.lead {
					following[replica] = rep
				}
			}
		}
	}
	for _, n := range r.nodes {
		rep, isReplica := following[n]
		if !isReplica {
			rep.primary = n
		}
		r.replay(n, rep)
	}
	r.nodes = nil
}

// replay adds a node's calls, on its primary's clock.
func (r *Reader) replay(n *node, rep replication) {
	primary := rep.primary
	// Take the quickest replication to have been instant, as far as clocks may differ.
	shift := min(rep.lead, diag.Time(r.Skew))
	if shift > diag.Time(2*time.Millisecond) {
		r.notice("%s is at least %s behind %s, which is taken for clock skew; pass --skew 0 if they share a clock",
			n.name, time.Duration(shift), primary.name)
	}
	instance := diag.ParseInstance([]byte(primary.name))
	held := map[diag.ID]command{}
	if n != primary {
		for _, c := range primary.commands {
			if c.at <= n.first-shift && (c.kind == diag.Write || c.kind == diag.Delete) {
				held[c.key] = c
			}
		}
	}
	pooled := n == primary && n.pooled()
	if pooled {
		r.notice("%s: requests share connections, so saves over one another cannot be told from the log", n.name)
	}
	salt := uint64(diag.Pseudonym(n.name))
	for _, c := range n.commands {
		op := diag.Op{Kind: c.kind, Key: c.key ^ diag.ID(instance), Instance: instance, Start: c.at - shift, TTL: c.ttl, Flags: diag.Deduced}
		op.End, op.Span = op.Start, r.newSpanID()
		shown := c
		if op.Mutates() {
			if held[c.key] = c; n != primary {
				continue
			}
		} else if state, known := held[c.key]; known {
			shown = state
		} else {
			shown.value = 1 // whatever the key held before the log began
		}
		op.Size, op.Value = shown.size, shown.value
		if c.kind == diag.Exists {
			op.Size, op.Value = diag.NoSize, 0
		}
		if shown.kind == diag.Delete && !op.Mutates() {
			op.Flags |= diag.Miss
		}
		// Outside the primary's log, its writes are unknown.
		if shown.opaque || c.kind == diag.Exists || op.Start > primary.last || op.Start < primary.first && shown.value != 1 {
			op.Flags |= diag.Opaque
		}
		if c.client != 0 && !pooled {
			binary.BigEndian.PutUint64(op.Parent[:], c.client^salt)
		}
		r.history.Ops.Append(op)
	}
}
