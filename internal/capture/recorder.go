// Package capture collects the store calls of each request while a server runs.
package capture

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
)

// The calls that a client may see and the others are bounded apart, so that the
// number of the others cannot show in a client's header.
const (
	// maxEntries bounds each of the two. Past it the oldest calls that are not
	// evidence make way, and only their number is kept.
	maxEntries = 128
	// maxPinned bounds the calls that each keeps as evidence.
	maxPinned = 64
	// maxCarried bounds the calls in the compact attribute.
	maxCarried = 64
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

// muted is the recorder of calls that leave no record.
var muted = new(Recorder)

// Mute returns a context for the calls that mcpdiag makes for itself. No
// wrapper or hook records them.
func Mute(ctx context.Context) context.Context { return NewContext(ctx, muted) }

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
		if elapsed := time.Since(r.start); elapsed < time.Second {
			return r.start.Add(elapsed)
		}
	}
	return time.Now()
}

// Untimed reports whether the recorder needs only the order of its calls. Their
// times are then counts of [Recorder.Calls], which are quicker to read than a clock.
func (r *Recorder) Untimed() bool { return r != nil && r.untimed }

type contextKey struct{}

// NewContext returns a context that carries r.
func NewContext(ctx context.Context, r *Recorder) context.Context {
	return &Context{ctx, r}
}

// Context carries a recorder. A handler that has one at hand needs no [NewContext].
type Context struct {
	context.Context
	Recorder *Recorder
}

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if _, ok := key.(contextKey); ok {
		return c.Recorder
	}
	return c.Context.Value(key)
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

// SetSession names the session id that the request carried.
func (r *Recorder) SetSession(id string) {
	standing := standingOf(id)
	if r.lock() {
		defer r.mu.Unlock()
		r.setSession(session{id: id, standing: standing, layouts: r.session.layouts})
	}
}

// IssueSession names the session id that the server issued in this request, on that path.
func (r *Recorder) IssueSession(id, path string) {
	knownIDs.Put(hashID(id), uint32(issued))
	if strongID(id) {
		realIDs.Put(hashID(id), 0)
		strays.teach(id)
	}
	if !r.lock() {
		return
	}
	defer r.mu.Unlock()
	layouts := r.session.layouts
	if layouts == nil {
		layouts = new(Layouts)
	}
	layouts.learnID(id, path)
	r.setSession(session{id: id, standing: issued, fresh: true, layouts: layouts})
}

func (r *Recorder) setSession(s session) {
	r.session = s
	for i := range r.line {
		r.session.learn(&r.line[i], &r.notes[i])
	}
	r.classifyAll()
}

// LeaveRoute says that the request is not known to be for the MCP endpoint. Its
// session id then makes no key its own.
func (r *Recorder) LeaveRoute() {
	if r.lock() {
		defer r.mu.Unlock()
		r.session.offRoute = true
		r.classifyAll()
	}
}

