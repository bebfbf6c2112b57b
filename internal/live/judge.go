package live

import (
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

const (
	// maxPrecedents is how many of the latest occurrences of each cause stay as
	// evidence. A rare fault is confirmed only by those that came before it.
	maxPrecedents = 8
	// maxWaits is how many rulings may wait for their request's span.
	maxWaits = 1000
)

// Label tells findings apart.
type Label struct {
	Kind       analyzer.Kind
	Confidence analyzer.Confidence
	Severity   analyzer.Severity
}

func labelOf(r *verdict.Ruling) Label {
	l := Label{r.Kind, analyzer.Suspected, analyzer.Warning}
	if r.Confirmed {
		l.Confidence = analyzer.Confirmed
	}
	if r.Gravity == verdict.Broken {
		l.Severity = analyzer.Error
	}
	return l
}

// Series names one counter.
type Series struct {
	Kind       analyzer.Kind
	Confidence analyzer.Confidence
}

func (l Label) series() Series { return Series{l.Kind, l.Confidence} }

// mark says that an occurrence was counted.
type mark struct {
	Label
	round uint32
	// settled says that the final report has it, from a call that was judged before its request arrived.
	settled bool
	// tier and call tell the observation, whose ruling may change with more evidence.
	tier verdict.Tier
	call trace.SpanID
}

func (r *record) mark(marks ...mark) {
	if r.counted == nil {
		r.counted = new([]mark)
	}
	*r.counted = append(*r.counted, marks...)
}

func (r *record) has(wanted func(mark) bool) bool {
	return r.counted != nil && slices.ContainsFunc(*r.counted, wanted)
}

// occurrence is a ruling that is due, with the record that shows it.
type occurrence struct {
	*verdict.Ruling
	anchor *record
	// lasting says that no later round will rule on it again.
	lasting bool
}

// wait is a ruling on a call whose request has not arrived. How the request ended may clear the call.
type wait struct {
	since time.Time
	needs pinned
}

// book holds what has been found.
type book struct {
	// findings counts each occurrence once, as it was first ruled. Faults counts those that were ever errors.
	findings map[Series]int
	faults   map[analyzer.Kind]int
	// settled and unsettled together hold the latest ruling on each occurrence.
	settled   map[Series]*tally
	unsettled []outcome
	// withheld holds the last round's rulings that were in doubt.
	// Unjudged counts those that no later round could rule on.
	withheld []withheld
	unjudged map[doubt]int
	// growing counts the keys that have grown, by the latest ruling on each.
	growing int

	news       map[Label]*story
	precedents map[analyzer.Kind][]pinned
	waits      map[*call]wait
	// whole stands for the run, for rulings that name no request and no call.
	whole record
}

func newBook() book {
	return book{
		findings: map[Series]int{}, faults: map[analyzer.Kind]int{}, settled: map[Series]*tally{},
		news: map[Label]*story{}, precedents: map[analyzer.Kind][]pinned{}, waits: map[*call]wait{}, unjudged: map[doubt]int{},
	}
}

func (b *book) outOfPatience(now time.Time) bool {
	for c, w := range b.waits {
		if c.awaiting && now.Sub(w.since) >= patience {
			return true
		}
	}
	return false
}

// judge runs the checks on a window, and counts the rulings that are due.
func (m *Monitor) judge(w *window) {
	m.book.settle(m.stages.settled)
	m.reviewGrowth(w)
	var due []occurrence
	possible := map[Label]bool{}
	verdict.Rule(w.facts, checks.All, func(r *verdict.Ruling) {
		o, isDue := m.place(w, r)
		if isDue && m.doubtOf(w, o) != "" {
			m.book.withheld, isDue = append(m.book.withheld, withheld{m.doubtOf(w, o), o.anchor.place}), false
		}
		if isDue {
			o.Ruling = r.Keep()
			due = append(due, o)
		}
		if isDue || r.Kind == analyzer.SessionGrowth || o.anchor != nil && o.anchor.place > m.stages.settled {
			possible[labelOf(r)] = true
		}
	})
	m.book.rule(due)
	m.countRequests(w)

	changed := slices.DeleteFunc(due, func(o occurrence) bool { return !m.count(o) })
	m.keepPrecedents(w, changed)
	m.announce(w, changed, possible)
	for c, waiting := range m.book.waits {
		if c.awaiting && m.now.Sub(waiting.since) >= patience || !c.awaiting && c.lastNeeded() <= m.stages.settled {
			m.memory.pin(waiting.needs, -1)
			delete(m.book.waits, c)
		}
	}
}

// place finds the record that shows a ruling, and reports whether the ruling is due.
func (m *Monitor) place(w *window, r *verdict.Ruling) (o occurrence, due bool) {
	o.Ruling = r
	if r.Kind == analyzer.SessionGrowth && r.Call != nil { // its request is the key's latest, whichever that is
		return occurrence{r, new(record), true}, m.growthIsDue(w.growths[r.Call])
	}
	if w.facts.Request(r.Actor) != nil {
		o.anchor = &w.requests[r.Actor].record
		return o, m.isDue(o.anchor)
	}
	c := w.guiltyCall(r)
	switch {
	case c == nil:
		seen := m.book.whole.has(func(k mark) bool { return k.Kind == r.Kind })
		return occurrence{r, &m.book.whole, true}, !seen && (m.stages.due == m.arrivals.newest || m.stages.settled > 0)
	case c.request != nil: // it will be judged with its request, or has been
		return o, false
	}
	o.anchor = &c.record
	waiting, waits := m.book.waits[c]
	switch {
	case !c.awaiting || c.place > m.stages.due:
	case waits && (m.stages.final || m.now.Sub(waiting.since) >= patience):
		o.lasting = c.place <= m.stages.settled
		return o, true
	case waits:
		return o, false
	case m.isDue(o.anchor) && len(m.book.waits) < maxWaits && !m.stages.final && c.counted == nil:
		needs := m.evidenceOf(w, r.Keep())
		m.memory.pin(needs, 1)
		m.book.waits[c] = wait{m.now, needs}
		return o, false
	}
	return o, m.isDue(o.anchor)
}

func (m *Monitor) isDue(r *record) bool {
	return max(m.stages.settled, m.judged) < r.place && r.place <= m.stages.due
}

// guiltyCall returns the call that a ruling blames, or nil.
func (w *window) guiltyCall(r *verdict.Ruling) *call {
	for _, e := range r.Keep().Explain().Exhibits {
		if e.Role == verdict.Guilty && e.Op != nil {
			return w.callOf(e.Op)
		}
	}
	return w.callOf(r.Call)
}

// count adds an occurrence to the counters unless it is in them. It reports whether the ruling is a new one.
func (m *Monitor) count(o occurrence) bool {
	now := mark{Label: labelOf(o.Ruling), round: m.rounds, tier: o.Tier}
	if o.Call != nil {
		now.call = o.Call.Span
	}
	var counted, countedAsFault bool
	if o.anchor.counted != nil {
		for _, earlier := range *o.anchor.counted {
			if earlier.Label == now.Label {
				return false
			}
			sameObservation := earlier.Kind == now.Kind || earlier.tier == now.tier && earlier.call == now.call
			if earlier.series() == now.series() || sameObservation && earlier.round != now.round {
				counted, countedAsFault = true, countedAsFault || earlier.Severity == analyzer.Error
			}
		}
	}
	if !counted {
		m.book.findings[now.series()] += o.size()
	}
	if !countedAsFault && now.Severity == analyzer.Error {
		m.book.faults[now.Kind] += o.size()
	}
	o.anchor.mark(now)
	return true
}

func (o occurrence) size() int { return max(o.Count, 1) }

func (m *Monitor) keepPrecedents(w *window, changed []occurrence) {
	added := map[analyzer.Kind]int{}
	for _, o := range slices.Backward(changed) {
		if added[o.Kind] == maxPrecedents || o.Tier == verdict.Symptom || o.lasting {
			continue
		}
		added[o.Kind]++
		needs := m.evidenceOf(w, o.Ruling)
		m.memory.pin(needs, 1)
		list := m.book.precedents[o.Kind]
		list = append(list, needs)
		if len(list) > maxPrecedents {
			m.memory.pin(list[0], -1)
			list = slices.Delete(list, 0, 1)
		}
		m.book.precedents[o.Kind] = list
	}
}

// evidenceOf returns a ruling's exhibits, with their requests and those requests' other calls on the same keys.
func (m *Monitor) evidenceOf(w *window, r *verdict.Ruling) (p pinned) {
	for _, e := range r.Explain().Exhibits {
		if w.facts.Request(e.Actor) != nil {
			p.requests = append(p.requests, w.requests[e.Actor])
		}
		if e.Op == nil || m.memory.trails[e.Key] == nil {
			continue
		}
		siblings := 0
		for _, c := range m.memory.trails[e.Key].calls {
			if c.Trace == e.Trace && (c.Span == e.Span || c.Parent == e.Parent && c.Parent.IsValid() && siblings < maxAwaiting) {
				p.calls, siblings = append(p.calls, c), siblings+1
			}
		}
	}
	// A request that was only borrowed from an idle session's remnant may be on no trail.
	p.requests = slices.DeleteFunc(p.requests, func(r *request) bool {
		t := m.memory.trails[r.Session]
		return t == nil || !slices.Contains(t.requests, r)
	})
	return p
}

// Counts is the state of the counters, none of which ever falls.
type Counts struct {
	// Findings counts each occurrence once, under the confidence that it was first ruled with.
	Findings map[Series]int
	// Faults counts the occurrences whose severity is error.
	Faults map[analyzer.Kind]int
	// Spans counts those that arrived, without repeats. Late ones could not be
	// judged, and hurried ones were judged before they were due.
	Spans, Late, Hurried int
}

// Counts returns a copy of the counters.
func (m *Monitor) Counts() Counts {
	return Counts{maps.Clone(m.book.findings), maps.Clone(m.book.faults), m.totals.spans, m.totals.late, m.totals.hurried}
}
