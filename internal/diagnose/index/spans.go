package index

import (
	"encoding/binary"
	"math/bits"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
)

// spanKey hashes the identity of a span. Spans of one trace never share a key.
func spanKey(t trace.TraceID, s trace.SpanID) uint64 {
	hi, lo := bits.Mul64(binary.LittleEndian.Uint64(t[:8])^0xa0761d6478bd642f, binary.LittleEndian.Uint64(t[8:])^0xe7037ed1a0b428db)
	return hi ^ lo ^ binary.LittleEndian.Uint64(s[:])
}

// spanIndex finds a request by its span. It takes 8 bytes for each, and as a
// rule one cache miss, which is where the time goes with millions of spans.
type spanIndex struct {
	requests *diag.List[diag.Request]
	slots    []uint32 // a position plus one, below some bits of the span's key
	position uint32   // the mask of the position
}

func newSpanIndex(requests *diag.List[diag.Request]) *spanIndex {
	n := requests.Len()
	return &spanIndex{requests: requests, slots: make([]uint32, 2*n+1), position: 1<<bits.Len(uint(n)) - 1}
}

// slot returns the span's slot or the empty one that it would take, and the bits that mark it.
func (x *spanIndex) slot(t *trace.TraceID, s trace.SpanID) (slot *uint32, mark uint32) {
	hi, lo := bits.Mul64(spanKey(*t, s), golden)
	i, _ := bits.Mul64(lo, uint64(len(x.slots)))
	for mark = uint32(hi^lo) &^ x.position; ; i++ {
		if i == uint64(len(x.slots)) {
			i = 0
		}
		slot = &x.slots[i]
		if *slot == 0 || *slot&^x.position == mark && x.holds(int32(*slot&x.position)-1, t, s) {
			return slot, mark
		}
	}
}

// find returns the position of the first request with the span, or None.
func (x *spanIndex) find(t *trace.TraceID, s trace.SpanID) int32 {
	slot, _ := x.slot(t, s)
	return int32(*slot&x.position) - 1
}

func (x *spanIndex) holds(i int32, t *trace.TraceID, s trace.SpanID) bool {
	r := x.requests.At(int(i))
	return r.Span == s && r.Trace == *t
}

// add files request i, and returns the position of the first with its span.
func (x *spanIndex) add(i int32, r *diag.Request) int32 {
	slot, mark := x.slot(&r.Trace, r.Span)
	if *slot == 0 {
		*slot = mark | uint32(i+1)
	}
	return int32(*slot&x.position) - 1
}
