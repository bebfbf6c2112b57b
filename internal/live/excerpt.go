package live

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

const (
	// maxExcerpt is the number of records at which an excerpt stops growing.
	maxExcerpt = 12_000
	// maxOfTrail is how many calls, and how many requests, it takes of one key or session.
	maxOfTrail = 1500
)

// excerpt is a few whole trails of a window.
type excerpt struct {
	requests []diag.Request
	calls    []diag.Op // header calls too
	part     uint32
}

// scope is how much an excerpt takes: the trails of some occurrences, and some others for comparison.
type scope struct{ occurrences, others int }

// excerpt finds a small part of the window in which the analyzer sees the finding, and none that is not there.
func (m *Monitor) excerpt(w *window, l Label, shown []occurrence, possible map[Label]bool) (News, bool) {
	faithful := func(r *analyzer.Report) bool {
		f, found := findingOf(r, l.series())
		return found && (f.Severity == l.Severity || l.Severity == analyzer.Warning) &&
			!slices.ContainsFunc(r.Findings, func(f analyzer.Finding) bool { return !possible[Label{f.Kind, f.Confidence, f.Severity}] })
	}
	for _, s := range []scope{{4, 0}, {16, 16}, {64, 256}, {math.MaxInt, math.MaxInt}} {
		e := m.choose(w, shown[:min(len(shown), s.occurrences)], s.others)
		// Few spans with a gap among them can pass for a sample, where the whole did not.
		for _, gaps := range []census{m.census, nil} {
			numbered := e.renumbered(gaps)
			report := m.analyze(numbered.history())
			if !faithful(report) {
				continue
			}
			lines := numbered.underAliases(rand.Uint64()).encode()
			var saved decode.Reader
			saved.Read("excerpt", bytes.NewReader(lines))
			if faithful(m.analyze(saved.History())) {
				finding, _ := findingOf(report, l.series())
				return News{Label: l, Finding: finding, Evidence: lines, Part: e.part}, true
			}
		}
	}
	return News{Label: l}, false
}

func (m *Monitor) analyze(h *diag.History) *analyzer.Report {
	if m.config.Skew == nil {
		return analyzer.Analyze(h)
	}
	return analyzer.Analyze(h, analyzer.WithSkew(*m.config.Skew))
}

// chooser gathers the records of an excerpt.
type chooser struct {
	*Monitor
	round    uint32
	trails   map[diag.ID]bool
	requests map[*request]bool
	calls    map[*call]bool
	// focus is the time around which a long trail is taken.
	focus diag.Time
}

func (m *Monitor) choose(w *window, shown []occurrence, others int) excerpt {
	c := chooser{m, w.round, map[diag.ID]bool{}, map[*request]bool{}, map[*call]bool{}, 0}
	for _, o := range shown {
		needs := m.evidenceOf(w, o.Ruling)
		if w.facts.Request(o.Actor) != nil {
			needs.requests = append(needs.requests, w.requests[o.Actor])
		}
		c.addEvidence(needs)
	}
	if others > 0 {
		for _, needs := range m.book.precedents[shown[0].Kind] {
			c.addEvidence(needs)
		}
		c.addTrail(0)
	}
	for _, t := range m.memory.active[:min(others, len(m.memory.active))] {
		c.addTrail(t.id)
	}
	return c.copyFrom(w)
}

func (c *chooser) full() bool { return len(c.requests)+len(c.calls) >= maxExcerpt }

func (c *chooser) addEvidence(p pinned) {
	if c.full() {
		return
	}
	for _, call := range p.calls {
		c.calls[call], c.focus = true, call.Start
		c.addTrail(call.Key)
	}
	for _, r := range p.requests {
		c.requests[r], c.focus = true, r.Start
		if r.Session != 0 {
			c.addTrail(r.Session)
		}
	}
}

func (c *chooser) addTrail(id diag.ID) {
	t := c.memory.trails[id]
	if t == nil || c.trails[id] || c.full() {
		return
	}
	c.trails[id] = true
	// A settled failure may have lost the context that excused it.
	whole := func(r *record, failed bool) bool {
		return r.round == c.round && (!failed || r.place > c.stages.old || r.pins > 0)
	}
	for _, call := range around(t.calls, c.focus, func(call *call) diag.Time { return call.Start }) {
		// A read whose request is not at hand would seem to have harmed nobody.
		alone := !call.Mutates() && (call.request != nil && call.request.round != c.round || call.awaiting && call.place > c.stages.due)
		if whole(&call.record, call.Is(diag.Failed)) && !alone {
			c.calls[call] = true
		}
	}
	for _, r := range around(t.requests, c.focus, func(r *request) diag.Time { return r.Start }) {
		if whole(&r.record, facts.Failed(&r.Request)) {
			c.requests[r] = true
		}
	}
}

