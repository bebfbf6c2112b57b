package index

import "math/bits"

// golden spreads the bits of a hash.
const golden = 0x9e3779b97f4a7c15

// table numbers distinct hashes from zero, in the order of their coming. It is
// a third the size of a map.
type table struct {
	hashes []uint64
	slots  []int32 // a number plus one; at most half are taken
}

func newTable() *table { return &table{slots: make([]int32, 2)} }

// reset empties the table, and makes room for n hashes.
func (t *table) reset(n int) {
	size := 2 << bits.Len(uint(n))
	t.hashes, t.slots = t.hashes[:0], Resize(t.slots, size)
	clear(t.slots)
}

// home returns the first slot to try for a hash.
func (t *table) home(hash uint64) int { return int(hash*golden>>33) & (len(t.slots) - 1) }

func (t *table) slot(hash uint64) *int32 {
	mask := len(t.slots) - 1
	for i := t.home(hash); ; i = (i + 1) & mask {
		n := t.slots[i]
		if n == 0 || t.hashes[n-1] == hash {
			return &t.slots[i]
		}
	}
}

// add returns the number of a hash, which is the next one if it is new.
func (t *table) add(hash uint64) int32 {
	slot := t.slot(hash)
	if *slot != 0 {
		return *slot - 1
	}
	t.hashes = append(t.hashes, hash)
	*slot = int32(len(t.hashes))
	if 2*len(t.hashes) > len(t.slots) {
		t.slots = make([]int32, 2*len(t.slots))
		for i, h := range t.hashes {
			*t.slot(h) = int32(i + 1)
		}
	}
	return int32(len(t.hashes) - 1)
}
