// Package index prepares a history for analysis. It counts each request once,
// ties each store call to whoever made it, and groups the calls by key. It
// judges nothing.
package index

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/zeebo/xxh3"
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
	// RequestFlags and CallFlags are the flags of all records together.
	RequestFlags diag.RequestFlags
	CallFlags    diag.OpFlags

	requests          []*diag.Request // by position in History.Requests; nil for a repeat, or where merged into another view
	briefs            []brief         // by request
	scripted, notable []int32
	headers           map[int32][]*diag.Op // by request: the calls that only its header shows
	actorOf           []int32              // by position in History.Ops
	actors            int
	byKey, keyEnds    []int32 // the timed calls key by key, and where each key ends
	sessionOfKey      map[diag.ID]diag.ID
	storeClock        diag.Time // how far a store's log is ahead of the requests
	sessions          map[diag.ID][]int32

	// These serve only while the index is built.
	keys    *table
	spans   *spanIndex
	merged  map[int32]int32               // a request, to the view that it was merged into
	parents map[trace.SpanID]trace.SpanID // made on first use
	byTrace map[trace.TraceID]int32       // made on first use
}

// brief is what the scan of the calls needs of a request. It spares a cache miss for each call.
type brief struct {
	handler uint16 // a hash of the method and the tool
	// firstKey is some bits of the key of its first call, and firstCall that call's number less the request's.
	firstKey, firstCall uint16
	outcome             diag.Outcome
	hasCalls            bool // it has timed calls
}

// addCall takes note of one of the request's timed calls.
func (b *brief) addCall(op *diag.Op, r *diag.Request) {
	key, call := uint16(op.Key), uint16(min(op.Seq-r.Seq, math.MaxUint16))
	if !b.hasCalls || call < b.firstCall || call == b.firstCall && key < b.firstKey {
		b.firstKey, b.firstCall = key, call
	}
	b.hasCalls = true
}

// site returns the site of the request's first call on a key. A session is
// mostly loaded before anything else, so its key gets sites of its own.
func (b brief) site(key diag.ID) uint16 {
	if b.hasCalls && b.firstKey != uint16(key) {
		return ^b.handler
	}
	return b.handler
}

// Call is a store call with its actor. The zero value is no call.
type Call struct {
	*diag.Op
	Actor int32
}

// New indexes h, and does not change it.
func New(h *diag.History) *Index {
	x := &Index{History: h, spans: newSpanIndex(&h.Requests), keys: newTable(), headers: map[int32][]*diag.Op{}}
	x.addRequests()
	if x.RequestFlags&(diag.ClientView|diag.Foreign) != 0 {
		x.mergeViews()
	}
	x.rejoin(x.linkCalls())
	x.shortlist()
	x.listTraffic()
	x.groupByKey()
	x.keys, x.spans, x.merged, x.parents, x.byTrace = nil, nil, nil, nil, nil
	return x
}

// All iterates over the MCP requests.
func (x *Index) All() iter.Seq2[int32, *diag.Request] {
	return func(yield func(int32, *diag.Request) bool) {
		for i, r := range x.requests {
			if r != nil && !r.Is(diag.NotMCP) && !yield(int32(i), r) {
				return
			}
		}
	}
}

// Scripted iterates over the requests that have the trait [Scripted].
func (x *Index) Scripted() iter.Seq2[int32, *diag.Request] { return x.Each(x.scripted) }

// Notable iterates over the requests that may show a symptom, which are few.
func (x *Index) Notable() iter.Seq2[int32, *diag.Request] { return x.Each(x.notable) }

// Each iterates over the requests at the given positions.
func (x *Index) Each(positions []int32) iter.Seq2[int32, *diag.Request] {
	return func(yield func(int32, *diag.Request) bool) {
		for _, i := range positions {
			if !yield(i, x.requests[i]) {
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
	if actor < 0 || int(actor) >= len(x.requests) {
		return nil
	}
	return x.requests[actor]
}

func (x *Index) brief(actor int32) brief {
	if actor < 0 || int(actor) >= len(x.briefs) {
		return brief{}
	}
	return x.briefs[actor]
}

// Outcome returns how an actor's request ended, or zero.
func (x *Index) Outcome(actor int32) diag.Outcome { return x.brief(actor).outcome }

// Lost reports whether the actor is a request whose response went missing or astray.
func (x *Index) Lost(actor int32) bool {
	return x.Outcome(actor) == diag.Dropped || x.Outcome(actor) == diag.Misrouted
}

// HasCalls reports whether a request has store calls with times.
func (x *Index) HasCalls(request int32) bool { return x.brief(request).hasCalls }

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
	for _, list := range x.sessions {
		slices.SortFunc(list, x.Compare)
	}
	return x.sessions
}

// Compare orders two requests by start, in a way that does not depend on the order of the input.
func (x *Index) Compare(i, j int32) int {
	a, b := x.requests[i], x.requests[j]
	if a.Start != b.Start {
		return cmp.Compare(a.Start, b.Start)
	}
	return cmp.Or(cmp.Compare(a.Seq, b.Seq), slices.Compare(a.Span[:], b.Span[:]), slices.Compare(a.Trace[:], b.Trace[:]))
}

func (x *Index) addRequests() {
	n := x.History.Requests.Len()
	x.requests, x.briefs = make([]*diag.Request, n), make([]brief, n)
	for i, r := range x.History.Requests.All() {
		x.RequestFlags |= r.Flags
		if IsNumbered(r) {
			x.Numbers.add(r.Instance, r.Seq, r.Start)
		}
		if r.Span.IsValid() {
			first := x.spans.add(int32(i), r)
			if int(first) != i && x.absorb(first, r) {
				continue
			}
		}
		x.requests[i] = r
	}
}

// absorb reports whether r repeats request i. A span replaces a log line of the same request.
func (x *Index) absorb(i int32, r *diag.Request) bool {
	first := x.requests[i]
	switch {
	case first.Method != r.Method || first.ID != r.ID || first.Seq != r.Seq:
		return false
	case first.Is(diag.Transcript):
		x.requests[i] = r
	case !r.Is(diag.Transcript):
		x.RepeatedRequests++
	}
	return true
}

// shortlist spares most facts a pass over every request.
func (x *Index) shortlist() {
	x.Totals, x.ToolTotals = map[string]int{}, map[string]int{}
	for i, r := range x.All() {
		b := &x.briefs[i]
		b.outcome, b.handler = r.Outcome, uint16(xxh3.HashString(r.Method)+xxh3.HashString(r.Tool)>>1)
		if b.hasCalls {
			delete(x.headers, i)
		}
		if !Has(r, Control) {
			x.Totals[r.Label()]++
		}
		if r.Tool != "" {
			x.ToolTotals[r.Tool]++
		}
		if Has(r, Scripted) {
			x.scripted = append(x.scripted, i)
		}
		if r.Outcome != diag.OK || r.Reason != 0 || r.Content >= diag.HTML || r.Method == Cancellation || !b.hasCalls && x.headers[i] != nil {
			x.notable = append(x.notable, i)
		}
	}
	slices.SortFunc(x.scripted, x.Compare)
	slices.SortFunc(x.notable, x.Compare)
	for _, line := range x.headers {
		x.HeaderCalls += len(line)
	}
}

// ancestor returns the nearest request at or above a span. Damaged input can
// make the way up a circle, so the walk is bounded.
func (x *Index) ancestor(t *trace.TraceID, span trace.SpanID) int32 {
	for range policy.Near {
		if !span.IsValid() {
			break
		}
		i := x.spans.find(t, span)
		switch {
		case i == None:
			span = x.links()[span]
		case x.requests[i] == nil:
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
