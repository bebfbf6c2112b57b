package facts

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Sign is what one header shows by itself.
type Sign struct {
	Request int32
	Shows   Shown
	// Loaded is the read before Write, and Reload the read that contradicts it. Any may be nil.
	Loaded, Write, Reload *diag.Op
}

// Shown is the anomaly in a header. A later one says more about the cause.
type Shown uint8

// The anomalies.
const (
	ReadError  Shown = iota + 1 // a read failed
	OtherValue                  // a reload returned a value that is new to the request
	OlderValue                  // a reload returned a value that the request had replaced
	WriteError                  // a write failed
)

func (f *Facts) readHeaders() {
	for i := range f.Notable() {
		if f.HasCalls(i) || f.excuses[i] != 0 {
			continue
		}
		sign := readHeader(f.Header(i))
		if sign.Shows != 0 && !index.Has(f.Request(i), index.Control) {
			sign.Request = i
			f.Signs, f.troubled[i] = append(f.Signs, sign), true
		}
	}
}

// keyField names a key, or one field of it.
type keyField struct{ key, field diag.ID }

func keyFieldOf(op *diag.Op) keyField { return keyField{op.Key, op.Field} }

// headerSize is a call's size, with zero for an absent key, as hand-written decorators have it.
func headerSize(op *diag.Op) diag.Size {
	if op.Absent() {
		return 0
	}
	return op.Size
}

// readHeader returns the most telling sign in a request's untimed calls. Flags
// are taken at their word. Without them, sizes are compared.
func readHeader(line []*diag.Op) Sign {
	type state struct {
		loaded, write *diag.Op
		filled        *diag.Op    // of a whole key: the write of a field that came last
		sizes         []diag.Size // that the key had before write
	}
	var best Sign
	offer := func(s Sign) {
		if s.Shows > best.Shows || s.Write != nil && s.Write == best.Write && best.Reload == nil {
			best = s
		}
	}
	keys := map[keyField]*state{}
	for _, op := range line {
		if op.Is(diag.AfterGap) && !op.Is(diag.Stale|diag.Changed) {
			for _, k := range keys {
				k.write, k.filled = nil, nil
			}
		}
		if op.Mutates() {
			for other, k := range keys {
				if other.key == op.Key && (other.field == 0) != (op.Field == 0) {
					*k = state{} // a field and its whole key change each other
				}
			}
		}
		if op.Kind == diag.Write && op.Field != 0 && !op.Is(diag.Failed|diag.Opaque) {
			entry(keys, keyField{key: op.Key}).filled = op
		}
		switch k := entry(keys, keyFieldOf(op)); {
		case op.Is(diag.Canceled):
			k.write = nil
		case op.Is(diag.Failed) && !op.Mutates():
			offer(Sign{Shows: ReadError, Reload: op})
		case op.Mutates():
			if k.write != nil {
				k.sizes = append(k.sizes, headerSize(k.write))
			}
			k.write = op
			if op.Is(diag.Failed) {
				offer(Sign{Shows: WriteError, Write: op})
			}
		case op.Kind != diag.Read || op.Is(diag.Buffered|diag.Append|diag.Opaque|diag.Overlap):
		case k.filled != nil && op.Is(diag.Miss):
			offer(Sign{Shows: OlderValue, Write: k.filled, Reload: op})
		case k.write == nil:
			k.loaded, k.sizes = op, append(k.sizes, headerSize(op))
		default:
			offer(Sign{Shows: contradiction(k.write, op, k.sizes), Loaded: k.loaded, Write: k.write, Reload: op})
		}
	}
	return best
}

// contradiction judges a read that follows a write, given the sizes seen before that write.
func contradiction(write, read *diag.Op, earlier []diag.Size) Shown {
	wrote, got := headerSize(write), headerSize(read)
	switch {
	case write.Is(diag.Failed):
		return WriteError
	case read.Is(diag.Stale):
		return OlderValue
	case read.Is(diag.Changed):
		return OtherValue
	case wrote == got || wrote < 0 || got < 0 || write.Is(diag.Append|diag.Opaque):
		return 0
	case got == 0 || len(earlier) == 0 || slices.Contains(earlier[max(0, len(earlier)-policy.InFlight):], got):
		return OlderValue
	}
	return OtherValue
}
