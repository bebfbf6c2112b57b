package live

import (
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// record is what a monitor knows about any request or store call.
type record struct {
	place place
	// counted holds the rulings on it that the counters include.
	counted *[]mark
	part    uint32
	// round is the last round whose window held it.
	round uint32
	// pins counts the rulings that need it to stay.
	pins uint16
	// tooLate says that it is left out of every window.
	tooLate bool
	// awaiting says of a call that the span of its request has yet to arrive.
	awaiting bool
	// chosen marks it while a remnant is being cut.
	chosen bool
}

type request struct {
	diag.Request
	record
	header []diag.Op // the calls that only its header shows
}

type call struct {
	diag.Op
	record
	request *request // nil if it is not known, or no longer
}

// lastNeeded is the place of the call or of its request, whichever came later. The two are judged together.
func (c *call) lastNeeded() place {
	if c.request == nil {
		return c.place
	}
	return max(c.place, c.request.place)
}

// trail is the calls on a key and the requests of a session. The key of a
// session has the session's pseudonym, so the two often share a trail. Those
// with no key or no session share the trail of zero.
type trail struct {
	id       diag.ID
	calls    []*call
	requests []*request
	// owner is the session that the key belongs to, if a call with no request said so.
	owner diag.ID
	// home is the first instance that was seen to accept the session.
	home  diag.Instance
	pasts []past
	// horizon is the latest end among the records that were dropped.
	horizon diag.Time
	newest  place
	bytes   int32 // of its remnant
	pins    int32
	// active says that it is in each window. Spare says that its remnant is cut to the least.
	active, spare bool
	// growing says that the latest window showed its growth, and grown that the counters have it.
	growing, grown bool
}

// placed is an item that is dropped as soon as it is old.
type placed[T any] struct {
	item  T
	place place
}

func dropOld[T any](list []placed[T], old place, drop func(T)) []placed[T] {
	for len(list) > 0 && list[0].place <= old {
		drop(list[0].item)
		list[0], list = placed[T]{}, list[1:]
	}
	return list
}

// memory holds the records.
type memory struct {
	trails       map[diag.ID]*trail
	active       []*trail
	remnantBytes int

	// These serve to find the requests of calls.
	orphans  []*call
	bySpan   map[spanID]*request
	requests []placed[*request]
	parents  map[trace.SpanID]trace.SpanID

	links       []placed[diag.Link]
	watchedKeys []placed[diag.Owner]
	readings    []placed[diag.Reading]
}

func newMemory() memory {
	return memory{trails: map[diag.ID]*trail{}, bySpan: map[spanID]*request{}, parents: map[trace.SpanID]trace.SpanID{}}
}

// trail returns the trail of a key or session, and makes it active.
func (m *memory) trail(id diag.ID) *trail {
	t := m.trails[id]
	if t == nil {
		t = &trail{id: id}
		m.trails[id] = t
	}
	if !t.active {
		t.active, m.active = true, append(m.active, t)
	}
	return t
}

func (m *memory) addRequest(t *trail, r *request) {
	t.requests, t.newest = append(t.requests, r), r.place
	m.bySpan[spanID{r.Trace, r.Span}], m.requests = r, append(m.requests, placed[*request]{r, r.place})
}

func (m *memory) addCall(t *trail, c *call) {
	t.calls, t.newest = append(t.calls, c), c.place
	if c.Parent.IsValid() {
		c.awaiting, m.orphans = true, append(m.orphans, c)
	}
}

// addHeaderCall passes over the call of a request that was a repeat.
func (m *memory) addHeaderCall(op *diag.Op, at place) {
	r := m.bySpan[spanID{op.Trace, op.Parent}]
	if r != nil && r.place == at {
		r.header = append(r.header, *op)
	}
}

func (m *memory) addOthers(h *diag.History, at place) {
	for _, link := range h.Links.All() {
		m.parents[link.Span], m.links = link.Parent, append(m.links, placed[diag.Link]{*link, at})
	}
	for _, owner := range h.Owners.All() {
		m.trail(owner.Key).owner = owner.Session
	}
	for _, key := range h.WatchedKeys.All() {
		m.watchedKeys = append(m.watchedKeys, placed[diag.Owner]{*key, at})
	}
	for _, reading := range h.Readings.All() {
		m.readings = append(m.readings, placed[diag.Reading]{*reading, at})
	}
}

// adopt ties calls to the requests that have arrived. Such a call then names
// its request as its parent, so that the spans between the two can be dropped.
func (m *memory) adopt(s stages, senders census) {
	m.orphans = slices.DeleteFunc(m.orphans, func(c *call) bool {
		if !c.awaiting {
			return true
		}
		r := m.requestAbove(c)
		if r == nil {
			sender := senders[c.Instance]
			c.awaiting = c.place > s.due || sender != nil && sender.sendsRequests && c.Seq != 0
			return !c.awaiting
		}
		c.request, c.Parent, c.awaiting = r, r.Span, false
		if c.counted != nil {
			for _, k := range *c.counted {
				k.settled = c.place <= s.settled
				r.mark(k)
			}
		}
		if c.place <= s.old {
			m.trail(c.Key)
		}
		return true
	})
}

func (m *memory) requestAbove(c *call) *request {
	span := c.Parent
	for range policy.Near {
		r := m.bySpan[spanID{c.Trace, span}]
		span = m.parents[span]
		if r != nil || !span.IsValid() {
			return r
		}
	}
	return nil
}

// expire drops the old items that are on no trail.
func (m *memory) expire(old place) {
	m.requests = dropOld(m.requests, old, func(r *request) { delete(m.bySpan, spanID{r.Trace, r.Span}) })
	m.links = dropOld(m.links, old, func(link diag.Link) { delete(m.parents, link.Span) })
	m.watchedKeys = dropOld(m.watchedKeys, old, func(diag.Owner) {})
	m.readings = dropOld(m.readings, old, func(diag.Reading) {})
}

// pinned is records that stay, and are in every window, until they are released.
type pinned struct {
	calls    []*call
	requests []*request
}

// pin adds 1 to keep the records, or -1 to release them.
func (m *memory) pin(p pinned, by int) {
	add := func(r *record, id diag.ID) {
		r.pins += uint16(by)
		m.trail(id).pins += int32(by)
	}
	for _, c := range p.calls {
		add(&c.record, c.Key)
	}
	for _, r := range p.requests {
		add(&r.record, r.Session)
	}
}
