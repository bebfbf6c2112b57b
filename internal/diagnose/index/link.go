package index

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// linkCalls finds each call's actor through its parent span, and chains the
// calls of each key. It returns the calls that may yet be joined to a request by key.
func (x *Index) linkCalls() (loose []int32) {
	x.actorOf, x.previous = make([]int32, x.History.Ops.Len()), make([]int32, x.History.Ops.Len())
	others := newTable()
	unsent := map[int32]*diag.Op{}
	for i, op := range x.History.Ops.All() {
		x.CallFlags |= op.Flags
		x.Sampled = x.Sampled || op.Share != 0
		actor := x.ancestor(&op.Trace, op.Parent)
		if actor == None && op.Parent.IsValid() {
			actor = x.enclosing(op)
		}
		if actor == None && op.Parent.IsValid() && !op.Is(diag.Pooled) {
			actor = int32(len(x.briefs)) + others.add(spanKey(&op.Trace, op.Parent))
			_, known := x.links()[op.Parent]
			if op.Seq != 0 && !known && (unsent[actor] == nil || op.Seq < unsent[actor].Seq) {
				unsent[actor] = op
			}
		}
		x.actorOf[i] = actor
		r := x.Request(actor)
		if op.Is(diag.Untimed) {
			if r != nil && op.Seq == uint64(len(x.headers[actor])+1) {
				x.headers[actor] = append(x.headers[actor], op)
			}
			continue
		}
		x.chain(int32(i), op)
		switch {
		case r == nil && (actor == None || op.Is(diag.Connection)):
			loose = append(loose, int32(i))
		case r == nil:
		case outlives(op, r):
			x.actorOf[i] = None
		default:
			x.briefs[actor].addCall(op, r)
		}
	}
	x.actors = len(x.briefs) + len(others.hashes)
	for _, op := range unsent {
		x.Unsent = append(x.Unsent, op)
	}
	return loose
}

// outlives reports whether a call was made with the context of a request that had ended.
func outlives(op *diag.Op, r *diag.Request) bool {
	return op.Start > r.End.Add(policy.Rounding) && r.End > 0 && op.Instance == r.Instance && !r.Is(diag.Transcript)
}

// chain adds timed call i to those of its key.
func (x *Index) chain(i int32, op *diag.Op) {
	name := uint64(op.Key)
	if name == 0 { // a call with no key can be compared only with a copy of itself
		name = spanKey(&op.Trace, op.Span)
	}
	number := x.keys.add(name)
	if int(number) == len(x.keyCalls) {
		x.keyCalls = append(x.keyCalls, keyCalls{last: None})
	}
	key := &x.keyCalls[number]
	x.previous[i], key.last, key.count = key.last, i, key.count+1
	if op.Seq != 0 {
		x.Numbers.add(op.Instance, op.Seq, op.End)
	}
}

// enclosing returns the request that was in progress, for a call whose line of
// ancestors is broken. Only a trace with one request leaves no doubt.
func (x *Index) enclosing(op *diag.Op) int32 {
	if !op.Trace.IsValid() {
		return None
	}
	if x.byTrace == nil {
		x.byTrace = map[trace.TraceID]int32{}
		for i := range int32(len(x.briefs)) {
			r := x.request(i)
			if r == nil {
				continue
			}
			_, several := x.byTrace[r.Trace]
			x.byTrace[r.Trace] = i
			if several {
				x.byTrace[r.Trace] = None
			}
		}
	}
	i, found := x.byTrace[op.Trace]
	r := x.Request(i)
	if !found || r == nil || r.Instance != op.Instance || op.Start < r.Start || op.End > r.End {
		return None
	}
	return i
}
