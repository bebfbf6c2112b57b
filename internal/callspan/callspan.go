// Package callspan shapes the span of an MCP exchange. The middleware and the
// proxy share it, so that their spans read alike.
package callspan

import (
	"context"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// Kind is the kind of an exchange's span.
var Kind = trace.WithSpanKind(trace.SpanKindServer)

// Start begins the span of an exchange. The parent that the message names comes
// first, and the one in ctx then becomes a link.
func Start(ctx context.Context, tracer trace.Tracer, verb diag.Verb, m *wire.Message, at time.Time) trace.Span {
	scratch := attr.NewScratch()
	defer scratch.Release()
	opts := scratch.StartAt(Kind, at)
	parent := Parent(m)
	if parent.IsValid() {
		ambient := trace.SpanContextFromContext(ctx)
		if ambient.IsValid() && ambient.SpanID() != parent.SpanID() {
			opts = append(opts, trace.WithLinks(trace.Link{SpanContext: ambient}))
		}
		ctx = trace.ContextWithRemoteSpanContext(ctx, parent)
	}
	_, span := tracer.Start(ctx, Name(verb, m), opts...)
	return span
}

// Name names the tool or prompt. A resource's URI is left out, as it is user data.
func Name(verb diag.Verb, m *wire.Message) string {
	switch {
	case m.Method == "":
		return strings.Replace(verb.String(), "_OTHER", "HTTP", 1)
	case m.Name != "" && (m.Method == "tools/call" || m.Method == "prompts/get"):
		return m.Method + " " + wire.Printable(m.Name)
	}
	return wire.Printable(m.Method)
}

// Parent returns the span that the message names in params._meta.
func Parent(m *wire.Message) (parent trace.SpanContext) {
	if m.Traceparent == "" {
		return parent
	}
	carrier := propagation.MapCarrier{"traceparent": m.Traceparent, "tracestate": m.Tracestate}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// Ending is what is known of an exchange that has ended.
type Ending struct {
	Request *diag.Request
	// Message is the client's, and Failure is the server's error, if it sent one.
	Message, Failure     *wire.Message
	ContentType, Version string
	// Compact leaves out the attributes that can be spared. They are most of a span's cost.
	Compact bool
}

// Annotate sets the span's status and attributes, with one more attribute for the store calls.
func (e *Ending) Annotate(span trace.Span, callsKey attribute.Key, calls string) {
	scratch := attr.NewScratch()
	defer scratch.Release()
	list, m := scratch.List(), e.Message
	if e.Compact && m.Method != "" {
		brief := *e.Request
		brief.Verb = 0
		list = list.Request(&brief, wire.Printable(e.ContentType))
	} else {
		list = list.Request(e.Request, wire.Printable(e.ContentType)).
			Text(attr.Version, wire.Printable(max(e.Version, m.Version)))
	}
	if m.Method == "prompts/get" {
		list = list.Text(attr.Prompt, wire.Printable(m.Name))
	}
	if m.Method == "tools/call" && !e.Compact {
		list = list.Text(attr.Operation, "execute_tool")
	}
	if e.Failure.IsError && e.Request.Code == 0 { // a code that the model cannot hold, such as go-sdk's 0
		list = list.Text(attr.Code, strconv.Itoa(e.Failure.Code))
	}
	kind := errorType(e.Request, e.Failure)
	if kind != "" {
		list = list.Text(attr.ErrorType, kind)
		span.SetStatus(codes.Error, "")
	}
	span.SetAttributes(list.Text(callsKey, calls)...)
}

func errorType(r *diag.Request, failure *wire.Message) string {
	switch {
	case r.Reason == diag.ToolError:
		return attr.ToolError
	case !r.Failed():
		return ""
	case r.Reason == diag.Panic || r.Reason == diag.NotJSON || r.Reason == diag.NoResponse:
		return r.Reason.String()
	case r.Lost():
		return r.Outcome.String()
	case failure.IsError:
		return strconv.Itoa(failure.Code)
	}
	return strconv.Itoa(int(r.Status))
}

// IsMCP reports whether the request names a JSON-RPC method or a session.
func IsMCP(r *diag.Request) bool { return r.Method != "" || r.Session != 0 }

// Suspicious reports whether an MCP request failed, or its store calls look wrong.
func Suspicious(r *diag.Request, calls diag.Line) bool {
	return IsMCP(r) && r.Failed() && r.Reason != diag.Unsupported || calls.Suspicious()
}
