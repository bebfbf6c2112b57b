package index

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
)

// The input is large enough to overflow the table of nearby requests, and the one of recent classes.
func TestCallsFindTheirRequestsInAnyOrder(t *testing.T) {
	const requests, repeated, tools, keys = 2 * nearbySlots, 1000, 600, 50
	rng := rand.New(rand.NewPCG(1, 2))
	for name, disorder := range map[string]int{"as exported": 1, "a little apart": 300, "shuffled": requests} {
		var h diag.History
		for i := range requests {
			r := diag.Request{Method: "tools/call", Tool: strconv.Itoa(i % tools), Start: diag.Time(i), Seq: uint64(2*i + 1)}
			binary.BigEndian.PutUint64(r.Trace[:], uint64(i/3+1))
			r.Span[0] = byte(i%3 + 1) // span ids recur in every trace
			h.Requests.Append(r)
		}
		for i := range repeated {
			h.Requests.Append(*h.Requests.At(i * 50))
		}
		for i := range requests {
			r := h.Requests.At((i + rng.IntN(disorder)) % requests)
			op := diag.Op{Kind: diag.Read, Key: diag.ID(i%keys + 1), Start: r.Start, End: r.Start, Trace: r.Trace, Parent: r.Span, Seq: r.Seq + 1}
			binary.BigEndian.PutUint64(op.Span[:], uint64(i+1))
			h.Ops.Append(op)
		}

		x := New(&h)
		if x.RepeatedRequests != repeated || x.Totals["tools/call"] != requests || len(x.ToolTotals) != tools {
			t.Errorf("%s: %d repeats, totals %v, %d tools", name, x.RepeatedRequests, x.Totals, len(x.ToolTotals))
		}
		for i, r := range x.All() {
			if x.Like(i).Tool != r.Tool {
				t.Fatalf("%s: a call of tool %s is in the class of %s", name, r.Tool, x.Like(i).Tool)
			}
		}
		calls := 0
		for reg := range x.Registers(View{}) {
			for n, a := range reg.Calls {
				if diag.Time(a.Actor) != a.Start || a.Key != reg.Calls[0].Key || a.Start < reg.Calls[max(n-1, 0)].Start {
					t.Fatalf("%s: call %d of key %d has actor %d and starts at %d", name, n, a.Key, a.Actor, a.Start)
				}
			}
			calls += len(reg.Calls)
		}
		if calls != requests {
			t.Errorf("%s: the registers hold %d calls, want %d", name, calls, requests)
		}
	}
}

// Forty other calls lie between the two that show the step, and a long one has the highest number.
func TestStepIsFoundAmongBusyCalls(t *testing.T) {
	var h diag.History
	add := func(instance diag.Instance, seq uint64, start, end diag.Time) {
		h.Ops.Append(diag.Op{Kind: diag.Read, Key: 1, Instance: instance, Seq: seq, Start: start, End: end, Span: [8]byte{byte(instance), byte(seq)}})
	}
	add(1, 3, 0, 9000)
	add(1, 2, 10, 20)
	for i := range diag.Time(40) {
		add(2, uint64(i+1), 100+i, 100+i)
	}
	add(1, 1, 500, 510)
	var steps []Step
	for reg := range New(&h).Registers(View{}) {
		steps = append(steps, reg.Steps...)
	}
	if len(steps) != 1 || steps[0] != (Step{1, 10, 500}) {
		t.Errorf("steps %v, want one of instance 1 from 10 to 500", steps)
	}
}
