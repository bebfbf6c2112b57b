package facts

import (
	"encoding/binary"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// A long register is searched in stretches, so forks straddle their borders, and
// what the key's last call shows must still count for its first forks.
func TestForksOfALongRegister(t *testing.T) {
	const pairs = 6000
	for name, c := range map[string]struct {
		difference diag.ID // between the values that the two requests save
		recurs     bool
		want       int
	}{
		"different saves":                       {difference: 1, want: pairs},
		"different saves, and a value recurs":   {difference: 1, recurs: true, want: pairs},
		"equal saves":                           {want: pairs},
		"equal saves, and a value recurs later": {recurs: true},
	} {
		var h diag.History
		call := func(actor uint64, kind diag.OpKind, value diag.ID) {
			n := uint64(h.Ops.Len() + 1)
			op := diag.Op{Kind: kind, Key: 1, Value: value, Instance: 1, Seq: n, Start: diag.Time(10 * n), End: diag.Time(10*n + 5)}
			binary.BigEndian.PutUint64(op.Parent[:], actor)
			h.Ops.Append(op)
		}
		value := diag.ID(2)
		call(1, diag.Write, value)
		for pair := range uint64(pairs) {
			first, second := 2*pair+2, 2*pair+3
			call(first, diag.Read, value)
			call(second, diag.Read, value)
			value += 2
			call(first, diag.Write, value-c.difference)
			call(second, diag.Write, value)
		}
		if c.recurs {
			call(2*pairs+2, diag.Write, 2)
		}
		forks := Establish(index.New(&h), nil).Forks
		if len(forks) != c.want {
			t.Errorf("%s: %d forks, want %d", name, len(forks), c.want)
		}
		for _, fork := range forks {
			if fork.Other.Seq+1 != fork.Save.Seq || !fork.OneVersion && fork.Base.Value != 2 || fork.SameContent != (c.difference == 0) {
				t.Fatalf("%s: call %d replaced call %d: %+v", name, fork.Save.Seq, fork.Other.Seq, fork)
			}
		}
	}
}
