// Package capture collects the store calls of each request while a server runs.
package capture

import (
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Recorder collects the store calls of one request. It is safe for concurrent
// use and bounded in memory. A nil or closed recorder records nothing, so a
// context that outlives its request does no harm.
type Recorder struct {
	source *Source
	start  time.Time
	sample Sample
	// hasHandler says that sample is a handler's choice, even if it is zero.
	hasHandler bool
	compact    bool
	untimed    bool
	filtered   bool // the handler's filter rejected the request

	calls      atomic.Uint32
	suspicious atomic.Bool

	mu       sync.Mutex
	*records // nil once the recorder is closed
}

// records is the state of an open recorder. A context may outlive its request, so
// a Recorder cannot be used again. Its records can, which spares most of its memory.
type records struct {
	requestState
	lineRoom, carriedRoom     [usualCalls]diag.Entry
	noteRoom, carriedNoteRoom [usualCalls]note
}

// usualCalls is a load, a save and a reload, and one more.
const usualCalls = 4

var spareRecords = sync.Pool{New: func() any { return new(records) }}

type requestState struct {
	sealed       bool // the request's span is final
	mixed        bool // the calls went to more than one store
	kept         Kept
	session      session
	line         diag.Line // where Store is the same for stores that hold the same data
	notes        []note    // one per entry of line
	carried      diag.Line
	carriedNotes []note // one per entry of carried
	published    published
	issuer       Issuer // nil once the session is settled
	deferred     []func()
	attached     any
	span         RequestSpan
}

// note is what the recorder knows about a call and never shows.
type note struct {
	key      string
	session  string // the id of the key's session, if the caller knows it
	store    *Store
	public   bool // an option admits the key to every header
	owned    bool // the key is the session's
	shown    bool // either of the two
	pinned   bool
	outdated bool // a later change of the key has made way
}

func (n *note) sameKey(other *note) bool {
	return n.store == other.store && n.key == other.key && n.session == other.session
}

// NewRecorder returns a recorder whose request is numbered by source. With
// compact set, it carries calls for [diag.Line.Compact] in place of a span each.
func NewRecorder(source *Source, compact bool) *Recorder {
	r := new(Recorder)
	r.open(source, compact)
	return r
}

func (r *Recorder) open(source *Source, compact bool) {
	r.source, r.compact, r.start, r.records = source, compact, time.Now(), spareRecords.Get().(*records)
	r.line, r.notes = r.lineRoom[:0], r.noteRoom[:0]
}

// NewFiltered returns the recorder of the requests that a handler does not trace.
// It drops their reads. A change to a key must still leave a span, or the reads
// of other requests could not be explained.
func NewFiltered(source *Source, sample Sample) *Recorder {
	return &Recorder{source: source, hasHandler: true, sample: sample, filtered: true}
}

// Filtered reports whether the recorder is from [NewFiltered].
func (r *Recorder) Filtered() bool { return r != nil && r.filtered }

// Start returns the time at which the recorder was made.
func (r *Recorder) Start() time.Time { return r.start }

// Now returns the time on the request's clock. For its first second that runs
// on from Start, so that calls in sequence never seem to overlap where the
// wall clock is coarse.
func (r *Recorder) Now() time.Time {
	if r != nil {
		elapsed := time.Since(r.start)
		if elapsed < time.Second {
			return r.start.Add(elapsed)
		}
	}
	return time.Now()
}

// Untimed reports whether the recorder needs only the order of its calls. Their
// times are then counts of [Recorder.Calls], which are quicker to read than a clock.
func (r *Recorder) Untimed() bool { return r != nil && r.untimed }

// Source returns the source that numbers the request's calls.
func (r *Recorder) Source() *Source {
	if r == nil || r.source == nil {
		return process
	}
	return r.source
}

// Request is what a handler tells the recorder of one of its requests.
type Request struct {
	Source  *Source
	Compact bool
	Sample  Sample
	// Untimed says that nothing will show when the request's calls were made.
	Untimed bool
	// Layouts is what the handler knows of its sessions' keys.
	Layouts *Layouts
	// Issuer lets spans wait for [Recorder.Settle].
	Issuer Issuer
	// Session is the id that the request carried.
	Session string
	// Span becomes the parent of the calls' spans. It may be nil.
	Span RequestSpan
}

// Open is [NewRecorder] for a handler, which has a zero Recorder at hand.
func (r *Recorder) Open(request *Request) {
	r.open(request.Source, request.Compact)
	r.sample, r.hasHandler, r.issuer, r.span = request.Sample, true, request.Issuer, request.Span
	r.untimed = request.Untimed
	r.session.id, r.session.standing, r.session.layouts = request.Session, standingOf(request.Session), request.Layouts
}

// Number gives the request its sequence number, and returns it. It comes before
// any store call. Without it, a sampled request is numbered once it is known to be kept.
func (r *Recorder) Number() uint64 {
	if r.kept.Seq == 0 {
		r.kept.Seq = r.Source().Next()
	}
	return r.kept.Seq
}

// Kept is how much of a request is exported.
type Kept struct {
	// Seq is the request's number, or zero if the request is not exported.
	Seq uint64
	// Calls counts the calls on keys in the sample, and LeftOut the others.
	Calls, LeftOut int
}

// Seal settles what is exported of the request: later calls belong to no request.
// The request is kept if keep is set, or if any of its calls is.
func (r *Recorder) Seal(keep bool) Kept {
	r.mu.Lock()
	defer r.mu.Unlock()
	if keep {
		r.Number()
	}
	r.sealed = true
	return r.kept
}

// RequestSpan is the span that a request's handler finds in its context.
type RequestSpan interface {
	trace.Span
	// KeptSpan returns the parent of the calls that a [Sample] keeps.
	KeptSpan() trace.Span
}

// Span returns the request's span, or nil.
func (r *Recorder) Span() RequestSpan {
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
	if r.records == nil {
		r.mu.Unlock()
		return false
	}
	return true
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
	if !r.lock() {
		return
	}
	spare := r.records
	r.records = nil
	r.mu.Unlock()
	clear(spare.noteRoom[:min(len(spare.notes), usualCalls)])
	clear(spare.carriedNoteRoom[:min(len(spare.carriedNotes), usualCalls)])
	spare.requestState = requestState{}
	spareRecords.Put(spare)
}
