package httpmw

import (
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/callspan"
	"github.com/mcpdiag/mcpdiag/internal/capture"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// WithKeySampling exports every store call on a share of the keys, and every
// request of that share of the sessions. All instances choose the same ones,
// whatever the tracer provider's sampler decides about the rest of the trace.
// Failed requests are always exported. Headers, logs and metrics cover every request.
//
// The share is from 0.0001 to 1, or the option panics. The environment
// variable MCPDIAG_SAMPLE sets it too, and takes precedence.
func WithKeySampling(share float64) Option {
	if capture.SampleOf(share) == 0 {
		panic("httpmw: WithKeySampling takes a share from 0.0001 to 1, such as 0.1 for one key in ten")
	}
	return func(c *config) { c.sample = capture.SampleOf(share) }
}

// samplesByKey reports whether the handler, and not the tracer provider, decides which spans to export.
func (x *exchange) samplesByKey() bool { return x.sample != 0 && x.span != nil }

// KeptSpan returns the span that stands for the request under sampling by key.
// It is the handler's own span if the host exports that as part of a larger
// trace, and otherwise a span in a trace of its own.
func (s *lazySpan) KeptSpan() trace.Span {
	s.keptOnce.Do(func() {
		x := s.exchange
		m := x.body.message()
		inTrace := s.started.Load() || trace.SpanContextFromContext(s.ambient).IsValid() || x.parentIn(&m).IsValid()
		if inTrace && attr.IsExported(s.real()) {
			s.kept = s.real()
			return
		}
		root := trace.ContextWithSpanContext(s.ambient, trace.SpanContext{})
		s.kept, s.keptApart = x.tracer.StartKept(root, callspan.Name(x.verb, &m), callspan.Kind, trace.WithTimestamp(x.recorder.Start())), true
	})
	return s.kept
}

// exportSampled exports the span of an ended request, if the request is kept.
// It numbers the request, and returns the span's ids.
func (x *exchange) exportSampled(line diag.Line) trace.SpanContext {
	request := &x.request
	inSample, own := x.isInSample(), x.span.ifStarted()
	kept := x.recorder.Seal(inSample || x.isAlwaysKept(request) || own != nil && attr.IsExported(own))
	if kept.Seq == 0 {
		return trace.SpanContext{}
	}
	if !x.upstream {
		request.Seq = kept.Seq
	}
	span := x.span.KeptSpan()
	if x.span.keptApart {
		defer span.End()
		span.SetName(callspan.Name(x.verb, &x.message))
		own = x.span.ifStarted()
		if own != nil {
			span.AddLink(trace.Link{SpanContext: own.SpanContext()})
		}
	}
	extra := attr.List{attribute.Float64(attr.Share, float64(x.sample))}.Flag(attr.OutsideSample, !inSample).Count(attr.OpsLeftOut, int64(kept.LeftOut))
	if kept.Calls == 0 && kept.LeftOut > 0 && (request.Lost() || request.Status >= http.StatusInternalServerError) {
		// The calls go as a header line, which says nothing about other requests on their keys.
		extra = extra.Text(attr.Header, x.recorder.Line(nil).String())
	}
	span.SetAttributes(extra...)
	x.annotate(span, line)
	return span.SpanContext()
}

// isInSample reports whether the ended request is kept regardless of how it went.
func (x *exchange) isInSample() bool {
	x.body.mu.Lock()
	session := x.seen.SessionID()
	x.body.mu.Unlock()
	if session == "" {
		return x.sample.Draw()
	}
	return x.sample.Holds(session)
}

// isAlwaysKept reports whether the request failed, or may be the innocent reason for a failure.
func (x *exchange) isAlwaysKept(r *diag.Request) bool {
	failed := r.Failed() || r.Reason == diag.ToolError || r.Reason == diag.PastDeadline
	return failed && (callspan.IsMCP(r) || x.looksLikeMCP()) || r.Method == wire.Cancellation
}
