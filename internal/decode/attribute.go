package decode

import (
	"bytes"
	"math"
	"net/http"
	"net/url"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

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
	case fSize, fTTL, fErrorCode, fSeq, fStatus, fBodySize, fConcurrency:
		s.setNumber(f, integer(text))
	case fFingerprint:
		if op.Value, _ = diag.ParseID(text); op.Value == 0 {
			op.Value = diag.ID(xxh3.Hash(text) | 1)
		}
	case fBuffered, fMiss, fShadow, fAppend, fOpaque:
		if text[0]|0x20 == 't' || text[0] == '1' {
			op.Flags |= opFlags[f]
		}
	case fErrorType:
		if op.Flags |= diag.Failed; string(text) == attr.Canceled {
			op.Flags |= diag.Canceled
		}
	case fInstance:
		op.Instance = diag.ParseInstance(text)
	case fInstanceHeader:
		r.Instance = diag.ParseInstance(unlist(text))
	case fSession:
		s.session = append(s.session[:0], unlist(text)...)
	case fMethod:
		r.Method = d.intern(text)
	case fRequestID:
		r.ID = d.intern(text)
	case fVerb:
		r.Verb = diag.ParseVerb(string(text))
	case fContentType, fForeignContentType:
		if string(text) != d.content.text {
			d.content.text, d.content.class = string(text), diag.ParseContent(string(unlist(text)))
		}
		r.Content = d.content.class
	case fOutcome:
		r.Outcome = diag.ParseOutcome(text)
	case fReason:
		r.Reason = diag.ParseReason(text)
	case fStep:
		r.Step = diag.ParseStep(text)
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

// setNumber reports whether the field is a number.
func (s *span) setNumber(f field, n int64) bool {
	switch f {
	case fSize:
		s.op.Size = diag.SizeOf(n)
	case fTTL:
		s.op.TTL = diag.Millis(min(max(n, 0), math.MaxUint32))
	case fErrorCode:
		s.errorCode = n
	case fSeq:
		s.op.Seq = uint64(max(n, 0))
	case fStatus:
		s.request.Status = uint16(n)
	case fBodySize:
		s.request.BodySize = diag.SizeOf(n)
	case fConcurrency:
		s.request.Concurrency = uint16(n)
	default:
		return false
	}
	s.seen |= 1 << f
	return true
}
