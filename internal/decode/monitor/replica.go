package monitor

import (
	"math"

	"github.com/mcpdiag/mcpdiag/diag"
)

// recurs stands for the time of a value that was written more than once, and so cannot be matched to one write.
const recurs diag.Time = -1

// profile is what tells whether one node is a replica of another.
type profile struct {
	*node
	writes map[uint64]diag.Time // by command.value
	// mayFollow says that all changes come over a few connections that never read, as those of a replica do.
	mayFollow bool

	primary *profile
	lead    diag.Time // the least by which a replica's stamp of a write is later than its primary's
}

func newProfile(n *node) *profile {
	const maxLinks = 3 // the link to the primary may have been made anew
	p := &profile{node: n, writes: map[uint64]diag.Time{}}
	links := map[uint64]bool{}
	for _, c := range n.commands.All() {
		if c.changes() && len(links) <= maxLinks {
			links[c.client] = true
		}
		if c.value != 0 && p.writes[c.value] == 0 {
			p.writes[c.value] = c.at
		} else if c.value != 0 {
			p.writes[c.value] = recurs
		}
	}
	p.mayFollow = len(links) <= maxLinks
	for _, c := range n.commands.All() {
		p.mayFollow = p.mayFollow && (c.changes() || !links[c.client])
	}
	return p
}

// follows reports whether p repeats the writes of primary, and with what lead.
func (p *profile) follows(primary *profile) (lead diag.Time, ok bool) {
	if !p.mayFollow || p == primary {
		return 0, false
	}
	if len(p.writes) == 0 {
		return 0, p.readsKeysOf(primary)
	}
	lead, ok = p.leadOver(primary)
	if lead == unknownLead {
		lead = 0
	}
	return lead, ok
}

// unknownLead is the lead where no write of a replica can be matched to one of its primary.
const unknownLead diag.Time = math.MaxInt64

// leadOver returns the least by which p stamps a write later than primary does, and whether they share any value.
func (p *profile) leadOver(primary *profile) (lead diag.Time, shared bool) {
	lead = unknownLead
	for value, applied := range p.writes {
		sent := primary.writes[value]
		shared = shared || sent != 0
		if sent > 0 && applied > 0 {
			lead = min(lead, applied-sent)
		}
	}
	return lead, shared
}

// readsKeysOf is all that ties a replica whose link is stalled throughout to its primary.
func (p *profile) readsKeysOf(primary *profile) bool {
	written := map[keyHash]bool{}
	for _, c := range primary.commands.All() {
		if c.value != 0 {
			written[c.key] = true
		}
	}
	for _, c := range p.commands.All() {
		if c.kind == diag.Read && written[c.key] {
			return true
		}
	}
	return false
}

// findPrimary sets p.primary if p is a replica of one of the nodes.
func (p *profile) findPrimary(nodes []*profile) {
	for _, other := range nodes {
		lead, ok := p.follows(other)
		if !ok {
			continue
		}
		// With one writer on each side, the later one is the copy.
		back, mutual := other.follows(p)
		if mutual && lead <= back {
			continue
		}
		// Of several that p follows, the primary is furthest ahead.
		if p.primary == nil || lead > p.lead {
			p.primary, p.lead = other, lead
		}
	}
}

// root returns the node at the head of p's chain of replicas, or p if the chain is a circle.
func (p *profile) root(nodes int) *profile {
	root := p
	for range nodes {
		if root.primary == nil {
			return root
		}
		root = root.primary
	}
	return p
}
