package analyzer

import "math/bits"

// table numbers distinct hashes from zero, in the order of their coming. It is
// a third the size of a map, and with millions of spans the time goes into
// cache misses.
type table struct {
	hashes []uint64
	slots  []int32 // a number plus one; at most half are taken
}

func newTable(expected int) *table {
	return &table{hashes: make([]uint64, 0, expected), slots: make([]int32, 2<<bits.Len(uint(expected)))}
}

func (t *table) slot(hash uint64) *int32 {
	mask := len(t.slots) - 1
	for i := int(hash*0x9e3779b97f4a7c15>>33) & mask; ; i = (i + 1) & mask {
		if n := t.slots[i]; n == 0 || t.hashes[n-1] == hash {
			return &t.slots[i]
		}
	}
}

// find returns the number of a hash, or none.
func (t *table) find(hash uint64) int32 { return *t.slot(hash) - 1 }

// add returns the number of a hash, which is the next one if it is new.
func (t *table) add(hash uint64) int32 {
	slot := t.slot(hash)
	if *slot != 0 {
		return *slot - 1
	}
	t.hashes = append(t.hashes, hash)
	if *slot = int32(len(t.hashes)); 2*len(t.hashes) > len(t.slots) {
		t.slots = make([]int32, 2*len(t.slots))
		for i, h := range t.hashes {
			*t.slot(h) = int32(i + 1)
		}
	}
	return int32(len(t.hashes) - 1)
}
