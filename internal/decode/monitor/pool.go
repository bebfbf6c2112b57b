package monitor

import "github.com/mcpdiag/mcpdiag/diag"

// pooled reports whether the saves that look like races are better explained
// by a pool, which lets a request load over one connection and save over another.
func (n *node) pooled() bool {
	s := n.countOvertaken()
	switch {
	case s.all == 0:
		return false
	case s.unexplained == 0, s.byKey.regularity() > s.byConnection.regularity():
		return true
	case s.unloaded*10 <= s.all:
		return false
	}
	// A request that saves twice looks like a pool, unless there are plain races beside it.
	const plainRaces = 10
	return s.neverLoaded > 0 || s.forks < plainRaces || s.forks*10 <= s.all
}

// overtaken counts the saves before which another connection saved a value that this connection had not loaded.
type overtaken struct {
	all         int
	unloaded    int // the connection has not loaded the key since its own last save
	neverLoaded int // nor before
	unexplained int // it has, and no other connection has the current value to hand over
	forks       int // it has, and another connection loaded and replaced the very same version
	// Races make the order of a key's commands irregular, and a pool that of a connection's.
	byKey, byConnection runs
}

// runs counts the stretches of saves after a load, by their length.
type runs map[int]int

// extend counts a save, and returns the length of its stretch.
func (r runs) extend(length int32) int32 {
	if length > 0 {
		r[int(length)]--
	}
	r[int(length)+1]++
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

// lastUse is the positions in the log, from 1, of a key's last load and save.
type lastUse struct {
	load, save int32
	base       int32 // the position of the save that the load saw
	run        int32 // the saves since the load
}

// afterLoad returns the last uses of a field, given those of its hash. A load of the hash is one of every field.
func (field lastUse) afterLoad(hash lastUse) lastUse {
	if hash.load > field.load {
		field.load, field.base, field.run = hash.load, hash.base, 0
	}
	return field
}

func (n *node) countOvertaken() overtaken {
	type connectionKey struct {
		key    keyHash
		client uint64
	}
	type version struct {
		key  keyHash
		save int32
	}
	byKey, byConnection, replaced := map[keyHash]lastUse{}, map[connectionKey]lastUse{}, map[version]bool{}
	s := overtaken{byKey: runs{}, byConnection: runs{}}
	for i, c := range n.commands.All() {
		if c.kind != diag.Read && c.kind != diag.Write || c.is(opaque) && c.kind == diag.Read {
			continue
		}
		register, whole := c.key^keyHash(c.field), connectionKey{c.key, c.client}
		position, connection := int32(i+1), connectionKey{register, c.client}
		key, own := byKey[register], byConnection[connection]
		if c.field != 0 {
			key, own = key.afterLoad(byKey[c.key]), own.afterLoad(byConnection[whole])
		}
		if c.kind == diag.Read {
			key.load, key.run = position, 0
			own.load, own.run, own.base = position, 0, key.save
		} else {
			base := version{register, own.base}
			if !c.is(sharedClient) && key.load != 0 && key.save > max(own.load, own.save) {
				s.count(key, own, replaced[base])
			}
			if key.load != 0 {
				key.run, own.run = s.byKey.extend(key.run), s.byConnection.extend(own.run)
			}
			if own.load > own.save {
				replaced[base] = true
			}
			key.save, own.save = position, position
		}
		byKey[register], byConnection[connection] = key, own
		if c.field != 0 && c.kind == diag.Write {
			byKey[c.key] = lastUse{load: byKey[c.key].load, save: position}
		}
	}
	return s
}

// count counts one save, given the last uses of its key by anyone and by its own connection.
func (s *overtaken) count(key, own lastUse, baseReplaced bool) {
	s.all++
	if own.load == 0 {
		s.neverLoaded++
	}
	if own.load <= own.save {
		s.unloaded++
		return
	}
	if key.load < key.save {
		s.unexplained++
	}
	if baseReplaced {
		s.forks++
	}
}
