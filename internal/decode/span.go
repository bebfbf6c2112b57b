package decode

import (
	"encoding/binary"
	"net/http"
	"slices"

	"github.com/go-faster/jx"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// format is a kind of input.
type format struct {
	name   string
	strict bool   // its files hold nothing else
	notice string // what a reader of the report should know about it
}

// decoder is one goroutine's means of turning spans of any format into the model.
type decoder struct {
	in      *input
	history diag.History
	formats []*format
	strays  []problem
	names   map[string]string // interned methods and ids
	span    span
	line    int      // of the record in hand
	hurt    bool     // the block in hand has damage
	holding bool     // a whole JSON value is being kept in memory
	content struct { // the last content type, which the next mostly repeats
		text  string
		class diag.Content
	}
	scratch []byte
	plain   []byte     // a decompressed record
	early   []byte     // a JSON value that came before its key
	replay  jx.Decoder // of early
	pending int        // items set aside since the last keep, such as MONITOR commands
}

func (in *input) newDecoder() *decoder { return &decoder{in: in, names: map[string]string{}} }

func (d *decoder) saw(f *format) {
	if !slices.Contains(d.formats, f) {
		d.formats = append(d.formats, f)
	}
}

// span is the span in hand. The fields that both kinds share are kept in op.
type span struct {
	op        diag.Op
	request   diag.Request
	session   []byte
	calls     diag.Line
	compact   diag.Line
	seen      uint32 // a bit per field
	errorCode int64
	duration  diag.Time // for formats that give no end
	// oldTransport marks HTTP+SSE, which answers every call with 202.
	oldTransport bool
}

func (s *span) has(f field) bool { return s.seen&(1<<f) != 0 }

// ours reports whether the span has an attribute of mcpdiag's own.
func (s *span) ours() bool { return s.seen&(1<<fSession-1) != 0 }

func (d *decoder) begin() *span {
	d.span = span{session: d.span.session[:0]}
	d.span.op.Size, d.span.request.BodySize = diag.NoSize, diag.NoSize
	return &d.span
}

// end files the span in hand.
func (d *decoder) end() {
	s := &d.span
	d.history.Spans++
	if s.op.End == 0 {
		s.op.End = s.op.Start + s.duration
	}
	s.op.End = max(s.op.End, s.op.Start)
	switch {
	case s.op.Kind != 0:
		d.addOp()
	case s.has(fMethod) || s.has(fOutcome) || s.has(fSession) || s.has(fView) || len(s.calls) > 0 || s.has(fSeq) && !s.has(fOp):
		d.addRequest()
	case s.op.Parent.IsValid():
		d.history.Links.Append(diag.Link{Span: s.op.Span, Parent: s.op.Parent})
	}
}

func (d *decoder) addOp() {
	op := &d.span.op
	switch {
	case op.Start == 0:
		op.Flags |= diag.Opaque // without a time it has no place in the key's history
	case op.Absent() || op.Kind == diag.Exists:
		op.Value, op.Size = 0, diag.NoSize
	case op.Value == 0 && op.Size >= 0:
		op.Value, op.Flags = diag.ID(op.Size)+1, op.Flags|diag.SizeOnly
	}
	d.history.Ops.Append(*op)
}

func (d *decoder) addRequest() {
	s := &d.span
	op, r := &s.op, s.request
	r.Start, r.End, r.Trace, r.Span, r.Parent, r.Seq = op.Start, op.End, op.Trace, op.Span, op.Parent, op.Seq
	if op.Instance != 0 {
		r.Instance = op.Instance
	}
	if s.ours() {
		r.Session = pseudonym(s.session)
	} else { // other instrumentation records the raw id
		r.Session = diag.Pseudonym(string(s.session))
		r.Flags |= diag.Foreign
	}
	if verb := diag.ParseVerb(r.Method); verb == diag.GET || verb == diag.DELETE {
		r.Method, r.Verb = "", verb
	}
	if r.Verb == 0 && r.Method == "" && r.ID == "" && s.ours() && len(s.calls) == 0 {
		r.Verb = guessVerb(&r)
	}
	if !s.has(fOutcome) && !s.has(fReason) {
		r.Outcome = s.inferOutcome(&r)
	}
	calls := s.calls
	if len(s.compact) > 0 {
		calls = s.compact
	}
	if r.Method == "" && r.Session == 0 && r.Verb != 0 && r.Step == 0 && len(s.calls) == 0 && !r.Lost() {
		r.Flags |= diag.NotMCP
	}
	d.addExchange(r, calls)
}

// guessVerb tells what a request with no JSON-RPC message was, where its span does not say.
func guessVerb(r *diag.Request) diag.Verb {
	switch {
	case r.Session == 0 || r.Lost():
	case r.Status == http.StatusMethodNotAllowed:
		return diag.OtherVerb
	case r.Status == http.StatusOK && r.Content == diag.EventStream:
		return diag.GET
	case r.Status == http.StatusOK || r.Status == http.StatusNoContent:
		return diag.DELETE
	}
	return 0
}

// inferOutcome gives what the OpenTelemetry conventions alone can support.
func (s *span) inferOutcome(r *diag.Request) diag.Outcome {
	switch {
	case r.Status == http.StatusAccepted && r.Method != "" && r.ID != "" && !s.oldTransport:
		return diag.Dropped
	case r.Status == http.StatusNotFound && r.Session != 0 && r.Verb <= diag.POST && s.errorCode != wire.CodeMethodNotFound:
		return diag.SessionNotFound
	case r.Status >= http.StatusBadRequest || s.has(fErrorType) || s.has(fErrorCode) && s.errorCode != 0:
		return diag.Error
	case r.Method == "" || len(s.calls) > 0:
		return 0
	}
	return diag.OK
}

// addExchange adds a request, and makes up the span id that ties its calls to it if it has none.
func (d *decoder) addExchange(r diag.Request, calls diag.Line) {
	if !r.Span.IsValid() {
		r.Span = d.in.reader.newSpanID()
	}
	d.history.AddRequest(r, calls)
}

func (r *Reader) newSpanID() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], r.spanIDs.Add(1)|0x6d63<<48)
	return id
}
