// Package capture collects the store calls of each request while a server runs.
package capture

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
)

const (
	// maxEntries bounds a recorder. Past it the oldest calls that are not
	// evidence make way, and only their number is kept.
	maxEntries = 128
	// maxPinned bounds the calls kept as evidence or for the compact attribute.
	maxPinned = 64
	// minSecret is the shortest session id that is looked for inside a key. A
	// client could choose a shorter one so that it matches other people's keys.
	minSecret = 12
)

// Recorder collects the store calls of one request. It is safe for concurrent
// use and bounded in memory. A nil or closed recorder records nothing, so a
// context that outlives its request does no harm.
type Recorder struct {
	source  *Source
	compact bool
	start   time.Time

	mu        sync.Mutex
	closed    bool
	session   string
	pseudonym diag.ID // of session, once asked for
	line      diag.Line
	notes     []note // one per entry of line
	pinned    int
	attached  any
	span      trace.Span
}

// note is what the recorder knows about a call and never shows.
type note struct {
	key     string
	private bool
	pinned  bool
	carried bool
}

// NewRecorder returns a recorder whose request is numbered by source. With
// compact set, it carries calls for [diag.Line.Compact] in place of a span each.
func NewRecorder(source *Source, compact bool) *Recorder {
	return &Recorder{source: source, compact: compact, start: time.Now()}
}

// Start returns the time at which the recorder was made.
func (r *Recorder) Start() time.Time { return r.start }

// Now returns the time on the request's clock. For its first second that runs
// on from Start, so that calls in sequence never seem to overlap where the
// wall clock is coarse.
func (r *Recorder) Now() time.Time {
	if r != nil {
		if elapsed := time.Since(r.start); elapsed < time.Second {
			return r.start.Add(elapsed)
		}
	}
	return time.Now()
}

type contextKey struct{}

// NewContext returns a context that carries r.
func NewContext(ctx context.Context, r *Recorder) context.Context {
	return context.WithValue(ctx, contextKey{}, r)
}

// FromContext returns the context's recorder, or nil.
func FromContext(ctx context.Context) *Recorder {
	r, _ := ctx.Value(contextKey{}).(*Recorder)
	return r
}

// Source returns the source that numbers the request's calls.
func (r *Recorder) Source() *Source {
	if r == nil || r.source == nil {
		return process
	}
	return r.source
}

// SetSession names the request's raw session id, whose key appears as "id".
func (r *Recorder) SetSession(id string) {
	if r.lock() {
		r.session, r.pseudonym = id, 0
		r.mu.Unlock()
	}
}

// Session returns the pseudonym of the session id, if it is known yet.
func (r *Recorder) Session() diag.ID {
	if !r.lock() {
		return 0
	}
	defer r.mu.Unlock()
	return r.sessionPseudonym()
}

func (r *Recorder) sessionPseudonym() diag.ID {
	if r.pseudonym == 0 {
		r.pseudonym = diag.Pseudonym(r.session)
	}
	return r.pseudonym
}

// SetSpan names the request's span, which becomes the parent of its calls'.
func (r *Recorder) SetSpan(span trace.Span) {
	if r.lock() {
		r.span = span
		r.mu.Unlock()
	}
}

// Span returns the request's span, or nil.
func (r *Recorder) Span() trace.Span {
	if !r.lock() {
		return nil
	}
	defer r.mu.Unlock()
	return r.span
}

// lock takes the mutex of an open recorder.
func (r *Recorder) lock() bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		return false
	}
	return true
}

// Receipt says what became of a call given to [Recorder.Add].
type Receipt uint8

// The receipts.
const (
	Unrecorded Receipt = iota // there is no request, or it has ended
	Recorded                  // the call belongs to the request, and needs a span
	Carried                   // the request's span carries the call
)

