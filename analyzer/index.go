package analyzer

import (
	"iter"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
)

// none is the index of no request, actor or call.
const none int32 = -1

// maxAncestors bounds a walk up a trace, which damaged input can make a circle.
const maxAncestors = 32

// index is a history with each request counted once and each call tied to its actor.
//
// An actor is what makes calls one after another: a request, whose index it
// shares, or else the calls' parent span.
type index struct {
	history         *diag.History
	requests        []*diag.Request   // by position in history.Requests; nil for a repeat, or where merged into another view
	outcomes        []diag.Outcome    // by request
	views           diag.RequestFlags // of all requests together
	ofProbe, ofNote []int32
	totals          map[string]int // requests by method, without a probe's controls
	numbers         numbers
	keys            *table
	keyCalls        []int32 // by number in keys: how many timed calls it has
	actorOf         []int32 // by position in history.Ops
	actors          int
	hasCalls        []bool               // by request: it has timed calls
	lines           map[int32][]*diag.Op // by request: the calls that only its header shows
	opCount         int
	duplicates      int
	unnumbered      bool // some call has no sequence number

	spans   *spanIndex
	merged  map[int32]int32               // a request, to the view that it was merged into
	parents map[trace.SpanID]trace.SpanID // made on first use
	byTrace map[trace.TraceID]int32       // made on first use
}

func newIndex(h *diag.History) *index {
	x := &index{history: h, spans: newSpanIndex(&h.Requests), keys: newTable(), lines: map[int32][]*diag.Op{}}
	x.addRequests()
	if x.views&(diag.ClientView|diag.Foreign) != 0 {
		x.mergeViews()
	}
	x.linkCalls()
	x.shortlist()
	x.spans, x.merged, x.parents, x.byTrace = nil, nil, nil, nil
	return x
}

// all iterates over the MCP requests.
func (x *index) all() iter.Seq2[int32, *diag.Request] {
	return func(yield func(int32, *diag.Request) bool) {
		for i, r := range x.requests {
			if r != nil && !r.Is(diag.NotMCP) && !yield(int32(i), r) {
				return
			}
		}
	}
}

// shortlist spares most checks a pass over every request.
func (x *index) shortlist() {
	x.totals = map[string]int{}
	for i, r := range x.all() {
		if !r.Step.Control() {
			x.totals[r.Label()]++
		}
		if r.Step != 0 {
			x.ofProbe = append(x.ofProbe, i)
		}
		if r.Failed() || r.Content >= diag.HTML || r.Method == cancelled || !x.hasCalls[i] && x.lines[i] != nil {
			x.ofNote = append(x.ofNote, i)
		}
	}
}

// where iterates over the requests at the given positions.
func (x *index) where(list []int32) iter.Seq2[int32, *diag.Request] {
	return func(yield func(int32, *diag.Request) bool) {
		for _, i := range list {
			if !yield(i, x.requests[i]) {
				return
			}
		}
	}
}

// probed iterates over the requests of a probe.
func (x *index) probed() iter.Seq2[int32, *diag.Request] { return x.where(x.ofProbe) }

// notable iterates over the requests that may show a symptom, which are few.
func (x *index) notable() iter.Seq2[int32, *diag.Request] { return x.where(x.ofNote) }

// request returns an actor's request, or nil.
func (x *index) request(actor int32) *diag.Request {
	if actor < 0 || int(actor) >= len(x.requests) {
		return nil
	}
	return x.requests[actor]
}

func (x *index) outcome(actor int32) diag.Outcome {
	if actor < 0 || int(actor) >= len(x.outcomes) {
		return 0
	}
	return x.outcomes[actor]
}

// failed reports whether the actor is a request that is known to have failed.
func (x *index) failed(actor int32) bool { return x.outcome(actor) > diag.OK }

// lost reports whether the actor is a request whose response went missing or astray.
func (x *index) lost(actor int32) bool {
	return x.outcome(actor) == diag.Dropped || x.outcome(actor) == diag.Misrouted
}