// around returns the records that are nearest to a time.
func around[T any](records []T, focus diag.Time, start func(T) diag.Time) []T {
	if len(records) <= maxOfTrail {
		return records
	}
	distance := func(a, b T) int { return cmp.Compare(start(a).Sub(focus).Abs(), start(b).Sub(focus).Abs()) }
	return slices.SortedFunc(slices.Values(records), distance)[:maxOfTrail]
}

// copyFrom copies the records as the index has them: with the views of a request merged, and each call under its request.
func (c *chooser) copyFrom(w *window) excerpt {
	e := excerpt{part: math.MaxUint32}
	position, callers := 0, map[int32]bool{}
	for op := range w.facts.Calls() {
		if position < len(w.calls) && c.calls[w.calls[position]] {
			copied, r := *op.Op, w.facts.Request(op.Actor)
			if r != nil {
				copied.Trace, copied.Parent = r.Trace, r.Span
				callers[op.Actor] = !facts.Failed(r) || w.requests[op.Actor].place > c.stages.old
			}
			e.calls, e.part = append(e.calls, copied), min(e.part, w.calls[position].part)
		}
		position++
	}
	for i, record := range w.requests {
		r := w.facts.Request(int32(i))
		if r == nil || !c.requests[record] && !callers[int32(i)] {
			continue
		}
		e.requests, e.part = append(e.requests, *r), min(e.part, record.part)
		for _, op := range w.facts.Header(int32(i)) {
			copied := *op
			copied.Trace, copied.Parent = r.Trace, r.Span
			e.calls = append(e.calls, copied)
		}
	}
	return e
}

func (e excerpt) clone() excerpt {
	return excerpt{slices.Clone(e.requests), slices.Clone(e.calls), e.part}
}

// renumbered closes the gaps that choosing has left in the sequence numbers. It keeps those that the census has.
func (e excerpt) renumbered(gaps census) excerpt {
	e = e.clone()
	numbers := map[diag.Instance][]*uint64{}
	for i := range e.requests {
		if r := &e.requests[i]; index.IsNumbered(r) {
			numbers[r.Instance] = append(numbers[r.Instance], &r.Seq)
		}
	}
	for i := range e.calls {
		if op := &e.calls[i]; op.Seq != 0 && !op.Is(diag.Untimed) {
			numbers[op.Instance] = append(numbers[op.Instance], &op.Seq)
		}
	}
	for instance, list := range numbers {
		s := gaps[instance]
		slices.SortFunc(list, func(a, b *uint64) int { return cmp.Compare(*a, *b) })
		var next, previous uint64
		for _, seq := range list {
			next++
			if s != nil && previous != 0 && s.after(previous) != s.after(*seq) {
				next++
			}
			previous, *seq = *seq, next
		}
	}
	return e
}

// underAliases gives the instances, sessions, keys and spans other names. The
// excerpt then stands alone beside later spans of the same server. Otherwise
// all that lay between the two would count as lost. Trace ids and
// times stay as they are, and by those the analyzer counts a copy and its original once.
func (e excerpt) underAliases(salt uint64) excerpt {
	e = e.clone()
	rename := func(instance *diag.Instance, id *diag.ID, spans ...*[8]byte) {
		if *instance != 0 {
			*instance ^= diag.Instance(salt)
		}
		if *id != 0 {
			*id ^= diag.ID(salt)
		}
		for _, span := range spans {
			if *span != [8]byte{} {
				binary.BigEndian.PutUint64(span[:], binary.BigEndian.Uint64(span[:])^salt)
			}
		}
	}
	for i := range e.requests {
		r := &e.requests[i]
		r.Flags |= diag.Copy
		rename(&r.Instance, &r.Session, (*[8]byte)(&r.Span), (*[8]byte)(&r.Parent))
	}
	for i := range e.calls {
		op := &e.calls[i]
		op.Flags |= diag.CopiedCall
		rename(&op.Instance, &op.Key, (*[8]byte)(&op.Span), (*[8]byte)(&op.Parent))
	}
	return e
}

func (e excerpt) history() *diag.History {
	h := &diag.History{Spans: len(e.requests) + len(e.calls)}
	for _, r := range e.requests {
		h.Requests.Append(r)
	}
	for _, op := range e.calls {
		h.Ops.Append(op)
	}
	return h
}

func (e excerpt) encode() []byte { return otlpfile.Encode(e.requests, e.calls) }
