package index

import (
	"cmp"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// mergeViews makes one request of those that a probe, a proxy, the middleware
// and an SDK's own tracing each recorded.
func (x *Index) mergeViews() {
	type call struct {
		parent     uint64
		method, id string
	}
	into := map[int32]int32{}
	siblings := map[call]int32{}
	for i := range int32(len(x.briefs)) {
		r := x.request(i)
		if r == nil || !r.Parent.IsValid() {
			continue
		}
		up := x.ancestor(&r.Trace, r.Parent)
		key := call{spanKey(&r.Trace, r.Parent), r.Method, r.ID}
		twin, hasTwin := siblings[key]
		switch {
		case up != None && up != i && sameCall(x.request(up), r):
			into[i] = up
		case hasTwin && x.request(twin).Is(diag.Foreign) != r.Is(diag.Foreign):
			into[i] = twin
		case r.Method != "":
			siblings[key] = i
		}
	}
	x.merged = map[int32]int32{}
	for i := range int32(len(x.briefs)) {
		top, merged := into[i]
		for n := 0; merged && n < policy.Near; n++ {
			up, more := into[top]
			if more {
				top = up
				continue
			}
			x.replace(top, merge(x.request(top), x.request(i)))
			x.replace(i, nil)
			x.merged[i] = top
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
	m.Outcome, m.Reason, m.Code = result.Outcome, result.Reason, cmp.Or(outer.Code, inner.Code)
	m.Status, m.Content = cmp.Or(outer.Status, inner.Status), cmp.Or(outer.Content, inner.Content)
	m.Method, m.ID, m.Session = cmp.Or(outer.Method, inner.Method), cmp.Or(outer.ID, inner.ID), cmp.Or(outer.Session, inner.Session)
	m.Tool, m.Stream = cmp.Or(outer.Tool, inner.Tool), cmp.Or(outer.Stream, inner.Stream)
	m.Step, m.Concurrency = cmp.Or(outer.Step, inner.Step), cmp.Or(outer.Concurrency, inner.Concurrency)
	if m.Concurrency > 0 { // a load run is judged by the client's latency, queueing included
		m.Start, m.End = outer.Start, outer.End
	}
	// What one view lacks, the other may supply.
	m.Flags &^= (diag.NotMCP | diag.HandlerOnly | diag.FailuresOnly) &^ (outer.Flags & inner.Flags)
	if outer.Is(diag.ClientView) && !outer.Is(diag.Foreign|diag.OutsideSample) {
		m.Flags &^= diag.OutsideSample // the client's side has the rest of the session
	}
	return &m
}