func (x *index) addRequests() {
	n := x.history.Requests.Len()
	x.requests, x.outcomes = make([]*diag.Request, n), make([]diag.Outcome, n)
	for i, r := range x.history.Requests.All() {
		if x.views |= r.Flags; isNumbered(r) {
			x.numbers.of(r.Instance).add(r.Seq, r.End)
		}
		if r.Span.IsValid() {
			if first := x.spans.add(int32(i), r); int(first) != i && x.absorb(first, r) {
				continue
			}
		}
		x.requests[i], x.outcomes[i] = r, r.Outcome
	}
}

// absorb reports whether r repeats request i. A span goes before a log line of the same request.
func (x *index) absorb(i int32, r *diag.Request) bool {
	switch first := x.requests[i]; {
	case first.Method != r.Method || first.ID != r.ID || first.Seq != r.Seq:
		return false
	case first.Is(diag.Transcript):
		x.requests[i], x.outcomes[i] = r, r.Outcome
	case !r.Is(diag.Transcript):
		x.duplicates++
	}
	return true
}

// ancestor returns the nearest request at or above a span.
func (x *index) ancestor(t *trace.TraceID, span trace.SpanID) int32 {
	for range maxAncestors {
		if !span.IsValid() {
			break
		}
		if i := x.spans.find(t, span); i != none {
			if x.requests[i] == nil {
				return x.merged[i]
			}
			return i
		}
		if x.parents == nil {
			x.parents = make(map[trace.SpanID]trace.SpanID, x.history.Links.Len())
			for _, link := range x.history.Links.All() {
				x.parents[link.Span] = link.Parent
			}
		}
		span = x.parents[span]
	}
	return none
}

// keyOf numbers the key of a timed call. One with no key can be compared only with a copy of itself.
func (x *index) keyOf(op *diag.Op) int32 {
	if op.Key == 0 {
		return x.keys.add(spanKey(op.Trace, op.Span))
	}
	return x.keys.add(uint64(op.Key))
}

// linkCalls finds each call's actor, and counts the calls by key and instance.
func (x *index) linkCalls() {
	x.actorOf = make([]int32, x.history.Ops.Len())
	x.hasCalls = make([]bool, len(x.requests))
	strays := newTable()
	for i, op := range x.history.Ops.All() {
		actor := x.ancestor(&op.Trace, op.Parent)
		if actor == none && op.Parent.IsValid() {
			if actor = x.enclosing(op); actor == none {
				actor = int32(len(x.requests)) + strays.add(spanKey(op.Trace, op.Parent))
			}
		}
		x.actorOf[i] = actor
		r := x.request(actor)
		if op.Is(diag.Untimed) {
			if line := x.lines[actor]; r != nil && op.Seq == uint64(len(line)+1) {
				x.lines[actor] = append(line, op)
			}
			continue
		}
		if key := x.keyOf(op); int(key) < len(x.keyCalls) {
			x.keyCalls[key]++
		} else {
			x.keyCalls = append(x.keyCalls, 1)
		}
		if op.Seq != 0 {
			x.numbers.of(op.Instance).add(op.Seq, op.End)
		} else if !op.Is(diag.Deduced | diag.SizeOnly) {
			x.unnumbered = true
		}
		switch {
		case r == nil:
		case op.Start > r.End.Add(lateCall) && r.End > 0 && op.Instance == r.Instance && !r.Is(diag.Transcript):
			x.actorOf[i] = none // made with a context that outlived its request
		default:
			x.hasCalls[actor] = true
		}
	}
	x.actors = len(x.requests) + len(strays.hashes)
	for actor, line := range x.lines {
		if x.hasCalls[actor] {
			delete(x.lines, actor)
		} else {
			x.opCount += len(line)
		}
	}
}

// lateCall allows for exports that round times.
const lateCall = 1e6

// enclosing returns the request that was in progress, for a call whose line of
// ancestors is broken. Only a trace with one request leaves no doubt.
func (x *index) enclosing(op *diag.Op) int32 {
	if x.byTrace == nil {
		x.byTrace = map[trace.TraceID]int32{}
		for i, r := range x.requests {
			if r == nil {
				continue
			}
			if _, several := x.byTrace[r.Trace]; several {
				i = int(none)
			}
			x.byTrace[r.Trace] = int32(i)
		}
	}
	i, ok := x.byTrace[op.Trace]
	if r := x.request(i); !ok || r == nil || r.Instance != op.Instance || op.Start < r.Start || op.End > r.End {
		return none
	}
	return i
}
