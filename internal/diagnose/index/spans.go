package index

import (
	"encoding/binary"
	"math/bits"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
)

// spanKey hashes the identity of a span. Spans of one trace never share a key.
func spanKey(t *trace.TraceID, s trace.SpanID) uint64 {
	hi, lo := bits.Mul64(binary.LittleEndian.Uint64(t[:8])^0xa0761d6478bd642f, binary.LittleEndian.Uint64(t[8:])^0xe7037ed1a0b428db)
	return hi ^ lo ^ binary.LittleEndian.Uint64(s[:])
}

// spanHash is a shorter hash, which is never zero.
func spanHash(t *trace.TraceID, s trace.SpanID) uint32 { return uint32(spanKey(t, s)*golden>>32) | 1 }

const (
	// batchSize is how many neighbouring requests are fetched together.
	batchSize = 512
	// nearbySlots makes a table that fits the processor's cache, and has room for many batches.
	nearbySlots = 1 << 15
)

// spanIndex finds a request by its span.
//
// With millions of spans, a search of all requests waits twice for memory: for
// the slot and for the request. But calls and requests are exported in much the
// same order. So a request that is found brings its neighbours into a small
// table, where the next calls find theirs. Any other order only takes longer.
type spanIndex struct {
	requests *diag.List[diag.Request]
	hashes   []uint32 // by request; zero if it has no span, or an earlier request has the same
	// A slot is zero, or holds a position plus one, below the low bits of the span's hash.
	all, nearby []uint32
	position    uint32 // the mask of the position in a slot
	fetched     []bool // by batch: it has been brought into nearby
	touched     int64  // only keeps the compiler from dropping reads that fill the cache
}

func newSpanIndex(requests *diag.List[diag.Request]) *spanIndex {
	n := requests.Len()
	size := 1 << bits.Len(uint(n))
	return &spanIndex{
		requests: requests, hashes: make([]uint32, n), all: make([]uint32, 2*n+1), nearby: make([]uint32, min(4*size, nearbySlots)),
		position: uint32(size - 1), fetched: make([]bool, n/batchSize+1),
	}
}

// add takes note of request i. It can be found once the index is complete.
func (x *spanIndex) add(i int, r *diag.Request) {
	if r.Span != (trace.SpanID{}) {
		x.hashes[i] = spanHash(&r.Trace, r.Span)
	}
}

// complete files the requests. It calls repeated for each whose span an earlier one has.
func (x *spanIndex) complete(repeated func(first, later int32)) {
	for i, hash := range x.hashes {
		if i%batchSize == 0 {
			for _, coming := range x.hashes[i:min(i+batchSize, len(x.hashes))] {
				x.touched = int64(x.all[home(coming, x.all)])
			}
		}
		if hash == 0 {
			continue
		}
		r := x.requests.At(i)
		slot := x.search(hash, &r.Trace, &r.Span)
		if *slot == 0 {
			*slot = x.entry(hash, i)
			continue
		}
		x.hashes[i] = 0
		repeated(x.held(*slot), int32(i))
	}
}

// find returns the position of the first request with the span, or None.
func (x *spanIndex) find(t *trace.TraceID, s *trace.SpanID) int32 {
	hash := spanHash(t, *s)
	slot := *x.nearbySlot(hash)
	if x.marks(slot, hash) && isSpan(x.requests.At(int(x.held(slot))), t, s) {
		return x.held(slot)
	}
	i := x.held(*x.search(hash, t, s))
	if i == None {
		return None
	}
	if !x.fetched[i/batchSize] {
		x.fetch(int(i / batchSize))
	}
	*x.nearbySlot(hash) = x.entry(hash, int(i)) // for the request's other calls
	return i
}

// fetch brings a batch into nearby, and its requests into the processor's cache.
func (x *spanIndex) fetch(batch int) {
	x.fetched[batch] = true
	for i := batch * batchSize; i < min((batch+1)*batchSize, len(x.hashes)); i++ {
		hash, r := x.hashes[i], x.requests.At(i)
		if hash != 0 {
			*x.nearbySlot(hash) = x.entry(hash, i)
		}
		x.touched = int64(r.End) + int64(r.Seq) + int64(r.Instance)
	}
}

// search returns the span's slot in all, or the empty one that it would take.
func (x *spanIndex) search(hash uint32, t *trace.TraceID, s *trace.SpanID) *uint32 {
	for i := home(hash, x.all); ; i++ {
		if i == len(x.all) {
			i = 0
		}
		slot := x.all[i]
		if slot == 0 || x.marks(slot, hash) && isSpan(x.requests.At(int(x.held(slot))), t, s) {
			return &x.all[i]
		}
	}
}

func isSpan(r *diag.Request, t *trace.TraceID, s *trace.SpanID) bool {
	return r.Span == *s && r.Trace == *t
}

func (x *spanIndex) nearbySlot(hash uint32) *uint32 { return &x.nearby[home(hash, x.nearby)] }

// home returns the first slot to try for a hash. The high bits decide it.
func home(hash uint32, slots []uint32) int { return int(uint64(hash) * uint64(len(slots)) >> 32) }

// entry returns what the slot of request i holds, and held the request that a slot holds, or None.
func (x *spanIndex) entry(hash uint32, i int) uint32 { return hash*(x.position+1) | uint32(i+1) }
func (x *spanIndex) held(slot uint32) int32          { return int32(slot&x.position) - 1 }

// marks reports whether a slot is taken, and has the bits of a hash.
func (x *spanIndex) marks(slot, hash uint32) bool {
	return slot&^x.position == hash*(x.position+1) && slot != 0
}
