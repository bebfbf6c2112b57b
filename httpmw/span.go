package httpmw

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/callspan"
)

// mayExport reports whether a span may yet describe the request.
func (x *exchange) mayExport() bool { return x.samplesByKey() || x.span.IsRecording() }

// export describes the ended request in a span, if it gets one, and returns that span's ids.
func (x *exchange) export(line diag.Line) trace.SpanContext {
	switch {
	case x.samplesByKey():
		return x.exportSampled(line)
	case !x.span.IsRecording():
		return trace.SpanContext{}
	}
	x.annotate(x.span.real(), line)
	return x.span.SpanContext()
}

// annotate sets the attributes of the ended request.
func (x *exchange) annotate(span trace.Span, line diag.Line) {
	ending := callspan.Ending{
		Request: &x.request, Message: &x.message, Failure: &x.seen.Response.Failure,
		ContentType: x.contentType, Version: x.seen.Version, Compact: x.compact,
	}
	switch {
	case x.upstream:
		ending.Annotate(span, attr.Header, line.String())
	case x.compact:
		var few [4]diag.Entry
		ending.Annotate(span, attr.Ops, x.recorder.Carried(few[:0]).Compact(&x.request))
	default:
		ending.Annotate(span, attr.Ops, "") // the calls have spans of their own
	}
}
