package live

import (
	"cmp"
	"encoding/binary"
	"math/bits"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// repeats recognizes a span that an exporter has sent again. It has the hashes
// of the recent spans, in two generations. The census covers the earlier ones.
type repeats struct {
	newer, older map[uint64]struct{}
	// forgetful says that a generation has been dropped.
	forgetful bool
}

// seen takes note of a span. Its sender is nil if it has no number.
func (r *repeats) seen(id spanID, s *sender, seq uint64, at diag.Time, generation int) bool {
	const odd = 0x9e3779b97f4a7c15
	hi, lo := bits.Mul64(binary.LittleEndian.Uint64(id.trace[:8])^odd, binary.LittleEndian.Uint64(id.trace[8:])^odd>>1)
	// Some exports round times to microseconds.
	hash := hi ^ lo ^ binary.LittleEndian.Uint64(id.span[:]) ^ (seq+uint64(at)/1e6<<20)*odd
	_, newer := r.newer[hash]
	_, older := r.older[hash]
	if newer || older || r.forgetful && s != nil && s.sent(seq, at) {
		return true
	}
	if r.newer == nil || len(r.newer) >= generation {
		r.forgetful = r.older != nil
		clear(r.older)
		r.newer, r.older = r.older, r.newer
		if r.newer == nil {
			r.newer = map[uint64]struct{}{}
		}
	}
	r.newer[hash] = struct{}{}
	return false
}

type spanID struct {
	trace trace.TraceID
	span  trace.SpanID
}

// admit files the records of a batch, but for repeats and those that came too late.
func (m *Monitor) admit(h *diag.History, arrived record) {
	repeated := m.totals.repeats
	for _, r := range h.Requests.All() {
		m.admitRequest(r, arrived)
	}
	for _, op := range h.Ops.All() {
		if op.Is(diag.Untimed) {
			m.memory.addHeaderCall(op, arrived.place)
		} else {
			m.admitCall(op, arrived)
		}
	}
	m.memory.addOthers(h, arrived.place)
	m.totals.spans += max(0, h.Spans-(m.totals.repeats-repeated))
}

// isNew counts a span's number, and reports whether the span has not arrived before.
func (m *Monitor) isNew(id spanID, instance diag.Instance, n diag.Numbered) bool {
	s := m.census.sender(instance)
	s.heard = m.arrivals.newest
	if n.Seq == 0 {
		s = nil
	}
	if m.repeats.seen(id, s, n.Seq, n.End, int(m.config.Limits.Most/3)) {
		m.totals.repeats++
		return false
	}
	if s != nil {
		s.add(instance, n)
	}
	return true
}

// heldUp takes note of a span's lag. It reports whether the span took so much longer
// to arrive than its instance's others do that what surrounded it may have been dropped.
func (m *Monitor) heldUp(s *sender, end diag.Time) bool {
	return s.lag.add(m.now, end)-s.lag.usual() > m.stages.held-m.stages.held/5
}

func (m *Monitor) admitRequest(r *diag.Request, arrived record) {
	n := diag.Numbered{Start: r.Start, End: r.Start}
	if r.Share != 0 { // under sampling by key, a request may be numbered as late as its end
		n.End = r.End
	}
	if index.IsNumbered(r) {
		n.Seq = r.Seq
	}
	if !m.isNew(spanID{r.Trace, r.Span}, r.Instance, n) {
		return
	}
	s, t := m.census.sender(r.Instance), m.memory.trail(r.Session)
	s.sendsRequests = s.sendsRequests || n.Seq != 0
	if r.Session != 0 && r.Instance != 0 && r.Verb != diag.GET && facts.Accepted(r) {
		t.home = cmp.Or(t.home, r.Instance)
		if t.home != r.Instance {
			s.accepted(t.home)
		}
	}
	kept := &request{Request: *r, record: arrived}
	// A failure cannot be judged once the cancellation or the call that would excuse it is gone.
	kept.tooLate = m.heldUp(s, r.End) && r.End-m.clocks.best()[r.Instance] < t.horizon && r.Session != 0 && facts.Failed(r)
	if kept.tooLate {
		m.totals.late++
	}
	m.memory.addRequest(t, kept)
}

func (m *Monitor) admitCall(op *diag.Op, arrived record) {
	if !m.isNew(spanID{op.Trace, op.Span}, op.Instance, diag.Numbered{Seq: op.Seq, Start: op.Start, End: op.End}) {
		return
	}
	m.totals.calls++
	t := m.memory.trail(op.Key)
	// Once the write that it read from is gone, a read would pass for a stale one.
	if m.heldUp(m.census.sender(op.Instance), op.End) && op.Start-m.clocks.best()[op.Instance] < t.horizon && !op.Mutates() {
		m.totals.late++
		return
	}
	m.memory.addCall(t, &call{Op: *op, record: arrived})
}
