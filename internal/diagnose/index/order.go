package index

import (
	"cmp"
	"math"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

const (
	// cachedCalls is about how many calls the processor's cache holds.
	cachedCalls = 1 << 14
	// stride is how many calls are worth bringing into the cache at once.
	stride = 1 << 10
)

// orderCalls lists a key's calls by their start.
func (w *walk) orderCalls(key keyCalls) []Ranked {
	fetch := key.count <= cachedCalls && !w.readAhead(key)
	// The calls lie apart, so this loop is kept short enough for its cache misses to overlap.
	ops, order := &w.History.Ops, Resize(w.order, int(key.count))
	for n, i := len(order)-1, key.last; n >= 0; n, i = n-1, w.previous[i] {
		op := ops.At(int(i))
		order[n], w.touched = Ranked{int64(op.Start), i}, op.Seq
		if fetch {
			w.load(i)
		}
	}
	if w.view.Ahead != nil {
		for n, call := range order {
			order[n].Rank -= int64(w.view.Ahead[ops.At(int(call.At)).Instance])
		}
	}
	w.sorter.Sort(order, func(i, j int32) int {
		a, b := ops.At(int(i)), ops.At(int(j))
		endsLater := cmp.Compare(a.End-a.Start, b.End-b.Start)
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), endsLater, slices.Compare(a.Span[:], b.Span[:]))
	})
	w.order = order
	return order
}

// readAhead brings the history into the processor's cache, up to a key's last call, if that is near.
// Most sessions are short beside a recording, so the keys that follow need the calls
// in between. Memory gives them several times faster in order than key by key.
func (w *walk) readAhead(key keyCalls) (done bool) {
	if key.last < w.loaded || key.last > w.passed+cachedCalls {
		return key.last < w.loaded
	}
	from, to := max(w.loaded, key.last-cachedCalls), min(key.last+stride, int32(len(w.previous)))
	for i := from; i < to; i++ {
		w.load(i)
	}
	w.loaded = to
	return true
}

// load brings a call into the processor's cache.
func (w *walk) load(i int32) {
	op := w.History.Ops.At(int(i))
	w.touched = uint64(op.Start) + op.Seq + uint64(w.previous[i])
	actor := w.actorOf[i]
	if actor != None {
		w.touched += uint64(w.brief(actor).class + w.latest[actor])
	}
}

// loadAll brings some calls of a large register into the cache, with the slots of their values.
func (w *walk) loadAll(calls []Ranked) {
	first, last := calls[0].At, calls[0].At
	for _, call := range calls {
		first, last = min(first, call.At), max(last, call.At)
	}
	if int(last-first) < 4*len(calls) { // they lie so close that it pays to read all that is in between
		for i := first; i <= last; i++ {
			w.load(i)
		}
	}
	for _, call := range calls {
		w.touched = uint64(w.values.slots[w.values.home(uint64(w.History.Ops.At(int(call.At)).Value))])
	}
}

// Step is a stretch of an instance's clock that it may have gone through twice.
type Step struct {
	Instance diag.Instance
	From, To diag.Time
}

// widenSteps makes calls overlap where their sequence numbers refute their
// clock. Overlap claims no order, so this can never invent an anomaly.
//
//	#14 read  v1  at 1509 ms
//	              the clock is set back 500 ms
//	#17 write v2  at 1311 ms, which now lasts until 1509 ms
//
// BySeq ranks each call by its number. It comes in the order of the calls.
func (w *walk) widenSteps(calls []Access, bySeq []Ranked) (steps []Step) {
	if w.numberedInOrder(calls, bySeq) {
		return nil
	}
	w.sorter.Sort(bySeq, cmp.Compare[int32])
	w.instances.reset()
	for n, call := range bySeq {
		if n%stride == 0 && len(calls) > cachedCalls {
			for _, coming := range bySeq[n:min(n+stride, len(bySeq))] {
				w.touched = uint64(calls[coming.At].End)
			}
		}
		a := &calls[call.At]
		if call.Rank == 0 {
			continue
		}
		clock := w.instances.of(a.Instance)
		clock.reached = max(clock.reached, a.Start)
		if a.End < clock.reached {
			steps = append(steps, Step{a.Instance, a.Op.Start, a.Op.End + clock.reached - a.End})
			a.End = clock.reached
		}
	}
	return steps
}

// numberedInOrder reports whether each instance numbered its calls in the order in which they began.
func (w *walk) numberedInOrder(calls []Access, bySeq []Ranked) bool {
	w.instances.reset()
	clock := w.instances.of(calls[0].Instance)
	for i := range calls {
		a := &calls[i]
		if i > 0 && a.Instance != calls[i-1].Instance {
			clock = w.instances.of(a.Instance)
		}
		if bySeq[i].Rank < clock.seq {
			return false
		}
		clock.seq = bySeq[i].Rank
	}
	return true
}

// progress is how far an instance has come in a walk over a key's calls.
type progress struct {
	seq     int64
	reached diag.Time
}

// instanceProgress holds the progress of each instance.
type instanceProgress struct {
	numbers table
	list    []progress
}

func (p *instanceProgress) reset() {
	const few = 8
	p.numbers.reset(few)
	p.list = p.list[:0]
}

func (p *instanceProgress) of(instance diag.Instance) *progress {
	n := p.numbers.add(uint64(instance))
	if int(n) == len(p.list) {
		p.list = append(p.list, progress{reached: math.MinInt64})
	}
	return &p.list[n]
}
