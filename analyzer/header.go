package analyzer

import "github.com/mcpdiag/mcpdiag/diag"

// sign is what one header shows by itself: a write, and the call that contradicts it.
type sign struct {
	kind                  Kind // the likeliest cause
	loaded, write, reload *diag.Op
}

// headerSize is a call's size, with zero for an absent key, as hand-written
// decorators have it.
func headerSize(op *diag.Op) diag.Size {
	if op.Absent() {
		return 0
	}
	return op.Size
}

// readHeader returns the gravest sign in a request's untimed calls. Flags are
// taken at their word; without them, sizes are compared.
func readHeader(line []*diag.Op) sign {
	type state struct {
		loaded, write *diag.Op
		sizes         map[diag.Size]bool
	}
	var best sign
	gravity := map[Kind]int{FailedRead: 1, ConcurrentOverwrite: 2, StaleRead: 3, FailedWrite: 4}
	offer := func(s sign) {
		if gravity[s.kind] > gravity[best.kind] || s.write != nil && s.write == best.write && best.reload == nil {
			best = s
		}
	}
	keys := map[diag.ID]*state{}
	for _, op := range line {
		if op.Is(diag.AfterGap) && !op.Is(diag.Stale|diag.Changed) {
			for _, k := range keys {
				k.write = nil
			}
		}
		k := keys[op.Key]
		if k == nil {
			k = &state{sizes: map[diag.Size]bool{}}
			keys[op.Key] = k
		}
		switch {
		case op.Is(diag.Canceled):
			k.write = nil
		case op.Is(diag.Failed) && !op.Mutates():
			offer(sign{kind: FailedRead, reload: op})
		case op.Mutates():
			if k.write != nil {
				k.sizes[headerSize(k.write)] = true
			}
			if k.write = op; op.Is(diag.Failed) {
				offer(sign{kind: FailedWrite, write: op})
			}
		case op.Kind != diag.Read || op.Is(diag.Buffered|diag.Append|diag.Opaque|diag.Overlap):
		case k.write == nil:
			k.loaded, k.sizes[headerSize(op)] = op, true
		default:
			if kind := contradiction(k.write, op, k.sizes); kind != "" {
				offer(sign{kind, k.loaded, k.write, op})
			}
		}
	}
	return best
}

// contradiction judges a read that follows a write, given the sizes seen before that write.
func contradiction(write, read *diag.Op, earlier map[diag.Size]bool) Kind {
	wrote, got := headerSize(write), headerSize(read)
	switch {
	case write.Is(diag.Failed):
		return FailedWrite
	case read.Is(diag.Stale):
		return StaleRead
	case read.Is(diag.Changed):
		return ConcurrentOverwrite
	case wrote == got || wrote < 0 || got < 0 || write.Is(diag.Append|diag.Opaque):
		return ""
	case got == 0 || earlier[got] || len(earlier) == 0:
		return StaleRead
	}
	return ConcurrentOverwrite
}

func (s sign) story(actor int32, proof string) story {
	write, reload := call{s.write, actor}, call{s.reload, actor}
	if s.kind == FailedWrite {
		return tellFailedWrite(write, reload)
	}
	told := story{message: sequence(s.write, s.reload), proof: proof}
	if s.loaded != nil {
		told.exhibits = []exhibit{show(call{s.loaded, actor}, "", "loaded")}
	}
	told.exhibits = append(told.exhibits, show(write, Missed, "saved"), show(reload, Guilty, "reloaded something else"))
	return told
}
