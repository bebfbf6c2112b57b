package span

import (
	"bytes"
	"math"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

var opFlags = [...]diag.OpFlags{
	buffered: diag.Buffered, miss: diag.Miss, shadow: diag.Shadow,
	appendOnly: diag.Append, opaque: diag.Opaque, localKey: diag.LocalKey,
	deduced: diag.Deduced, unacknowledged: diag.Unacknowledged, fromReplica: diag.FromReplica,
	unreplicated: diag.Unreplicated, inspection: diag.Inspection,
}

// Set takes an attribute's value as text, whatever its type was. It is the one
// mapping from attributes to the model.
func (b *Builder) Set(f Field, text []byte) {
	if len(text) == 0 || f == 0 || f == mcpSystem && string(text) != "mcp" {
		return
	}
	text = text[:min(len(text), wire.MaxCallsText)]
	op, r := &b.Op, &b.request
	b.seen.add(f)
	switch f {
	case opKind:
		op.Kind = diag.ParseOpKind(text)
	case key:
		op.Key = pseudonym(text)
	case keyField:
		op.Field = parseFingerprint(text)
	case size, ttl, replicaLag, seq, client, status, bodySize, concurrency:
		b.SetNumber(f, intake.Integer(text))
	case fingerprint:
		op.Value = parseFingerprint(text)
	case store:
		op.Store = parseStore(text)
	case buffered, miss, shadow, appendOnly, opaque, localKey, deduced, unacknowledged, fromReplica, unreplicated, inspection:
		if isTrue(text) {
			op.Flags |= opFlags[f]
		}
	case instance:
		op.Instance = diag.ParseInstance(text)
	case instanceHeader:
		r.Instance = diag.ParseInstance(unlist(text))
	case session:
		b.session = append(b.session[:0], unlist(text)...)
	case method:
		r.Method = b.Name(text)
	case tool:
		r.Tool = b.Name(text)
	case requestID:
		r.ID = b.RequestID(text)
	case verb:
		r.Verb = diag.ParseVerb(string(text))
	case contentType, contentTypeHeader:
		if string(text) != b.contentType {
			b.contentType, b.contentClass = string(text), diag.ParseContent(string(unlist(text)))
		}
		r.Content = b.contentClass
	case outcome:
		r.Outcome = diag.ParseOutcome(text)
	case Reason:
		r.Reason = diag.ParseReason(text)
	case step:
		r.Step = diag.ParseStep(text)
	case stream:
		r.Stream = diag.ParseStream(text)
	case share, outsideSample, opsLeftOut:
		b.setSample(f, text)
	case view:
		switch string(text) {
		case attr.ClientView:
			r.Flags |= diag.ClientView
		case attr.CopyView:
			r.Flags, op.Flags = r.Flags|diag.Copy, op.Flags|diag.CopiedCall
		case attr.StoreView:
			op.Flags |= diag.Watched | diag.Connection
		}
	case nodeRole, nodeLogged, nodeClockError, nodeReplicas, nodeUnwatched, nodeRefused, nodeRefusedWith, nodeEvicted, nodeExpired, nodeRestarts:
		b.setReading(f, text)
	case compactOps:
		b.compact = append(b.compact[:0], text...)
	case header:
		b.header = append(b.header[:0], text...)
	case errorType:
		b.setErrorType(text)
	default:
		b.setForeign(f, text)
	}
}

func (s *Span) setSample(f Field, text []byte) {
	switch {
	case f == share:
		if fraction, err := strconv.ParseFloat(string(text), 64); err == nil && fraction > 0 {
			s.Op.Share = diag.ShareOf(fraction)
			s.request.Share = s.Op.Share
		}
	case f == outsideSample && isTrue(text):
		s.request.Flags |= diag.OutsideSample
	case f == opsLeftOut && intake.Integer(text) > 0:
		s.request.Flags |= diag.CallsLeftOut
	}
}

// setForeign takes the attributes that only other tools write, or need.
func (b *Builder) setForeign(f Field, text []byte) {
	switch f {
	case errorCode:
		b.summary.Code = intake.Integer(text)
		if b.summary.Code == 0 && string(text) != "0" && !bytes.EqualFold(text, []byte("ok")) {
			b.Failed = true // a code in words
		}
	case url:
		if bytes.Contains(text, []byte("ession")) && wire.IsOldTransport(string(text)) { // the first test spares most spans the copy
			b.summary.OldTransport = true
		}
	case rpcMethod:
		b.rpcMethod = append(b.rpcMethod[:0], text...)
	case fastMCPComponent: // "tool:name@version"
		name, isTool := bytes.CutPrefix(text, []byte("tool:"))
		if isTool && !b.Has(tool) {
			name, _, _ = bytes.Cut(name, []byte("@"))
			b.request.Tool = b.Name(name)
		}
	case snoopStatus:
		if string(text) == "error" && b.summary.Error == 0 {
			b.summary.Error = wire.OtherError
		}
		b.summary.Unsettled = string(text) != "ok" // pending or cancelled
	case snoopToolError:
		if isTrue(text) {
			b.summary.Error = wire.ToolFailed
		}
	case kindTag:
		b.setKind(text)
	case statusTag:
		b.setStatus(text)
	case errorTag:
		b.Failed = b.Failed || bytes.EqualFold(text, []byte("true"))
	default:
	}
}

func (s *Span) setErrorType(text []byte) {
	s.Op.Flags |= diag.Failed
	switch string(text) {
	case attr.Canceled:
		s.Op.Flags |= diag.Canceled
	case attr.Timeout:
		s.Op.Flags |= diag.TimedOut
	}
	s.summary.SetErrorType(string(text))
}

// SetNumber takes an attribute that is known to be an integer, and reports whether the field is one.
func (s *Span) SetNumber(f Field, n int64) bool {
	switch f {
	case size:
		s.Op.Size = diag.SizeOf(n)
	case ttl:
		s.Op.TTL = diag.Millis(min(max(n, 0), math.MaxUint32))
	case replicaLag:
		s.Op.Lag = diag.Micros(min(max(n, 0), math.MaxUint32))
	case seq:
		s.Op.Seq = uint64(max(n, 0))
	case client:
		s.request.Client = diag.Client(n)
	case status:
		s.request.Status = uint16(n)
	case bodySize:
		s.request.BodySize = diag.SizeOf(n)
	case concurrency:
		s.request.Concurrency = uint16(n)
	default:
		return false
	}
	s.seen.add(f)
	return true
}

// OTLP's numbers for the kind client and the status error.
const (
	KindClient  = 3
	StatusError = 2
)

// setKind takes a span's kind as OTLP's number, or as a name such as "SPAN_KIND_CLIENT".
func (s *Span) setKind(text []byte) { s.IsClient = isEnum(text, KindClient, "client") }

// setStatus takes a span's status as OTLP's number, or as a name such as "Error".
func (s *Span) setStatus(text []byte) { s.Failed = s.Failed || isEnum(text, StatusError, "error") }

func isEnum(text []byte, number byte, name string) bool {
	if len(text) == 1 {
		return text[0] == '0'+number
	}
	return bytes.EqualFold(text[max(0, len(text)-len(name)):], []byte(name))
}

func isTrue(text []byte) bool { return text[0]|0x20 == 't' || text[0] == '1' }

// unlist strips the brackets with which Jaeger and Zipkin write a list of one string.
func unlist(text []byte) []byte {
	if text[0] == '[' {
		return bytes.Trim(text, `[]"`)
	}
	return text
}

// pseudonym takes a pseudonym as it is, and makes one of anything else.
func pseudonym(text []byte) diag.ID {
	if id, ok := diag.ParseID(text); ok {
		return id
	}
	return diag.Pseudonym(string(text))
}

// parseFingerprint takes any text, since other languages choose their own hash.
func parseFingerprint(text []byte) diag.ID {
	if id, _ := diag.ParseID(text); id != 0 {
		return id
	}
	return diag.ID(xxh3.Hash(text) | 1)
}

// parseStore takes a store's number as it is, and makes one of a name.
func parseStore(text []byte) diag.Store {
	n := intake.Integer(text)
	if string(text) == "0" || 0 < n && n <= math.MaxUint16 {
		return diag.Store(n)
	}
	return diag.Store(xxh3.Hash(text)%math.MaxUint16 + 1)
}
