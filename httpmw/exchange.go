package httpmw

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// exchange is the state of one request under NewHandler.
type exchange struct {
	*handler
	start    time.Time
	seq      uint64
	show     bool // the request may see the headers
	recorder *diag.Recorder
	ctx      exchangeContext
	span     lazySpan
	body     body
	w        http.ResponseWriter

	// mu guards the rest: an SDK may write from another goroutine, even late.
	mu          sync.Mutex
	r           *http.Request // nil once the request has ended
	seen        wire.Exchange
	committed   bool
	taken       bool   // the connection was hijacked
	shownUpTo   uint64 // Seq of the last call in the header
	contentType string
	values      [2]string // of the two headers, to spare allocations
	cured       cure
}

// exchangeContext lets JSONErrors find the exchange around it.
type exchangeContext struct {
	context.Context
	exchange *exchange
}

type exchangeKey struct{}

func (c *exchangeContext) Value(key any) any {
	if key == (exchangeKey{}) {
		return c.exchange
	}
	return c.Context.Value(key)
}

// commit runs just before the headers are sent. Content is the first of the
// body, from which net/http guesses a missing content type.
func (x *exchange) commit(status int, content []byte) {
	if x.committed || x.r == nil {
		return
	}
	x.committed = true
	header := x.w.Header()
	x.contentType = wire.First(header, "Content-Type")
	if _, set := header["Content-Type"]; !set && len(content) > 0 {
		x.contentType = http.DetectContentType(content)
	}
	// Only a span reports isError, which takes reading the result to its end.
	deep := x.body.message().Method == "tools/call" && x.span.IsRecording()
	x.seen.SetResponse(status, x.contentType, header, deep)
	if wire.Encoded(header) {
		x.seen.Blind = diag.Compressed
	}
	if x.seen.Issued != "" && x.seen.Session == "" {
		x.recorder.SetSession(x.seen.Issued)
	}
	if !x.show {
		return
	}
	var room [6]diag.Entry
	if line := x.recorder.Line(room[:0]); len(line) > 0 {
		x.values[0], x.shownUpTo = line.String(), line[len(line)-1].Seq
		header[diag.HeaderName] = x.values[0:1:1]
	}
	x.values[1] = x.source.String()
	header[diag.InstanceHeaderName] = x.values[1:2:2]
}

func (x *exchange) writeHeader(status int) {
	if !informational(status) {
		x.mu.Lock()
		x.commit(status, nil)
		x.mu.Unlock()
	}
	x.w.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	x.mu.Lock()
	x.commit(http.StatusOK, p)
	if x.r != nil {
		_, _ = x.seen.Write(p)
	}
	x.mu.Unlock()
	n, err := x.w.Write(p)
	if err != nil {
		x.mu.Lock()
		x.seen.Blind = diag.ClientLeft
		x.mu.Unlock()
	}
	return n, err
}

func (x *exchange) flush() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.commit(http.StatusOK, nil)
	return true
}

func (x *exchange) hijacked() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.taken, x.committed, x.seen.Blind = true, true, diag.Unseen
}

// finish runs when the handler has returned or panicked.
func (x *exchange) finish(panicked bool) {
	defer x.recorder.Close()
	x.mu.Lock()
	r, live := x.r, !x.taken
	x.mu.Unlock()
	left := r.Context().Err() != nil
	if live && !left {
		x.body.catchUp(x.w, r)
	}
	recording := x.span.IsRecording()

	x.mu.Lock()
	if !panicked {
		x.commit(http.StatusOK, nil)
	}
	x.r = nil
	if left {
		x.seen.Blind = diag.ClientLeft
	}
	wanted := recording || x.reporters != nil || x.counter.enabled(&x.ctx)
	var request diag.Request
	if wanted {
		request = x.describe(panicked)
	}
	x.mu.Unlock()

	var room [6]diag.Entry
	line := x.recorder.Line(room[:0])
	if x.show && live && !panicked && len(line) > 0 && line[len(line)-1].Seq > x.shownUpTo {
		x.sendLate(r, line.String())
	}
	if wanted {
		x.report(r, &request, line)
	}
	x.span.real().End()
}

// describe needs x.mu.
func (x *exchange) describe(panicked bool) diag.Request {
	r := diag.Request{Start: diag.TimeOf(x.start), Seq: x.seq, Instance: x.source.Instance()}
	r.End = r.Start.Add(time.Since(x.start))
	x.body.mu.Lock()
	x.seen.Describe(&r)
	x.body.mu.Unlock()
	switch {
	case x.cured.outcome != 0:
		r.Outcome, r.Reason = x.cured.outcome, x.cured.reason
	case panicked && x.seen.Blind != diag.ClientLeft:
		r.Outcome, r.Reason = diag.Error, diag.Panic
	}
	if x.upstream {
		r.Flags, r.Seq = diag.ClientView, 0
		r.Instance = diag.ParseInstance([]byte(wire.First(x.w.Header(), diag.InstanceHeaderName)))
	}
	return r
}

func (x *exchange) report(r *http.Request, request *diag.Request, line diag.Line) {
	if x.upstream {
		h := x.w.Header()
		line = wire.Calls(append(h[diag.HeaderName], h[http.TrailerPrefix+diag.HeaderName]...))
	}
	if x.span.IsRecording() {
		x.annotate(r, request, line)
	}
	isMCP := request.Method != "" || request.Session != 0
	if isMCP {
		x.counter.add(&x.ctx, request)
	}
	if x.reporters != nil && (isMCP && request.Failed() && request.Reason != diag.Unsupported || line.Suspicious()) {
		ids := x.span.SpanContext()
		if x.span.IsRecording() {
			request.Trace, request.Span = ids.TraceID(), ids.SpanID()
		}
		for _, report := range x.reporters {
			report(&x.ctx, *request, append(diag.Line(nil), line...))
		}
	}
}

// sendLate shows the calls made after the header went out.
func (x *exchange) sendLate(r *http.Request, line string) {
	header, status := x.w.Header(), x.seen.Response.Status()
	fixedLength := header["Content-Length"] != nil
	switch {
	case x.comment && x.seen.Response.BetweenEvents() && !fixedLength && x.seen.Blind == 0:
		_, _ = x.w.Write([]byte(": " + diag.HeaderName + ": " + line + "\n\n")) // the client may have gone
	case r.Method == http.MethodHead || status == http.StatusNoContent || status == http.StatusNotModified:
	case r.ProtoMajor > 1:
		header[http.TrailerPrefix+diag.HeaderName] = []string{line}
	case !fixedLength && r.ProtoAtLeast(1, 1):
		// HTTP/1.1 has trailers only after a chunked body, which a flush brings about.
		_ = http.NewResponseController(x.w).Flush()
		header[http.TrailerPrefix+diag.HeaderName] = []string{line}
	}
}
