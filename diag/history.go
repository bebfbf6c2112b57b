package diag

import (
	"encoding/binary"
	"iter"

	"go.opentelemetry.io/otel/trace"
)

// History is the evidence that an analysis reads, in any order and with any
// duplicates. The zero value is empty. It is not safe for concurrent use.
type History struct {
	Requests List[Request]
	Ops      List[Op]
	// Links are the other spans, which may stand between an operation and its request.
	Links List[Link]
	// Owners tie keys to sessions where a call has no request to do so.
	Owners List[Owner]
	// WatchedKeys tie the keys of Watched calls to their sessions. They are apart
	// from Owners, because such a call that has no request must be given none.
	WatchedKeys List[Owner]
	// Readings are what the nodes of a watched store said about themselves.
	Readings List[Reading]
	// Spans counts the spans that were read, MCP or not, and those that Census stands in for.
	Spans int
	// Census stands in for the spans that the source left out.
	Census Census
}

// Link is an edge of a trace.
type Link struct{ Span, Parent trace.SpanID }

// Owner says that a key's name holds a session's id. A source that cannot tell
// where the id begins may list several candidates for one key.
type Owner struct{ Key, Session ID }

// AddRequest adds a request, which must have a span id, with the operations
// that its header or compact attribute lists.
func (h *History) AddRequest(r Request, line Line) {
	h.Requests.Append(r)
	for i, e := range line {
		op := e.Op
		op.Trace, op.Parent, op.Instance = r.Trace, r.Span, r.Instance
		binary.BigEndian.PutUint64(op.Span[:], binary.BigEndian.Uint64(r.Span[:])+uint64(i+1)*0x9e3779b97f4a7c15)
		if op.Is(Untimed) {
			op.Start, op.End, op.Seq = r.Start, r.Start, uint64(i+1)
		} else {
			op.Start, op.End, op.Seq = op.Start+r.Start, op.End+r.Start, op.Seq+r.Seq
			op.Flags |= Listed
		}
		if e.Omitted > 0 {
			op.Flags |= AfterGap
		}
		h.Ops.Append(op)
	}
}

// Take moves the content of other into h. Other keeps its memory for reuse.
func (h *History) Take(other *History) {
	h.Requests.take(&other.Requests)
	h.Ops.take(&other.Ops)
	h.Links.take(&other.Links)
	h.Owners.take(&other.Owners)
	h.WatchedKeys.take(&other.WatchedKeys)
	h.Readings.take(&other.Readings)
	h.Census.take(&other.Census)
	h.Spans += other.Spans
	other.Spans = 0
}

const pageSize = 1 << 10

// List is a sequence that grows in pages, so that millions of items never
// need room for a second copy. Pointers to items stay valid.
type List[T any] struct {
	pages []*[pageSize]T
	n     int
}

// Len returns the number of items.
func (l *List[T]) Len() int { return l.n }

// At returns item i, which must be below Len.
func (l *List[T]) At(i int) *T { return &l.pages[uint(i)/pageSize][uint(i)%pageSize] }

// Append adds an item.
func (l *List[T]) Append(item T) {
	l.makeRoom()
	*l.At(l.n) = item
	l.n++
}

func (l *List[T]) makeRoom() {
	if l.n == len(l.pages)*pageSize {
		l.pages = append(l.pages, new([pageSize]T))
	}
}

// All iterates over the items in order.
func (l *List[T]) All() iter.Seq2[int, *T] {
	return func(yield func(int, *T) bool) {
		for i := range l.n {
			if !yield(i, l.At(i)) {
				return
			}
		}
	}
}

func (l *List[T]) take(other *List[T]) {
	for i := 0; i < other.n; {
		l.makeRoom()
		from := other.pages[i/pageSize][i%pageSize:]
		n := copy(l.pages[l.n/pageSize][l.n%pageSize:], from[:min(len(from), other.n-i)])
		i, l.n = i+n, l.n+n
	}
	other.n = 0
}
