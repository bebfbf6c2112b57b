// Package index prepares a history for analysis. It counts each request once,
// ties each store call to whoever made it, and groups the calls by key. It
// judges nothing.
package index

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// None is the position of no request, actor or call.
const None int32 = -1

// Cancellation is the method with which a client gives up on a call.
const Cancellation = "notifications/cancelled"

// Index is a history with each request counted once and each call tied to its actor.
//
// An actor is what makes calls one after another. It is a request, whose
// position it shares, or else the calls' parent span or connection.
type Index struct {
	History *diag.History
	// Numbers holds the sequence numbers that each instance's spans carry.
	Numbers Numbers
	// Totals counts the requests by method, and ToolTotals by tool, without a probe's controls.
	Totals, ToolTotals map[string]int
	// RepeatedRequests counts the request spans that were sent more than once.
	RepeatedRequests int
	// HeaderCalls counts the calls that only a header shows.
	HeaderCalls int
	// Contextless counts the calls that were made without a request's context,
	// and Rejoined those of them whose request was found by key and time.
	Contextless, Rejoined int
	// Unsent holds, for each request whose span is missing, one of its calls.
	Unsent []*diag.Op
	// Traffic holds the requests of real clients whose every request was recorded, in order.
	Traffic []Sent
	// Sampled says that some instance sampled by key. Outside holds the requests that were kept
	// although their sessions were not. They may be notable, but no total or session includes them.
	Sampled bool
	Outside []int32
	// RequestFlags and CallFlags are the flags of all records together.
	RequestFlags diag.RequestFlags
	CallFlags    diag.OpFlags

	// edited stands in for History.Requests once a request is left out or replaced. It holds nil for
	// a repeat, and for a request that was merged into another view.
	edited            []*diag.Request
	briefs            []brief // by request
	classes           *classes
	scripted, notable []int32
	headers           map[int32][]*diag.Op // by request: the calls that only its header shows
	actorOf           []int32              // by position in History.Ops
	actors            int
	keyCalls          []keyCalls // by the number of a key
	previous          []int32    // by position in History.Ops: the timed call before it with the same key
	sessionOfKey      map[diag.ID]diag.ID
	storeClock        diag.Time // how far a store's log is ahead of the requests
	sessions          map[diag.ID][]int32
	counted           map[int32]int32 // a request that has copies, to the record under which it counts

	// These serve only while the index is built.
	keys    *table
	spans   *spanIndex
	merged  map[int32]int32               // a request, to the view that it was merged into
	parents map[trace.SpanID]trace.SpanID // made on first use
	byTrace map[trace.TraceID]int32       // made on first use
}

// keyCalls is the end of the chain of a key's timed calls.
type keyCalls struct{ last, count int32 }

// brief is what most passes need of a request, in a small part of its memory.
type brief struct {
	class int32
	// firstKey is some bits of the key of its first timed call, and firstCall is that
	// call's number less the request's, plus one. It is zero if there is no such call.
	firstKey, firstCall uint16
}

func (b brief) hasCalls() bool { return b.firstCall != 0 }

// addCall takes note of one of the request's timed calls.
func (b *brief) addCall(op *diag.Op, r *diag.Request) {
	key, call := uint16(op.Key), uint16(min(op.Seq-r.Seq, math.MaxUint16-1)+1)
	if !b.hasCalls() || call < b.firstCall || call == b.firstCall && key < b.firstKey {
		b.firstKey, b.firstCall = key, call
	}
}

// site returns the site of an actor's first call on a key. A session is
// mostly loaded before anything else, so its key gets sites of its own.
func (x *Index) site(actor int32, key diag.ID) uint16 {
	b := x.brief(actor)
	handler := x.classes.list[b.class].handler
	if b.hasCalls() && b.firstKey != uint16(key) {
		return ^handler
	}
	return handler
}

// Call is a store call with its actor. The zero value is no call.
type Call struct {
	*diag.Op
	Actor int32
}

// New indexes h, and does not change it.
func New(h *diag.History) *Index {
	x := &Index{History: h, spans: newSpanIndex(&h.Requests), classes: newClasses(), keys: newTable(), headers: map[int32][]*diag.Op{}}
	x.addRequests()
	if x.RequestFlags&(diag.ClientView|diag.Foreign) != 0 {
		x.mergeViews()
	}
	x.rejoin(x.linkCalls())
	if x.RequestFlags&diag.Copy != 0 {
		x.findCopies()
	}
	x.shortlist()
	x.listTraffic()
	x.keys, x.spans, x.merged, x.parents, x.byTrace = nil, nil, nil, nil, nil
	return x
}