// Session returns the pseudonym of the session id, if it is known yet.
func (r *Recorder) Session() diag.ID {
	if !r.lock() {
		return 0
	}
	defer r.mu.Unlock()
	return r.session.ownPseudonym()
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

// Receipt says what became of a call given to [Recorder.Add].
type Receipt uint8

// The receipts.
const (
	Unrecorded Receipt = iota // there is no request, or it has ended
	Recorded                  // the call belongs to the request, and needs a span
	Carried                   // the request's span carries the call
	Muted                     // the call gets no span: it is mcpdiag's own, filtered, or outside the sample
)

// Add records a finished call on key. It fills in the key's ID, the store, the
// instance, the sequence number and the flags that follow from earlier calls.
// Session is the id of the key's session, or empty if the caller does not know it.
func (r *Recorder) Add(key *Key, session string, e *diag.Entry) Receipt {
	if r == muted || r.Filtered() && !e.Mutates() && e.TTL == 0 {
		return Muted
	}
	source, store := r.Source(), key.store
	e.Key, e.Store, e.Instance = key.ID, store.number, source.Instance()
	store.witness(e)
	n := note{key: key.Name, session: session, store: store, public: store.public != nil && store.public(key.Name)}
	sample := r.SampleFor(key)
	keep := sample == 0 || sample.Holds(key.Name)
	open := r.lock()
	if open {
		defer r.mu.Unlock()
	}
	switch inRequest := open && !r.sealed; {
	case !inRequest && !keep:
		return Muted
	case !inRequest:
		e.Seq = source.Next()
		return Unrecorded
	case !keep:
		r.kept.LeftOut++
		r.append(e, &n)
		return Muted
	case r.hasHandler:
		r.Number() // a request's number comes before those of its calls
	}
	r.kept.Calls++
	e.Seq = source.Next()
	r.append(e, &n)
	if !r.compact || len(r.carried) == maxCarried {
		return Recorded
	}
	if r.carried == nil {
		r.carried, r.carriedNotes = r.carriedRoom[:0], r.carriedNoteRoom[:0]
	}
	r.carried, r.carriedNotes = append(r.carried, *e), append(r.carriedNotes, n)
	return Carried
}

// append adds a call to the line, and gives it the flags that follow from earlier calls.
func (r *Recorder) append(e *diag.Entry, n *note) {
	store := e.Store
	if r.mixed || len(r.notes) > 0 && r.notes[0].store.identity != n.store.identity {
		r.mixed = true
		r.joinStores(e, n.store.identity)
	}
	e.Flags |= r.compare(e)
	if r.session.learn(e, n) {
		r.classifyAll()
	}
	if last := len(r.notes) - 1; last >= 0 && r.notes[last].owned && r.notes[last].sameKey(n) {
		n.owned, n.shown = true, true
	} else {
		r.classify(n)
	}
	r.line, r.notes = append(r.line, *e), append(r.notes, *n)
	r.calls.Add(1)
	e.Store = store // only the line joins stores
	if e.Suspicious() {
		r.suspicious.Store(true)
		r.line.Evidence(len(r.line)-1, r.pin)
	}
	if len(r.line) > maxEntries {
		r.evict(n.shown)
	}
}

func (r *Recorder) classify(n *note) {
	n.owned = r.session.owns(n)
	n.shown = n.owned || n.public
}

// classifyAll follows a change in what is known of the session.
func (r *Recorder) classifyAll() {
	for i := range r.notes {
		n := &r.notes[i]
		was := n.shown
		r.classify(n)
		if n.shown != was {
			r.passOn(i, was, 0)
		}
	}
}

// passOn moves the count of the calls left out before entry i, and more, to the
// next entry that is shown or hidden as they were.
func (r *Recorder) passOn(i int, shown bool, more int) {
	next := slices.IndexFunc(r.notes[i+1:], func(n note) bool { return n.shown == shown })
	if next >= 0 {
		r.line[i+1+next].Omitted += r.line[i].Omitted + more
	}
	r.line[i].Omitted = 0
}

func (r *Recorder) count(shown bool) (entries, pinned int) {
	for i := range r.notes {
		if r.notes[i].shown != shown {
			continue
		}
		entries++
		if r.notes[i].pinned {
			pinned++
		}
	}
	return entries, pinned
}

func (r *Recorder) pin(i int) {
	if _, pinned := r.count(r.notes[i].shown); pinned < maxPinned {
		r.notes[i].pinned = true
	}
}

// evict forgets the oldest of the shown calls, or of the hidden ones, if there are too many.
func (r *Recorder) evict(shown bool) {
	if entries, _ := r.count(shown); entries <= maxEntries {
		return
	}
	i := slices.IndexFunc(r.notes, func(n note) bool { return n.shown == shown && !n.pinned })
	if i < 0 {
		return // pinned calls have changed sides, and are bounded themselves
	}
	r.passOn(i, shown, 1)
	if gone := &r.line[i]; gone.Mutates() {
		for j := range i {
			r.notes[j].outdated = r.notes[j].outdated || r.line[j].SameKey(gone)
		}
	}
	r.line, r.notes = slices.Delete(r.line, i, i+1), slices.Delete(r.notes, i, i+1)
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
