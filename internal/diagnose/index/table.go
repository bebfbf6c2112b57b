package index

import "math/bits"

// golden spreads the bits of a hash.
const golden = 0x9e3779b97f4a7c15

// table numbers distinct hashes from zero, in the order of their coming. It is
// a third the size of a map.
type table struct {
	hashes []uint64
	// A slot is zero, or holds a number plus one, below some bits of its hash. Those
	// spare most looks at other hashes. At most half of the slots are taken.
	slots []uint32
}

func newTable() *table { return &table{slots: make([]uint32, 4)} }

// reset empties the table, and makes room for n hashes.
func (t *table) reset(n int) {
	size := 4 << bits.Len(uint(n/2))
	t.hashes, t.slots = t.hashes[:0], Resize(t.slots, size)
	clear(t.slots)
}

// home returns the first slot to try for a hash.
func (t *table) home(hash uint64) int { return int(hash*golden>>33) & (len(t.slots) - 1) }

// add returns the number of a hash, which is the next one if it is new.
func (t *table) add(hash uint64) int32 {
	mask := uint32(len(t.slots) - 1)
	mark := uint32(hash*golden>>1) &^ mask
	i := t.home(hash)
	for ; t.slots[i] != 0; i = (i + 1) & int(mask) {
		number := int32(t.slots[i]&mask) - 1
		if t.slots[i]&^mask == mark && t.hashes[number] == hash {
			return number
		}
	}
	t.hashes = append(t.hashes, hash)
	t.slots[i] = mark | uint32(len(t.hashes))
	if 2*len(t.hashes) > len(t.slots) {
		t.grow()
	}
	return int32(len(t.hashes) - 1)
}

func (t *table) grow() {
	hashes := t.hashes
	t.hashes, t.slots = make([]uint64, 0, len(t.slots)+1), make([]uint32, 2*len(t.slots))
	for _, hash := range hashes {
		t.add(hash)
	}
}
