package analyzer

import (
	"cmp"
	"iter"

	"github.com/zeebo/xxh3"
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
	history    *diag.History
	requests   []*diag.Request // nil where merged into another view
	actorOf    []int32         // by position in history.Ops
	actors     int
	hasCalls   []bool               // by request: it has timed calls
	lines      map[int32][]*diag.Op // by request: the calls that only its header shows
	opCount    int
	duplicates int

	bySpan  map[uint64]int32
	parents map[trace.SpanID]trace.SpanID // made on first use
	byTrace map[trace.TraceID]int32       // made on first use
}

func newIndex(h *diag.History) *index {
	x := &index{history: h, bySpan: make(map[uint64]int32, h.Requests.Len()), lines: map[int32][]*diag.Op{}}
	x.addRequests()
	x.mergeViews()
	x.linkCalls()
	x.bySpan, x.parents, x.byTrace = nil, nil, nil
	return x
}

func spanKey(t trace.TraceID, s trace.SpanID) uint64 {
	var ids [len(t) + len(s)]byte
	copy(ids[copy(ids[:], t[:]):], s[:])
	return xxh3.Hash(ids[:])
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

// request returns an actor's request, or nil.
func (x *index) request(actor int32) *diag.Request {
	if actor < 0 || int(actor) >= len(x.requests) {
		return nil
	}
	return x.requests[actor]
}

// failed reports whether the actor is a request that is known to have failed.
func (x *index) failed(actor int32) bool {
	r := x.request(actor)
	return r != nil && r.Failed()
}

// lost reports whether the actor is a request whose response went missing or astray.
func (x *index) lost(actor int32) bool {
	r := x.request(actor)
	return r != nil && r.Lost()
}

func (x *index) addRequests() {
	x.requests = make([]*diag.Request, 0, x.history.Requests.Len())
	for _, r := range x.history.Requests.All() {
		if r.Span.IsValid() {
			key := spanKey(r.Trace, r.Span)
			i, seen := x.bySpan[key]
			if !seen {
				x.bySpan[key] = int32(len(x.requests))
			} else if first := x.requests[i]; first.Method == r.Method && first.ID == r.ID && first.Seq == r.Seq {
				if !first.Is(diag.Transcript) && !r.Is(diag.Transcript) {
					x.duplicates++
				} else if first.Is(diag.Transcript) { // a log line of the same request
					x.requests[i] = r
				}
				continue
			}
		}
		x.requests = append(x.requests, r)
	}
}

// ancestor returns the nearest request at or above a span.
func (x *index) ancestor(t trace.TraceID, span trace.SpanID) int32 {
	for range maxAncestors {
		if !span.IsValid() {
			break
		}
		if i, ok := x.bySpan[spanKey(t, span)]; ok {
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

// mergeViews makes one request of those that a probe, a proxy, the middleware
// and an SDK's own tracing each recorded.
func (x *index) mergeViews() {
	type call struct {
		parent     uint64
		method, id string
	}
	into := map[int32]int32{}
	siblings := map[call]int32{}
	otherViews := false
	for _, r := range x.requests {
		otherViews = otherViews || r.Is(diag.ClientView|diag.Foreign)
	}
	for i, r := range x.requests {
		if !otherViews || !r.Parent.IsValid() {
			continue
		}
		if up := x.ancestor(r.Trace, r.Parent); up != none && up != int32(i) && sameCall(x.requests[up], r) {
			into[int32(i)] = up
		} else if key := (call{spanKey(r.Trace, r.Parent), r.Method, r.ID}); r.Method != "" {
			if twin, ok := siblings[key]; ok && x.requests[twin].Is(diag.Foreign) != r.Is(diag.Foreign) {
				into[int32(i)] = twin
			} else {
				siblings[key] = int32(i)
			}
		}
	}
	for i := range int32(len(x.requests)) {
		top, merged := into[i]
		for n := 0; merged && n < maxAncestors; n++ {
			if up, more := into[top]; more {
				top = up
				continue
			}
			r := x.requests[i]
			x.bySpan[spanKey(r.Trace, r.Span)] = top
			x.requests[top], x.requests[i] = merge(x.requests[top], r), nil
			break
		}
	}
}

func sameCall(outer, inner *diag.Request) bool {
	if inner.Is(diag.ClientView) && !outer.Is(diag.ClientView) {
		return false // a handler that calls another server
	}
	return agree(outer.Method, inner.Method) && agree(outer.ID, inner.ID) &&
		(outer.Is(diag.ClientView) || agree(outer.Session, inner.Session))
}

func agree[T comparable](a, b T) bool {
	var unknown T
	return a == b || a == unknown || b == unknown
}

// merge takes times and identity from the view closest to the store, and the
// result from the one closest to the client.
func merge(outer, inner *diag.Request) *diag.Request {
	m := *inner
	if inner.Is(diag.Foreign|diag.Transcript) && !outer.Is(diag.Foreign) || inner.Is(diag.ClientView) && outer.Seq != 0 {
		m = *outer
	}
	result := outer
	if outer.Outcome == 0 || inner.Lost() && outer.Outcome == diag.Error || outer.Is(diag.Foreign) && !inner.Is(diag.Foreign) && inner.Outcome != 0 {
		result = inner
	}
	m.Outcome, m.Reason = result.Outcome, result.Reason
	m.Status, m.Content = cmp.Or(outer.Status, inner.Status), cmp.Or(outer.Content, inner.Content)
	m.Method, m.ID, m.Session = cmp.Or(outer.Method, inner.Method), cmp.Or(outer.ID, inner.ID), cmp.Or(outer.Session, inner.Session)
	m.Step, m.Concurrency = cmp.Or(outer.Step, inner.Step), cmp.Or(outer.Concurrency, inner.Concurrency)
	if m.Concurrency > 0 { // a load run is judged by the client's latency, queueing included
		m.Start, m.End = outer.Start, outer.End
	}
	m.Flags &^= diag.NotMCP &^ (outer.Flags & inner.Flags)
	return &m
}

func (x *index) linkCalls() {
	x.actorOf = make([]int32, x.history.Ops.Len())
	x.hasCalls = make([]bool, len(x.requests))
	x.actors = len(x.requests)
	strays := map[uint64]int32{}
	var lastKey uint64
	actor := none
	for i, op := range x.history.Ops.All() {
		if key := spanKey(op.Trace, op.Parent); key != lastKey || x.request(actor) == nil {
			lastKey, actor = key, x.ancestor(op.Trace, op.Parent)
			if actor == none && op.Parent.IsValid() {
				if actor = x.enclosing(op); actor == none {
					if _, ok := strays[key]; !ok {
						strays[key] = int32(x.actors)
						x.actors++
					}
					actor = strays[key]
				}
			}
		}
		x.actorOf[i] = actor
		switch r := x.request(actor); {
		case r == nil:
		case op.Is(diag.Untimed):
			if line := x.lines[actor]; op.Seq == uint64(len(line)+1) {
				x.lines[actor] = append(line, op)
			}
		case r.End > 0 && op.Start > r.End.Add(lateCall) && op.Instance == r.Instance && !r.Is(diag.Transcript):
			x.actorOf[i] = none // made with a context that outlived its request
		default:
			x.hasCalls[actor] = true
		}
	}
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