// Add records a finished call on the raw key, and fills in its pseudonym,
// instance, sequence number and the flags that follow from earlier calls. A
// private call reaches the header only if its key holds the session id.
func (r *Recorder) Add(key string, private bool, e *diag.Entry) Receipt {
	source := r.Source()
	e.Instance = source.Instance()
	if !r.lock() {
		e.Key, e.Seq = diag.Pseudonym(key), source.Next()
		return Unrecorded
	}
	defer r.mu.Unlock()
	e.Seq = source.Next()
	switch last := len(r.line) - 1; {
	case last >= 0 && r.notes[last].key == key:
		e.Key = r.line[last].Key
	case key == r.session:
		e.Key = r.sessionPseudonym()
	default:
		e.Key = diag.Pseudonym(key)
	}
	e.Flags |= compare(r.line, e)

	switch len(r.line) {
	case 0:
		room := new(struct {
			line  [3]diag.Entry
			notes [3]note
		})
		r.line, r.notes = room.line[:0], room.notes[:0]
	case maxEntries:
		r.evict()
	}
	last := len(r.line)
	r.line, r.notes = append(r.line, *e), append(r.notes, note{key: key, private: private})
	if r.compact && r.pinned < maxPinned {
		r.pin(last)
		r.notes[last].carried = true
		return Carried
	}
	if e.Suspicious() {
		r.line.Evidence(last, r.pin)
	}
	return Recorded
}

func (r *Recorder) pin(i int) {
	limit := maxPinned
	if r.compact {
		limit += maxPinned / 2
	}
	if r.pinned < limit && !r.notes[i].pinned {
		r.notes[i].pinned = true
		r.pinned++
	}
}

func (r *Recorder) evict() {
	i := slices.IndexFunc(r.notes, func(n note) bool { return !n.pinned })
	r.line[i+1].Omitted += r.line[i].Omitted
	if !r.notes[i].private || r.holdsSession(r.notes[i].key) {
		r.line[i+1].Omitted++
	}
	r.line, r.notes = slices.Delete(r.line, i, i+1), slices.Delete(r.notes, i, i+1)
}

func (r *Recorder) holdsSession(key string) bool {
	if len(r.session) < minSecret {
		return false
	}
	return strings.Contains(key, r.session)
}

// ownKey returns the pseudonym of the key that the header calls "id".
func (r *Recorder) ownKey() (own diag.ID) {
	for i, n := range r.notes {
		if r.line[i].Is(diag.Append) || r.session == "" {
			continue
		}
		// A short id still names the key that it ends, after a separator.
		prefix, ends := strings.CutSuffix(n.key, r.session)
		if r.holdsSession(n.key) || ends && !n.private && (prefix == "" || strings.ContainsAny(prefix[len(prefix)-1:], ":/-|# ")) {
			// A key whose values can be compared goes before an SDK's own bookkeeping.
			if !r.line[i].Is(diag.Opaque) {
				return r.line[i].Key
			}
			own = cmp.Or(own, r.line[i].Key)
		}
	}
	return own
}

// Line appends the calls that a header may show to dst.
func (r *Recorder) Line(dst diag.Line) diag.Line {
	return r.selection(dst, func(n note) bool { return !n.private || r.holdsSession(n.key) })
}

// LastSeq returns the sequence number of the latest call, or zero.
func (r *Recorder) LastSeq() uint64 {
	if !r.lock() {
		return 0
	}
	defer r.mu.Unlock()
	if len(r.line) == 0 {
		return 0
	}
	return r.line[len(r.line)-1].Seq
}

// Carried appends the calls that the request's span carries to dst.
func (r *Recorder) Carried(dst diag.Line) diag.Line {
	return r.selection(dst, func(n note) bool { return n.carried })
}

func (r *Recorder) selection(dst diag.Line, wanted func(note) bool) diag.Line {
	if !r.lock() {
		return dst
	}
	defer r.mu.Unlock()
	own, omitted := r.ownKey(), 0
	for i := range r.line {
		if omitted += r.line[i].Omitted; !wanted(r.notes[i]) {
			continue
		}
		dst = append(dst, r.line[i])
		e := &dst[len(dst)-1]
		if e.Omitted, omitted = omitted, 0; own != 0 && e.Key == own {
			e.Flags |= diag.Own
		}
	}
	return dst
}

// Attachment returns the one value that lives as long as the request, made by
// create unless that is nil. It returns nil once the recorder is closed.
// Package storewrap keeps its buffer here.
func (r *Recorder) Attachment(create func() any) any {
	if !r.lock() {
		return nil
	}
	defer r.mu.Unlock()
	if r.attached == nil && create != nil {
		r.attached = create()
	}
	return r.attached
}

// Close ends the request and releases all that the recorder holds.
func (r *Recorder) Close() {
	if r.lock() {
		r.closed, r.session, r.line, r.notes, r.attached, r.span = true, "", nil, nil, nil, nil
		r.mu.Unlock()
	}
}
