package httpmw

import (
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/codes"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// spanName names the tool or prompt. A resource's URI is left out, as it is user data.
func spanName(verb diag.Verb, m *wire.Message) string {
	switch {
	case m.Method == "":
		return strings.Replace(verb.String(), "_OTHER", "HTTP", 1)
	case m.Name != "" && (m.Method == "tools/call" || m.Method == "prompts/get"):
		return m.Method + " " + wire.Printable(m.Name)
	}
	return wire.Printable(m.Method)
}

// annotate sets the attributes of the finished request.
func (x *exchange) annotate(request *diag.Request, line diag.Line) {
	span, m := x.span.real(), x.body.message()
	x.span.amend(&m)
	list := make(attr.List, 0, 14)
	if x.compact && m.Method != "" {
		// Attributes are most of a span's cost, so those that can be spared are.
		brief := *request
		brief.Verb = 0
		list = list.Request(&brief, wire.Printable(x.contentType))
	} else {
		list = list.Request(request, wire.Printable(x.contentType)).
			Text("mcp.protocol.version", wire.Printable(max(x.seen.Version, m.Version)))
	}
	if m.Method == "prompts/get" {
		list = list.Text("gen_ai.prompt.name", wire.Printable(m.Name))
	}
	if m.Method == "tools/call" && !x.compact {
		list = list.Text("gen_ai.operation.name", "execute_tool")
	}
	failure := &x.seen.Response.Failure
	if failure.IsError {
		list = list.Text("rpc.response.status_code", strconv.Itoa(failure.Code))
	}
	if kind := errorType(request, failure); kind != "" {
		list = list.Text(attr.ErrorType, kind)
		span.SetStatus(codes.Error, "")
	}
	switch {
	case x.upstream:
		list = list.Text(attr.Header, line.String())
	case x.compact:
		var room [4]diag.Entry
		list = list.Text(attr.Ops, x.recorder.Carried(room[:0]).Compact(request))
	}
	span.SetAttributes(list...)
}

func errorType(r *diag.Request, failure *wire.Message) string {
	switch {
	case r.Reason == diag.ToolError:
		return attr.ToolError
	case !r.Failed():
		return ""
	case r.Reason == diag.Panic || r.Reason == diag.NotJSON:
		return r.Reason.String()
	case r.Lost():
		return r.Outcome.String()
	case failure.IsError:
		return strconv.Itoa(failure.Code)
	}
	return strconv.Itoa(int(r.Status))
}
