package live

import (
	"cmp"
	"math"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// maxDelays is for how many pairs of instances the bound on their clocks is carried over.
const maxDelays = 1 << 15

// window is the history that one round analyzes.
type window struct {
	diag.History
	facts *facts.Facts
	// second is nil unless the clocks are in doubt.
	second opinion
	// requests and calls hold the records by their position in the history. Header calls come after the others.
	requests []*request
	calls    []*call
	// byOp finds the record of a call in the history. It is made on first use.
	byOp map[*diag.Op]*call

	// growths holds the keys that have grown, by their last save.
	growths map[*diag.Op]facts.Growth

	round   uint32
	census  census
	clock   offsets
	senders map[diag.Instance]*sender // of the records in it
}

// window takes the mature records of the active trails, and the young ones that those depend on.
func (m *Monitor) window() *window {
	if !m.replayed && (m.config.Skew == nil || *m.config.Skew > policy.LikelySkew) {
		m.clocks.guess(m.census, m.lasting.Delays)
	}
	w := &window{round: m.rounds, census: m.census, clock: m.clocks.best(), senders: map[diag.Instance]*sender{}}
	w.Census = m.lasting
	w.Census.Pasts = map[diag.Slot]diag.Past{}
	for _, t := range m.memory.active {
		for _, r := range t.requests {
			// A young request may be the cancellation, the DELETE or the retry that excuses a mature one.
			if !r.tooLate && (r.place <= m.stages.mature || !facts.Failed(&r.Request)) {
				w.addRequest(r)
			}
		}
	}
	for _, t := range m.memory.active {
		w.addCalls(t, m.stages.mature)
		for _, p := range t.pasts {
			w.Census.Pasts[p.Slot] = p.Past
		}
		if t.owner != 0 {
			w.Owners.Append(diag.Owner{Key: t.id, Session: t.owner})
		}
	}
	for _, r := range w.requests {
		for _, op := range r.header {
			w.Ops.Append(op)
		}
	}
	appendAll(&w.Links, m.memory.links)
	appendAll(&w.WatchedKeys, m.memory.watchedKeys)
	appendAll(&w.Readings, m.memory.readings)
	if m.stages.complete < m.stages.mature {
		w.expectMore(m.stages.complete)
	}
	for instance, s := range w.senders {
		if s != nil {
			s.describe(instance, &w.Census)
		}
	}
	span.JoinSides(&w.History)
	if m.clocks.guessed != nil {
		w.second = secondOpinion(&w.History, m.clocks.guessed, m.config.Skew)
	}
	m.establish(w)
	return w
}

// establish works out a window's facts, and keeps those that last.
func (m *Monitor) establish(w *window) {
	w.facts = facts.Establish(index.New(&w.History), m.config.Skew)
	if slices.ContainsFunc(w.Census.Delays, w.facts.Clocks.Refutes) {
		w.Census.Delays = slices.DeleteFunc(w.Census.Delays, w.facts.Clocks.Refutes)
		w.facts = facts.Establish(index.New(&w.History), m.config.Skew)
	}
	if w.second == nil && w.Census.Pending == nil {
		m.rememberRecurring(w)
	}
	known := func(instance diag.Instance) bool { return m.census[instance] != nil }
	m.lasting.Exchanges, m.lasting.Keys = w.facts.Stores.Lasting(known)
	delays := w.facts.Clocks.Lasting(known)
	m.lasting.Delays, m.clocks.proven = delays[:min(len(delays), maxDelays)], w.facts.Clocks.Ahead
}

// expectMore tells the analyzer that spans may be missing around the records that arrived after a place.
func (w *window) expectMore(complete place) {
	pending := map[diag.Instance]diag.Time{}
	add := func(r *record, instance diag.Instance, end diag.Time) {
		if r.place > complete {
			pending[instance] = min(cmp.Or(pending[instance], end), end)
		}
	}
	for _, r := range w.requests {
		add(&r.record, r.Instance, r.End)
	}
	for _, c := range w.calls {
		add(&c.record, c.Instance, c.End)
	}
	w.Census.Pending = pending
}

func appendAll[T any](list *diag.List[T], items []placed[T]) {
	for _, p := range items {
		list.Append(p.item)
	}
}

func (w *window) number(instance diag.Instance, seq uint64) uint64 {
	s, known := w.senders[instance]
	if !known {
		s = w.census[instance]
		w.senders[instance] = s
	}
	return s.number(seq)
}

func (w *window) addRequest(r *request) {
	r.round, w.requests = w.round, append(w.requests, r)
	w.Requests.Append(r.Request)
	if index.IsNumbered(&r.Request) {
		w.Requests.At(len(w.requests) - 1).Seq = w.number(r.Instance, r.Seq)
	}
}

func (w *window) addCall(c *call) {
	c.round, w.calls = w.round, append(w.calls, c)
	w.Ops.Append(c.Op)
	w.Ops.At(len(w.calls) - 1).Seq = w.number(c.Instance, c.Seq)
	switch r := c.request; {
	case r != nil && r.round == w.round:
	case r != nil && !facts.Failed(&r.Request):
		w.addRequest(r)
	case c.Parent.IsValid() && !c.awaiting:
		// A failure without its context would look unexplained. The link says that the parent's span is not missing.
		w.Links.Append(diag.Link{Span: c.Parent})
	}
}

// addCalls leaves out the young calls that came after the mature ones. The
// writes that those read from may still be in another instance's batch.
func (w *window) addCalls(t *trail, mature place) {
	first, until, young := len(w.calls), diag.Time(math.MinInt64), false
	for _, c := range t.calls {
		if c.place <= mature {
			w.addCall(c)
			until = max(until, w.clock.end(c))
		} else {
			young = true
		}
	}
	if !young || first == len(w.calls) {
		return
	}
	w.addYoung(t, func(c *call) bool { return w.clock.start(c) <= until })
	// A write can seem to come later than a read of its value, if its clock is ahead.
	for range policy.Near {
		source := w.missingSource(t, w.calls[first:])
		if source == nil {
			return
		}
		w.addYoung(t, func(c *call) bool { return c.Instance == source.Instance && c.Start <= source.Start })
	}
}

func (w *window) addYoung(t *trail, wanted func(*call) bool) {
	for _, c := range t.calls {
		if c.round != w.round && wanted(c) {
			w.addCall(c)
		}
	}
}

// missingSource returns the latest write outside the window whose value the window has only as read, or nil.
func (w *window) missingSource(t *trail, included []*call) (source *call) {
	outside := map[diag.ID]*call{}
	for _, c := range t.calls {
		if c.round != w.round && c.Mutates() && outside[c.Value] == nil {
			outside[c.Value] = c
		}
	}
	if len(outside) == 0 {
		return nil
	}
	for _, c := range included {
		if c.Mutates() {
			delete(outside, c.Value)
		}
	}
	for _, c := range included {
		write := outside[c.Value]
		if write != nil && !c.Is(diag.Failed) && (source == nil || w.clock.start(write) > w.clock.start(source)) {
			source = write
		}
	}
	return source
}

// callOf returns the record of a call in the history, or nil.
func (w *window) callOf(op *diag.Op) *call {
	if op == nil {
		return nil
	}
	if w.byOp == nil {
		w.byOp = make(map[*diag.Op]*call, len(w.calls))
		for i, c := range w.calls {
			w.byOp[w.Ops.At(i)] = c
		}
	}
	return w.byOp[op]
}
