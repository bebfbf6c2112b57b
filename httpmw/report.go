package httpmw

import (
	"net/http"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/callspan"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// wentWell reports whether the ended request is of no interest to a reporter. That is quicker to tell than its whole model.
func (x *exchange) wentWell(panicked bool) bool {
	if panicked || x.upstream || x.cured.outcome != 0 || x.w.deadline.passed.Load() || x.recorder.Suspicious() {
		return false
	}
	x.body.mu.Lock()
	defer x.body.mu.Unlock()
	outcome, _ := x.seen.Judge()
	return outcome == diag.OK
}

// describe fills in the model and the message of the ended request.
func (x *exchange) describe(panicked bool) {
	r := &x.request
	r.Start, r.End, r.Seq, r.Instance = diag.TimeOf(x.recorder.Start()), diag.TimeOf(x.recorder.Now()), x.seq, x.source.Instance()
	if x.seen.Issued == "" {
		x.seen.Pseudonym = x.recorder.Session()
	}
	x.body.mu.Lock()
	x.seen.Describe(r)
	x.message = x.seen.Request.Message
	x.body.mu.Unlock()
	switch {
	case x.cured.outcome != 0:
		r.Outcome, r.Reason = x.cured.outcome, x.cured.reason
	case panicked && x.seen.Blind != diag.ClientLeft:
		r.Outcome, r.Reason = diag.Error, diag.Panic
		if x.upstream {
			r.Reason = diag.NoResponse // a reverse proxy panics when the upstream breaks off
		}
	case r.Verb == diag.POST:
		x.w.deadline.judge(x.outer, r)
	}
	if x.upstream {
		r.Flags, r.Seq = diag.ClientView, 0
		r.Instance = diag.ParseInstance([]byte(wire.First(x.w.Header(), diag.InstanceHeaderName)))
	}
}

// report tells the span, the counter and the reporters.
func (x *exchange) report() {
	request := &x.request
	var line diag.Line
	h := x.w.Header()
	if x.upstream {
		line = wire.Calls(slices.Concat(h[diag.HeaderName], h[http.TrailerPrefix+diag.HeaderName]))
	} else if x.reporters != nil && (request.Failed() || x.recorder.Suspicious()) {
		var few [4]diag.Entry
		line = x.recorder.Line(few[:0])
	}
	ids := x.export(line)
	if !x.counted && x.reporters == nil {
		return
	}
	isMCP := x.looksLikeMCP()
	if isMCP {
		x.counter.add(&x.ctx, request)
	}
	if x.reporters != nil && (isMCP || line.Suspicious()) && callspan.Suspicious(request, line) {
		request.Trace, request.Span = ids.TraceID(), ids.SpanID()
		for _, report := range x.reporters {
			report(&x.ctx, *request, append(diag.Line(nil), line...))
		}
	}
}
