package index

import (
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Moment identifies a request or a call across its copies, which keep its trace and its times.
// Each copy is evidence for the spans that were copied with it, so all of them stay in the index.
type Moment struct {
	trace      trace.TraceID
	start, end diag.Time
	id         string  // of a request
	value      diag.ID // of a call
}

func momentOf(r *diag.Request) Moment {
	return Moment{trace: r.Trace, start: r.Start, end: r.End, id: r.ID}
}

// findCopies chooses which of the records of each request is the one that counts: the original, if it is there.
func (x *Index) findCopies() {
	records := map[Moment][]int32{}
	for _, copies := range []bool{true, false} {
		for i, b := range x.briefs {
			r := x.request(int32(i))
			if b.class != uncounted && r.Is(diag.Copy) == copies && (copies || records[momentOf(r)] != nil) {
				records[momentOf(r)] = append(records[momentOf(r)], int32(i))
			}
		}
	}
	x.counted = map[int32]int32{}
	for _, list := range records {
		if len(list) == 1 {
			continue
		}
		chosen := list[len(list)-1]
		if x.request(chosen).Is(diag.Copy) {
			chosen = slices.MinFunc(list, x.Compare)
		}
		for _, i := range list {
			x.counted[i] = chosen
		}
	}
}

// Counted returns the record under which a request counts. That is its own, unless it is a copy of another one.
func (x *Index) Counted(request int32) int32 {
	chosen, copied := x.counted[request]
	if !copied {
		return request
	}
	return chosen
}

// Copied reports whether the history may hold an actor's request more than once, or
// else its call. It returns what all those records have in common, and the instance of this one.
func (x *Index) Copied(actor int32, call *diag.Op) (m Moment, on diag.Instance, copied bool) {
	if x.counted == nil && x.CallFlags&diag.CopiedCall == 0 {
		return m, 0, false
	}
	switch r := x.Request(actor); {
	case r != nil:
		_, copied = x.counted[actor]
		return momentOf(r), r.Instance, copied
	case call != nil:
		return Moment{trace: call.Trace, start: call.Start, end: call.End, value: call.Value}, call.Instance, true
	}
	return m, 0, false
}
