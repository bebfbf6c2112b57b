package index

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// linkCalls finds each call's actor through its parent span, and counts the
// calls by key. It returns the calls that may yet be joined to a request by key.
func (x *Index) linkCalls() (loose []int32) {
	x.actorOf = make([]int32, x.History.Ops.Len())
	others := newTable()
	unsent := map[int32]*diag.Op{}
	for i, op := range x.History.Ops.All() {
		x.CallFlags |= op.Flags
		actor := x.ancestor(&op.Trace, op.Parent)
		if actor == None && op.Parent.IsValid() {
			actor = x.enclosing(op)
		}
		if actor == None && op.Parent.IsValid() && !op.Is(diag.Pooled) {
			actor = int32(len(x.requests)) + others.add(spanKey(op.Trace, op.Parent))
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
		x.count(op)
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
	x.actors = len(x.requests) + len(others.hashes)
	for _, op := range unsent {
		x.Unsent = append(x.Unsent, op)
	}
	return loose
}

// outlives reports whether a call was made with the context of a request that had ended.
func outlives(op *diag.Op, r *diag.Request) bool {
	return op.Start > r.End.Add(policy.Rounding) && r.End > 0 && op.Instance == r.Instance && !r.Is(diag.Transcript)
}

func (x *Index) count(op *diag.Op) {
	key := x.keyOf(op)
	if int(key) == len(x.keyEnds) {
		x.keyEnds = append(x.keyEnds, 0)
	}
	x.keyEnds[key]++
	if op.Seq != 0 {
		x.Numbers.add(op.Instance, op.Seq, op.End)
	}
}

// keyOf numbers the key of a timed call. One with no key can be compared only with a copy of itself.
func (x *Index) keyOf(op *diag.Op) int32 {
	if op.Key == 0 {
		return x.keys.add(spanKey(op.Trace, op.Span))
	}
	return x.keys.add(uint64(op.Key))
}

// groupByKey lists the timed calls key by key. It turns the counts in keyEnds into positions.
func (x *Index) groupByKey() {
	var sum int32
	for key, n := range x.keyEnds {
		x.keyEnds[key], sum = sum, sum+n
	}
	x.byKey = make([]int32, sum)
	for i, op := range x.History.Ops.All() {
		if !op.Is(diag.Untimed) {
			key := x.keyOf(op)
			x.byKey[x.keyEnds[key]] = int32(i)
			x.keyEnds[key]++
		}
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
		for i, r := range x.requests {
			if r == nil {
				continue
			}
			_, several := x.byTrace[r.Trace]
			x.byTrace[r.Trace] = int32(i)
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
