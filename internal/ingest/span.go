package ingest

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/go-faster/jx"
	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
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
	line    int // of the record in hand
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

// field is an attribute that the model uses.
type field uint8

const (
	noField field = iota
	fOp
	fKey
	fSize
	fFingerprint
	fTTL
	fBuffered
	fMiss
	fShadow
	fAppend
	fOpaque
	fInstance
	fSeq
	fOutcome
	fReason
	fContentType
	fOps
	fView
	fStep
	fConcurrency
	// The rest also occur on the spans of other instrumentation.
	fSession
	fMethod
	fRequestID
	fVerb
	fStatus
	fBodySize
	fErrorType
	fErrorCode
	fHeader
	fInstanceHeader
	fForeignContentType
	fURL
)

func fieldOf(key []byte) field {
	switch string(key) {
	case attr.Op:
		return fOp
	case attr.Key:
		return fKey
	case attr.Size:
		return fSize
	case attr.Fingerprint:
		return fFingerprint
	case attr.TTL:
		return fTTL
	case attr.Buffered:
		return fBuffered
	case attr.Miss:
		return fMiss
	case attr.Shadow:
		return fShadow
	case attr.Append:
		return fAppend
	case attr.Opaque:
		return fOpaque
	case attr.Instance:
		return fInstance
	case attr.Seq:
		return fSeq
	case attr.Outcome:
		return fOutcome
	case attr.Reason:
		return fReason
	case attr.ContentType:
		return fContentType
	case attr.Ops:
		return fOps
	case attr.View:
		return fView
	case attr.Step:
		return fStep
	case attr.Concurrency:
		return fConcurrency
	case attr.Session, "http.request.header.mcp-session-id", "http.request.header.mcp_session_id":
		return fSession
	case attr.Method, "mcp.method":
		return fMethod
	case attr.RequestID, "rpc.jsonrpc.request_id", "mcp.request.id":
		return fRequestID
	case attr.Verb, "http.method":
		return fVerb
	case attr.Status, "http.status_code":
		return fStatus
	case attr.BodySize:
		return fBodySize
	case attr.ErrorType:
		return fErrorType
	case "rpc.response.status_code", "rpc.status_code":
		return fErrorCode
	case attr.Header, "http.response.header.x_mcp_diag", diag.HeaderName:
		return fHeader
	case attr.InstanceHeader, "http.response.header.x_mcp_diag_instance":
		return fInstanceHeader
	case "http.response.header.content-type", "http.response.header.content_type":
		return fForeignContentType
	case "url.query", "url.full", "http.url", "http.target":
		return fURL
	}
	return noField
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

var opFlags = [...]diag.OpFlags{fBuffered: diag.Buffered, fMiss: diag.Miss, fShadow: diag.Shadow, fAppend: diag.Append, fOpaque: diag.Opaque}

// set takes an attribute's value as text, whatever its type was. It is the one
// mapping from attributes to the model.
func (d *decoder) set(f field, text []byte) {
	if len(text) == 0 || f == noField {
		return
	}
	s := &d.span
	op, r := &s.op, &s.request
	s.seen |= 1 << f
	switch f {
	case fOp:
		op.Kind = diag.ParseOpKind(text)
	case fKey:
		op.Key = pseudonym(text)
	case fSize:
		op.Size = diag.SizeOf(integer(text))
	case fFingerprint:
		if op.Value, _ = diag.ParseID(text); op.Value == 0 {
			op.Value = diag.ID(xxh3.Hash(text) | 1)
		}
	case fTTL:
		op.TTL = diag.Millis(min(max(integer(text), 0), math.MaxUint32))
	case fBuffered, fMiss, fShadow, fAppend, fOpaque:
		if text[0]|0x20 == 't' || text[0] == '1' {
			op.Flags |= opFlags[f]
		}
	case fErrorType:
		if op.Flags |= diag.Failed; string(text) == attr.Canceled {
			op.Flags |= diag.Canceled
		}
	case fErrorCode:
		s.errorCode = integer(text)
	case fInstance:
		op.Instance = diag.ParseInstance(text)
	case fInstanceHeader:
		r.Instance = diag.ParseInstance(unlist(text))
	case fSeq:
		op.Seq = uint64(max(integer(text), 0))
	case fSession:
		s.session = append(s.session[:0], unlist(text)...)
	case fMethod:
		r.Method = d.intern(text)
	case fRequestID:
		r.ID = d.intern(text)
	case fVerb:
		r.Verb = diag.ParseVerb(d.intern(text))
	case fStatus:
		r.Status = uint16(integer(text))
	case fBodySize:
		r.BodySize = diag.SizeOf(integer(text))
	case fContentType, fForeignContentType:
		r.Content = diag.ParseContent(d.intern(unlist(text)))
	case fOutcome:
		r.Outcome = diag.ParseOutcome(text)
	case fReason:
		r.Reason = diag.ParseReason(text)
	case fStep:
		r.Step = diag.ParseStep(text)
	case fConcurrency:
		r.Concurrency = uint16(integer(text))
	case fView:
		if string(text) == attr.ClientView {
			r.Flags |= diag.ClientView
		}
	case fOps:
		// A limit on attribute length may have cut the last call short.
		s.compact = slices.DeleteFunc(parseCalls(text), func(e diag.Entry) bool { return e.Is(diag.Untimed) })
	case fHeader:
		s.calls = parseCalls(text)
	case fURL:
		if bytes.Contains(text, []byte("ession")) { // spares most spans the copy
			var x wire.Exchange
			x.SetRequest(http.MethodPost, &url.URL{RawQuery: string(text)}, nil)
			s.oldTransport = s.oldTransport || x.OldTransport
		}
	case noField:
	}
}

// unlist strips the brackets with which Jaeger and Zipkin write a list of one string.
func unlist(text []byte) []byte {
	if text[0] == '[' {
		return bytes.Trim(text, `[]"`)
	}
	return text
}

func (d *decoder) intern(text []byte) string {
	s, ok := d.names[string(text)]
	if !ok {
		if s = wire.Printable(string(text[:min(len(text), 256)])); len(d.names) < 1<<12 && len(s) == len(text) {
			d.names[s] = s
		}
	}
	return s
}

// pseudonym takes a pseudonym as it is, and makes one of anything else.
func pseudonym(text []byte) diag.ID {
	if id, ok := diag.ParseID(text); ok {
		return id
	}
	return diag.Pseudonym(string(text))
}

// integer reads a number without passing it through a float, unless it was written as one.
func integer(text []byte) int64 {
	var n int64
	for _, c := range text {
		if c -= '0'; c > 9 || len(text) > 19 {
			f, _ := strconv.ParseFloat(string(text), 64)
			return int64(max(min(f, math.MaxInt64/2), math.MinInt64/2))
		}
		n = n*10 + int64(c)
	}
	return n
}

// timestamp reads RFC 3339, or the same with a space and no zone.
func timestamp(text []byte) diag.Time {
	for _, layout := range []string{time.RFC3339Nano, time.DateTime} {
		if t, err := time.Parse(layout, string(text)); err == nil && t.Year() > 1970 {
			return diag.TimeOf(t)
		}
	}
	return 0
}

// setID reads a trace or span id. Its length tells hex from base64.
func setID(id, text []byte) {
	text = bytes.TrimPrefix(text, []byte("0x"))
	switch n := len(text); {
	case n == base64.StdEncoding.EncodedLen(len(id)) && text[n-1] == '=':
		var raw [18]byte
		_, _ = base64.StdEncoding.Decode(raw[:], text) // an id only has to be equal to itself
		copy(id, raw[:])
	case n%2 == 1 && n < 2*len(id): // Jaeger drops leading zeros
		setID(id, append([]byte{'0'}, text...))
	case n <= 2*len(id):
		if _, err := hex.Decode(id[len(id)-n/2:], text); err == nil {
			return
		}
		fallthrough
	default:
		binary.BigEndian.PutUint64(id, xxh3.Hash(text))
	}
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
		op.Value, op.Flags = diag.ID(op.Size)+1, op.Flags|diag.Inferred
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
