package httpmw

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/callspan"
)

// annotate sets the attributes of the finished request.
func (x *exchange) annotate(request *diag.Request, line diag.Line) {
	span, m := x.span.real(), x.body.message()
	x.span.amend(&m)
	ending := callspan.Ending{
		Request: request, Message: &m, Failure: &x.seen.Response.Failure,
		ContentType: x.contentType, Version: x.seen.Version, Compact: x.compact,
	}
	switch {
	case x.upstream:
		ending.Annotate(span, attr.Header, line.String())
	case x.compact:
		var room [4]diag.Entry
		ending.Annotate(span, attr.Ops, x.recorder.Carried(room[:0]).Compact(request))
	default:
		ending.Annotate(span, attr.Ops, "") // the calls have spans of their own
	}
}
