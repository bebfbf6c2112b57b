package capture

import "sync/atomic"

const recentBits = 13

// Recent maps hashes to numbers in 64 KiB, without a lock. It forgets: a new
// entry may take the place of any other. The zero value is empty.
type Recent struct {
	slots [1 << recentBits]atomic.Uint64 // a tag, and the number below it
}

// find picks the slot by the hash's top bits, and the tag from those that follow.
func (r *Recent) find(hash uint64) (slot *atomic.Uint64, tag uint64) {
	return &r.slots[hash>>(64-recentBits)], hash<<recentBits>>32 | 1
}

// Put remembers n under hash.
func (r *Recent) Put(hash uint64, n uint32) {
	slot, tag := r.find(hash)
	slot.Store(tag<<32 | uint64(n))
}

// Get returns the number last put under hash, unless it has been forgotten.
func (r *Recent) Get(hash uint64) (n uint32, ok bool) {
	slot, tag := r.find(hash)
	entry := slot.Load()
	if entry>>32 != tag {
		return 0, false
	}
	return uint32(entry), true
}