// All iterates over the MCP requests, without those in Outside.
func (x *Index) All() iter.Seq2[int32, *diag.Request] {
	return func(yield func(int32, *diag.Request) bool) {
		for i, b := range x.briefs {
			if x.classes.list[b.class].inRates && !yield(int32(i), x.request(int32(i))) {
				return
			}
		}
	}
}

// Classes iterates over the classes of the requests of All, with their numbers.
func (x *Index) Classes() iter.Seq2[int32, *Class] {
	return func(yield func(int32, *Class) bool) {
		for i := range x.classes.list {
			if x.classes.list[i].Count > 0 && x.classes.list[i].inRates && !yield(int32(i), &x.classes.list[i]) {
				return
			}
		}
	}
}

// ClassLimit is above the number of every class.
func (x *Index) ClassLimit() int { return len(x.classes.list) }

// Like returns a request of the same class as an actor's, or nil. That is
// quicker to read than the actor's own, which is seldom in the processor's cache.
func (x *Index) Like(actor int32) *diag.Request {
	class := x.brief(actor).class
	if class == uncounted {
		return x.Request(actor)
	}
	return x.classes.list[class].Sample
}

// ClassOf returns the number of a request's class.
func (x *Index) ClassOf(request int32) int32 { return x.briefs[request].class }

// Scripted iterates over the requests that have the trait [Scripted].
func (x *Index) Scripted() iter.Seq2[int32, *diag.Request] { return x.Each(x.scripted) }

// Notable iterates over the requests that may show a symptom, which are few.
func (x *Index) Notable() iter.Seq2[int32, *diag.Request] { return x.Each(x.notable) }

// Each iterates over the requests at the given positions.
func (x *Index) Each(positions []int32) iter.Seq2[int32, *diag.Request] {
	return func(yield func(int32, *diag.Request) bool) {
		for _, i := range positions {
			if !yield(i, x.request(i)) {
				return
			}
		}
	}
}

// Calls iterates over all store calls, repeats included.
func (x *Index) Calls() iter.Seq[Call] {
	return func(yield func(Call) bool) {
		for i, op := range x.History.Ops.All() {
			if !yield(Call{op, x.actorOf[i]}) {
				return
			}
		}
	}
}

// Request returns an actor's request, or nil.
func (x *Index) Request(actor int32) *diag.Request {
	if actor < 0 || int(actor) >= len(x.briefs) {
		return nil
	}
	return x.request(actor)
}

func (x *Index) request(i int32) *diag.Request {
	if x.edited != nil {
		return x.edited[i]
	}
	return x.History.Requests.At(int(i))
}

// replace puts another request in the place of request i, or leaves it out if that is nil.
func (x *Index) replace(i int32, r *diag.Request) {
	if x.edited == nil {
		x.edited = make([]*diag.Request, len(x.briefs))
		for n, recorded := range x.History.Requests.All() {
			x.edited[n] = recorded
		}
	}
	x.edited[i], x.briefs[i].class = r, x.classes.of(r)
}

func (x *Index) brief(actor int32) brief {
	if actor < 0 || int(actor) >= len(x.briefs) {
		return brief{}
	}
	return x.briefs[actor]
}

// Outcome returns how an actor's request ended, or zero.
func (x *Index) Outcome(actor int32) diag.Outcome {
	return x.classes.list[x.brief(actor).class].outcome
}

// Lost reports whether the actor is a request whose response went missing or astray.
func (x *Index) Lost(actor int32) bool {
	return x.Outcome(actor) == diag.Dropped || x.Outcome(actor) == diag.Misrouted
}

// HasCalls reports whether a request has store calls with times.
func (x *Index) HasCalls(request int32) bool { return x.brief(request).hasCalls() }

// Header returns the calls that only a request's header shows.
func (x *Index) Header(request int32) []*diag.Op { return x.headers[request] }

// Sessions returns each session's requests in order. Requests with no session are under zero.
func (x *Index) Sessions() map[diag.ID][]int32 {
	if x.sessions != nil {
		return x.sessions
	}
	x.sessions = map[diag.ID][]int32{}
	for i, r := range x.All() {
		x.sessions[r.Session] = append(x.sessions[r.Session], i)
	}
	x.sortRequests(slices.Collect(maps.Values(x.sessions))...)
	return x.sessions
}

