package otlpfile

import (
	"encoding/hex"
	"strconv"

	"github.com/go-faster/jx"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
)

// spansPerLine is the size of the SDKs' batches.
const spansPerLine = 512

// Encode turns requests and store calls back into lines, with a span for each.
// Calls that are Untimed become the header of their request.
func Encode(requests []diag.Request, calls []diag.Op) []byte {
	var e encoder
	headers := map[trace.SpanID]diag.Line{}
	for i := range calls {
		op := &calls[i]
		if op.Is(diag.Untimed) {
			headers[op.Parent] = append(headers[op.Parent], diag.Entry{Op: *op})
			continue
		}
		e.span("store "+op.Kind.String(), op, callAttributes(op), op.Is(diag.Failed))
	}
	for i := range requests {
		r := &requests[i]
		list := make(attr.List, 0, 16).Request(r, r.Content.String()).Text(attr.Header, headers[r.Span].String())
		if r.Share != 0 {
			list = append(list, attribute.Float64(attr.Share, r.Share.Fraction())).Flag(attr.OutsideSample, r.Is(diag.OutsideSample))
		}
		if r.Is(diag.Copy) {
			list = list.Text(attr.View, attr.CopyView)
		}
		if r.Is(diag.CallsLeftOut) {
			list = list.Count(attr.OpsLeftOut, 1)
		}
		e.span(r.Label(), &diag.Op{Trace: r.Trace, Span: r.Span, Parent: r.Parent, Start: r.Start, End: r.End}, list, r.Failed())
	}
	e.endLine()
	return e.Buf
}

func callAttributes(op *diag.Op) attr.List {
	list := make(attr.List, 0, 10).Text(attr.Op, op.Kind.String()).ID(attr.Key, op.Key).ID(attr.Field, op.Field).Size(attr.Size, op.Size).
		Count(attr.Store, int64(op.Store)).Text(attr.Instance, op.Instance.String()).Count(attr.Seq, int64(op.Seq)).Count(attr.TTL, int64(op.TTL))
	if !op.Is(diag.SizeOnly) {
		list = list.ID(attr.Fingerprint, op.Value)
	}
	if op.Share != 0 {
		list = append(list, attribute.Float64(attr.Share, op.Share.Fraction()))
	}
	if op.Is(diag.CopiedCall) {
		list = list.Text(attr.View, attr.CopyView)
	}
	for _, f := range attr.OpFlags {
		list = list.Flag(f.Name, op.Is(f.Flag))
	}
	switch {
	case op.Is(diag.Canceled):
		return list.Text(attr.ErrorType, attr.Canceled)
	case op.Is(diag.TimedOut):
		return list.Text(attr.ErrorType, attr.Timeout)
	}
	return list
}

type encoder struct {
	jx.Writer
	inLine int // spans
}

// span takes its ids and times from at.
func (e *encoder) span(name string, at *diag.Op, list attr.List, failed bool) {
	if e.inLine == 0 {
		e.RawStr(`{"resourceSpans":[{"scopeSpans":[{"scope":{"name":"` + attr.Scope + `"},"spans":[`)
	} else {
		e.Comma()
	}
	e.Buf = hex.AppendEncode(append(e.Buf, `{"traceId":"`...), at.Trace[:])
	e.Buf = hex.AppendEncode(append(e.Buf, `","spanId":"`...), at.Span[:])
	if at.Parent.IsValid() {
		e.Buf = hex.AppendEncode(append(e.Buf, `","parentSpanId":"`...), at.Parent[:])
	}
	e.RawStr(`","name":`)
	e.Str(name)
	e.Buf = strconv.AppendInt(append(e.Buf, `,"startTimeUnixNano":"`...), int64(at.Start), 10)
	e.Buf = strconv.AppendInt(append(e.Buf, `","endTimeUnixNano":"`...), int64(at.End), 10)
	e.RawStr(`","attributes":[`)
	for i, a := range list {
		if i > 0 {
			e.Comma()
		}
		e.attribute(a)
	}
	e.ArrEnd()
	if failed {
		e.RawStr(`,"status":{"code":2}`)
	}
	e.ObjEnd()
	e.inLine++
	if e.inLine == spansPerLine {
		e.endLine()
	}
}

func (e *encoder) attribute(a attribute.KeyValue) {
	e.RawStr(`{"key":`)
	e.Str(string(a.Key))
	switch a.Value.Type() {
	case attribute.BOOL:
		e.RawStr(`,"value":{"boolValue":`)
		e.Bool(a.Value.AsBool())
	case attribute.INT64:
		e.Buf = append(strconv.AppendInt(append(e.Buf, `,"value":{"intValue":"`...), a.Value.AsInt64(), 10), '"')
	case attribute.FLOAT64:
		e.RawStr(`,"value":{"doubleValue":`)
		e.Float64(a.Value.AsFloat64())
	default:
		e.RawStr(`,"value":{"stringValue":`)
		e.Str(a.Value.AsString())
	}
	e.RawStr("}}")
}

func (e *encoder) endLine() {
	if e.inLine > 0 {
		e.RawStr("]}]}]}\n")
	}
	e.inLine = 0
}
