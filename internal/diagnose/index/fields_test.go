package index_test

import (
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// hashHistory is the calls on one hash.
type hashHistory struct {
	diag.History
	now diag.Time
}

// add appends the calls of one command.
func (h *hashHistory) add(ops ...diag.Op) {
	h.now += 10_000
	for _, op := range ops {
		op.Key, op.Instance, op.Start, op.End, op.Seq = 1, 1, h.now, h.now+1, uint64(h.Ops.Len()+1)
		h.Ops.Append(op)
	}
}

// count returns how many calls the registers hold, and how many of them are misses that will be judged.
func (h *hashHistory) count(t *testing.T) (calls, misses int) {
	own := 0
	for reg := range index.New(&h.History).Registers(index.View{}) {
		calls, own = calls+len(reg.Calls), own+len(reg.Calls)-reg.Borrowed
		for i := range reg.Calls {
			if reg.Calls[i].Is(diag.Miss) && !reg.Calls[i].Is(diag.Opaque) {
				misses++
			}
		}
	}
	if own != h.Ops.Len() {
		t.Errorf("%d calls were counted as %d", h.Ops.Len(), own)
	}
	return calls, misses
}

func TestAFieldIsMissedOnlyIfNoRecordOfTheReadIsLost(t *testing.T) {
	for size, want := range map[diag.Size]int{5: 1, 8: 0} {
		var h hashHistory
		h.add(diag.Op{Kind: diag.Write, Field: 1, Value: 1, Size: 5}, diag.Op{Kind: diag.Write, Field: 2, Value: 2, Size: 3})
		h.add(diag.Op{Kind: diag.Read, Value: 9, Size: size}, diag.Op{Kind: diag.Read, Field: 1, Value: 1, Size: 5})
		if _, misses := h.count(t); misses != want {
			t.Errorf("a whole read of %d bytes gives %d misses", size, misses)
		}
	}
}

func TestLendingStaysLinear(t *testing.T) {
	const fields = 2000
	var h hashHistory
	for _, kind := range []diag.OpKind{diag.Write, diag.Read} {
		for field := range diag.ID(fields) {
			h.add(diag.Op{Kind: kind, Field: field + 1, Value: 1})
			h.add(diag.Op{Kind: diag.Exists, TTL: 1000})
		}
	}
	h.add(diag.Op{Kind: diag.Read, Field: 1, Flags: diag.Miss})
	if calls, misses := h.count(t); calls > 2*h.Ops.Len() || misses != 0 {
		t.Errorf("%d calls became %d, with %d misses", h.Ops.Len(), calls, misses)
	}
}