// sortRequests puts each list of requests in the order of [Index.Compare].
func (x *Index) sortRequests(lists ...[]int32) {
	var sorter Sorter
	var order []Ranked
	for _, list := range lists {
		order = Resize(order, len(list))
		for n, i := range list {
			order[n] = Ranked{int64(x.request(i).Start), i}
		}
		sorter.Sort(order, x.Compare)
		for n := range list {
			list[n] = order[n].At
		}
	}
}

// Compare orders two requests by start, in a way that does not depend on the order of the input.
func (x *Index) Compare(i, j int32) int {
	a, b := x.request(i), x.request(j)
	if a.Start != b.Start {
		return cmp.Compare(a.Start, b.Start)
	}
	return cmp.Or(cmp.Compare(a.Seq, b.Seq), slices.Compare(a.Span[:], b.Span[:]), slices.Compare(a.Trace[:], b.Trace[:]))
}

func (x *Index) addRequests() {
	x.briefs = make([]brief, x.History.Requests.Len())
	for i, r := range x.History.Requests.All() {
		x.RequestFlags |= r.Flags
		x.Sampled = x.Sampled || r.Share != 0
		x.briefs[i].class = x.classes.of(r)
		x.spans.add(i, r)
		if IsNumbered(r) {
			x.Numbers.add(r.Instance, r.Seq, r.Start)
		}
	}
	x.spans.complete(x.absorb)
}

// absorb leaves out a request if it repeats an earlier one with its span. A span replaces a log line of the same request.
func (x *Index) absorb(earlier, later int32) {
	first, r := x.request(earlier), x.request(later)
	switch {
	case first.Method != r.Method || first.ID != r.ID || first.Seq != r.Seq:
		return
	case first.Is(diag.Transcript):
		x.replace(earlier, r)
	case !r.Is(diag.Transcript):
		x.RepeatedRequests++
	}
	x.replace(later, nil)
}

// shortlist spares most facts a pass over every request.
func (x *Index) shortlist() {
	for i, line := range x.headers {
		if x.briefs[i].hasCalls() && x.briefs[i].class != uncounted {
			delete(x.headers, i)
		} else {
			x.HeaderCalls += len(line)
		}
	}
	for i, b := range x.briefs {
		if b.class == uncounted {
			continue
		}
		class := &x.classes.list[b.class]
		if x.counted == nil || x.Counted(int32(i)) == int32(i) {
			class.Count++
		}
		if !class.inRates {
			x.Outside = append(x.Outside, int32(i))
		}
		if Has(class.Sample, Scripted) {
			x.scripted = append(x.scripted, int32(i))
		}
		if mayShowSymptom(class.Sample) || !b.hasCalls() && x.headers[int32(i)] != nil {
			x.notable = append(x.notable, int32(i))
		}
	}
	x.sortRequests(x.scripted, x.notable)
	x.Totals, x.ToolTotals = map[string]int{}, map[string]int{}
	for _, class := range x.Classes() {
		r := class.Sample
		if !Has(r, Control) {
			x.Totals[r.Label()] += class.Count
		}
		if r.Tool != "" {
			x.ToolTotals[r.Tool] += class.Count
		}
	}
}

func mayShowSymptom(r *diag.Request) bool {
	return r.Outcome != diag.OK || r.Reason != 0 || r.Content >= diag.HTML || r.Method == Cancellation
}

// ancestor returns the nearest request at or above a span. Damaged input can
// make the way up a circle, so the walk is bounded.
func (x *Index) ancestor(t *trace.TraceID, span trace.SpanID) int32 {
	for range policy.Near {
		if span == (trace.SpanID{}) {
			break
		}
		i := x.spans.find(t, &span)
		switch {
		case i == None:
			span = x.links()[span]
		case x.request(i) == nil:
			return x.merged[i]
		default:
			return i
		}
	}
	return None
}

// links returns the parent of each span that is neither a request nor a store call.
func (x *Index) links() map[trace.SpanID]trace.SpanID {
	if x.parents == nil {
		x.parents = make(map[trace.SpanID]trace.SpanID, x.History.Links.Len())
		for _, link := range x.History.Links.All() {
			x.parents[link.Span] = link.Parent
		}
	}
	return x.parents
}
