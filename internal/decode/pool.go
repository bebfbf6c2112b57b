package decode

import "github.com/mcpdiag/mcpdiag/diag"

// pooled reports whether the saves that look like races are better explained
// by a pool, which lets a request load over one connection and save over another.
func (n *node) pooled() bool {
	s := n.suspects()
	switch {
	case s.all == 0:
		return false
	case s.unexplained == 0, s.byKey.regularity() > s.byConnection.regularity():
		return true
	case s.unloaded*10 <= s.all:
		return false
	}
	// A request that saves twice looks like a pool, unless races are plain to see beside it.
	const plain = 10
	return s.neverLoaded > 0 || s.forks < plain || s.forks*10 <= s.all
}

// suspects counts the saves before which another connection saved, unseen.
type suspects struct {
	all         int
	unloaded    int // the connection has not loaded the key since its own last save
	neverLoaded int // nor before
	unexplained int // it has, and no other connection has the current value to hand over
	forks       int // it has, and another connection loaded and replaced the very same version
	// Races jumble the order of a key's commands, and a pool that of a connection's.
	byKey, byConnection runs
}

// runs counts the stretches of saves after a load, by their length.
type runs map[int]int

// extend counts a save, and returns the length of its stretch.
func (r runs) extend(length int) int {
	if length > 0 {
		r[length]--
	}
	r[length+1]++
	return length + 1
}

// regularity is the share of the stretches that have the usual length.
func (r runs) regularity() float64 {
	most, all := 0, 0
	for _, n := range r {
		most, all = max(most, n), all+n
	}
	return float64(most) / float64(max(all, 1))
}

func (n *node) suspects() (s suspects) {
	type use struct {
		key    diag.ID
		client uint64
	}
	// Positions in the log, from 1. Base is that of the save that the load saw.
	type latest struct{ load, save, base, run int }
	type keyVersion struct {
		key  diag.ID
		save int
	}
	keys, uses, replaced := map[diag.ID]latest{}, map[use]latest{}, map[keyVersion]bool{}
	s.byKey, s.byConnection = runs{}, runs{}
	count := func(n *int, condition bool) {
		if condition {
			*n++
		}
	}
	for i, c := range n.commands {
		key, own := keys[c.key], uses[use{c.key, c.client}]
		switch c.kind {
		case diag.Read:
			key.load, own.load, own.base, key.run, own.run = i+1, i+1, key.save, 0, 0
		case diag.Write:
			loaded, base := own.load > own.save, keyVersion{c.key, own.base}
			if c.client != 0 && key.load != 0 && key.save > max(own.load, own.save) {
				s.all++
				count(&s.unloaded, !loaded)
				count(&s.neverLoaded, own.load == 0)
				count(&s.unexplained, loaded && key.load < key.save)
				count(&s.forks, loaded && replaced[base])
			}
			if key.load != 0 {
				key.run, own.run = s.byKey.extend(key.run), s.byConnection.extend(own.run)
			}
			if key.save, own.save = i+1, i+1; loaded {
				replaced[base] = true
			}
		default:
			continue
		}
		keys[c.key], uses[use{c.key, c.client}] = key, own
	}
	return s
}
