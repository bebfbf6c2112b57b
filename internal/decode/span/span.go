// Package span turns a span of any format into the model. A format's decoder
// only finds the ids, times and attributes, and hands them to a [Builder].
package span

import (
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// Span is a span as far as it has been read.
type Span struct {
	// Op holds the ids and times of any span, whether or not it is a store call.
	Op diag.Op
	// Duration is for formats that give no end.
	Duration diag.Time
	// IsClient says that the span's kind is client.
	IsClient bool
	// Failed says that the span's status is error.
	Failed bool
	// Format is the format that the span's members have given away, if it was in doubt.
	Format *intake.Format
	// Logged says that attributes stood among the members, as in a log record.
	Logged bool
	// Parents is for formats that list several candidates.
	Parents []Reference

	request diag.Request
	summary wire.Summary
	node    diag.Reading
	seen    fieldSet
	// Text that is interpreted once the whole span is known.
	session, header, compact, rpcMethod []byte
}

// Reference names another span.
type Reference struct {
	Trace trace.TraceID
	Span  trace.SpanID
}

// Has reports whether the span has an attribute.
func (s *Span) Has(f Field) bool { return s.seen.has(f) }

// HasOutcome reports whether the span states an outcome that mcpdiag knows.
func (s *Span) HasOutcome() bool { return s.request.Outcome != 0 }

// Ours reports whether the span has an attribute of mcpdiag's own.
func (s *Span) Ours() bool { return s.seen.hasAny(&ownFields) }

// Builder files spans in its batch, one after another.
type Builder struct {
	intake.Batch
	Span

	// The last content type, which the next span mostly repeats.
	contentType  string
	contentClass diag.Content
	dates        Dates

	outer   []Span          // the spans that were set aside
	early   jsonval.Scanner // an attribute's JSON value that came before its name
	layouts jsonval.Layouts[[]effect]
	effects []effect // of the record whose layout is being learned
}

// Begin starts a span.
func (b *Builder) Begin() {
	s := &b.Span
	// Field by field, which is much faster than assigning a new Span.
	s.Op, s.request, s.summary = diag.Op{}, diag.Request{}, wire.Summary{}
	s.node = diag.Reading{}
	s.Duration, s.IsClient, s.Failed, s.seen = 0, false, false, fieldSet{}
	s.Format, s.Logged, s.Parents = nil, false, s.Parents[:0]
	s.session, s.header, s.compact, s.rpcMethod = s.session[:0], s.header[:0], s.compact[:0], s.rpcMethod[:0]
	s.Op.Size, s.request.BodySize = diag.NoSize, diag.NoSize
}

// SetAside keeps the span in hand until PutBack, so that others can be built meanwhile.
func (b *Builder) SetAside() {
	b.outer = append(b.outer, b.Span)
	b.session, b.header, b.compact, b.rpcMethod, b.Parents = nil, nil, nil, nil, nil
}

// PutBack returns to the span that was last set aside.
func (b *Builder) PutBack() {
	n := len(b.outer) - 1
	b.Span = b.outer[n]
	b.outer = b.outer[:n]
}

// End files the span in hand. The decoder must stop at an error.
func (b *Builder) End() error {
	s := &b.Span
	b.Records.Spans++
	if s.Op.End == 0 {
		s.Op.End = s.Op.Start + s.Duration
	}
	s.Op.End = max(s.Op.End, s.Op.Start)
	if s.Op.Kind != 0 {
		b.addOp()
		return b.Step()
	}
	switch calls := b.HeaderCalls(); {
	case s.Has(nodeRole):
		b.addReading()
	case len(calls) > 0 || s.isRequest():
		b.AddAsRequest(calls, 0)
	case s.Op.Parent.IsValid():
		b.Records.Links.Append(diag.Link{Span: s.Op.Span, Parent: s.Op.Parent})
	}
	return b.Step()
}

func (s *Span) isRequest() bool {
	return s.seen.hasAny(&requestSigns) || s.Has(seq) && !s.Has(opKind)
}

// HeaderCalls returns the store calls in the span's copy of X-Mcp-Diag.
func (b *Builder) HeaderCalls() diag.Line {
	if len(b.header) == 0 {
		return nil
	}
	return b.ParseCalls(b.header)
}

func (b *Builder) addOp() {
	op := &b.Op
	if b.Failed && !op.Is(diag.Miss) {
		op.Flags |= diag.Failed
	}
	switch {
	case op.Start == 0:
		op.Flags |= diag.Opaque // without a time it has no place in the key's history
	case op.Absent() || op.Kind == diag.Exists:
		op.Value, op.Size = 0, diag.NoSize
	case op.Value == 0 && op.Size >= 0:
		op.Value, op.Flags = diag.ID(op.Size)+1, op.Flags|diag.SizeOnly
	}
	if b.Has(session) && !op.Parent.IsValid() {
		owners := &b.Records.Owners
		if op.Is(diag.Watched) {
			owners = &b.Records.WatchedKeys
		}
		owners.Append(diag.Owner{Key: op.Key, Session: pseudonym(b.session)})
	}
	b.Records.Ops.Append(*op)
}

// AddAsRequest files the span in hand as a request, with the calls that its header lists.
func (b *Builder) AddAsRequest(headerCalls diag.Line, flags diag.RequestFlags) {
	s, r := &b.Span, &b.request
	r.Start, r.End, r.Seq = s.Op.Start, s.Op.End, s.Op.Seq
	r.Trace, r.Span, r.Parent = s.Op.Trace, s.Op.Span, s.Op.Parent
	r.Flags |= flags
	r.Code = wire.ErrorCode(s.summary.Code)
	if s.Op.Instance != 0 {
		r.Instance = s.Op.Instance
	}
	b.settleMethod()
	if s.Ours() {
		r.Session = pseudonym(s.session)
	} else {
		r.Session = diag.Pseudonym(string(s.session)) // other instrumentation records the raw id
		r.Flags |= s.foreignFlags()
	}
	hasHeader := len(headerCalls) > 0
	if r.Verb == 0 && r.Method == "" && r.ID == "" && s.Ours() && !hasHeader {
		r.Verb = guessVerb(r)
	}
	if !s.Has(outcome) && !s.Has(Reason) {
		s.summary.Failed = s.Failed
		s.summary.Unsettled = s.summary.Unsettled || hasHeader
		r.Outcome, r.Reason = s.summary.Judge(r)
	}
	if !wire.LooksLikeMCP(r) && !hasHeader {
		r.Flags |= diag.NotMCP
	}
	calls := b.compactCalls()
	if len(calls) == 0 {
		calls = headerCalls
	}
	b.AddRequest(*r, calls)
}

// settleMethod fills in the request's method from the places where tools put it.
func (b *Builder) settleMethod() {
	r := &b.request
	if r.Method == "" && b.Has(mcpSystem) {
		r.Method = b.Name(b.rpcMethod)
	}
	if r.Method == http.MethodGet || r.Method == http.MethodDelete {
		r.Method, r.Verb = "", diag.ParseVerb(r.Method)
	}
	if r.Method != wire.CallTool {
		r.Tool = ""
	}
}

// foreignFlags says what a span of other instrumentation can see.
func (s *Span) foreignFlags() diag.RequestFlags {
	switch {
	case s.IsClient:
		return diag.Foreign | diag.ClientView
	case s.request.Method != "" && !s.Has(status) && !s.request.Is(diag.Transcript):
		// A span that knows nothing of HTTP began after the transport had accepted the session.
		return diag.Foreign | diag.HandlerOnly
	}
	return diag.Foreign
}

func (b *Builder) compactCalls() diag.Line {
	if len(b.compact) == 0 {
		return nil
	}
	// A limit on attribute length may have cut the last call short.
	return slices.DeleteFunc(b.ParseCalls(b.compact), func(e diag.Entry) bool { return e.Is(diag.Untimed) })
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
