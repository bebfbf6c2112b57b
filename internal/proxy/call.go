package proxy

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/callspan"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// maxQuestions bounds the server's unanswered requests that a call keeps.
const maxQuestions = 64

// call is one request of the client, from its arrival until its outcome is
// known. That can be after its HTTP exchange, since a client may resume the
// stream or say why it left.
type call struct {
	observer *observer
	parent   context.Context // holds the span that the client's header names
	client   diag.Client
	withdraw context.CancelFunc // ends the wait for a turn
	recorded chan struct{}      // closed with the outcome

	mu          sync.Mutex // guards the rest, except for what seen holds of the request
	seen        wire.Exchange
	turn        *turn
	span        trace.Span // nil until the request is sent
	start, stop time.Time  // stop is zero while an exchange is open
	waitingFrom time.Time  // since when the client has waited for the server
	questions   []string   // ids of the server's requests that the client has yet to answer
	left        bool       // the client closed the exchange
	outlived    bool       // the client was still waiting when the proxy stopped
	resumed     bool       // the reply continues on a GET
	resumption  wire.Resumption
	deadline    *time.Timer // for the client's next step, once the exchange has ended
	stopwatch   stopwatch
	discovery   []byte // the start of the reply to server/discover
	gaveUp      bool   // it is a cancellation that gives a timeout as its reason
	contentType string
	instance    diag.Instance
	storeCalls  []string // values of X-Mcp-Diag
	size        int64    // of the body as it was sent
}

func newCall(o *observer, r *http.Request) *call {
	c := &call{observer: o, client: diag.ClientOf(r.Header), recorded: make(chan struct{}), waitingFrom: time.Now()}
	c.parent = propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(r.Header))
	c.seen.SetRequest(r.Method, r.URL, r.Header)
	return c
}

// priority says how the request takes its turn.
func (c *call) priority() priority {
	request := &c.seen.Request
	switch method := request.Message.Method; {
	case c.seen.Session == "" || c.seen.Verb != diag.POST && c.seen.Verb != diag.DELETE:
		return exempt
	case request.Known() && !request.Calls(), !request.IsBatch() && (method == "ping" || method == "tasks/cancel"):
		return urgent
	}
	return ordinary
}

// update calls change under c.mu, unless the outcome is recorded.
func (c *call) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.recorded:
	default:
		change()
	}
}

// send starts the span, and reports whether the client still wants the request sent.
func (c *call) send(queued context.Context, turn *turn, header http.Header) (wanted bool) {
	c.update(func() {
		wanted = queued.Err() == nil
		if wanted {
			c.turn = turn
			c.startSpan(time.Now())
			c.stopwatch.begin(c.start)
			// The server's own span becomes a child of the proxy's, and the two count once.
			propagation.TraceContext{}.Inject(trace.ContextWithSpan(queued, c.span), propagation.HeaderCarrier(header))
		}
	})
	return wanted
}

func (c *call) startSpan(at time.Time) {
	c.start = at
	c.span = callspan.Start(c.parent, c.observer.tracer, c.seen.Verb, &c.seen.Request.Message, at)
}

// unreadable records a request whose body did not arrive whole.
func (c *call) unreadable(err error) {
	c.update(func() {
		if tooLarge(err) {
			c.seen.SetResponse(http.StatusRequestEntityTooLarge, "", nil, false)
			c.record(diag.Error, 0)
		} else {
			c.record(0, diag.ClientLeft)
		}
	})
}

// begin takes the response's status and header, and returns the class of its content.
func (c *call) begin(r *http.Response) diag.Content {
	contentType := wire.First(r.Header, "Content-Type")
	c.update(func() {
		c.contentType, c.storeCalls = contentType, r.Header[diag.HeaderName]
		c.instance = diag.ParseInstance([]byte(wire.First(r.Header, diag.InstanceHeaderName)))
		c.seen.SetResponse(r.StatusCode, contentType, r.Header, true)
		c.seen.Response.FollowStream(&c.resumption)
		c.stopwatch.hear(r.StatusCode)
		c.stopwatch.stream.Compressed = wire.Encoded(r.Header)
	})
	return diag.ParseContent(contentType)
}

// see takes the next piece of the response's body.
func (c *call) see(plain []byte) {
	c.update(func() {
		_, _ = c.seen.Write(plain)
		c.stopwatch.hear(c.seen.Response.Status())
		if c.seen.Request.Message.Method == "server/discover" && len(c.discovery) < maxDiscovery {
			c.discovery = append(c.discovery, plain...)
		}
		if !c.seen.Response.Answered() || !c.seen.Response.BetweenEvents() || !c.seen.Request.Calls() {
			return
		}
		outcome, reason := c.seen.Judge()
		if outcome != 0 && outcome != diag.Dropped {
			c.turn.pause() // a stream may stay open after its response
			if c.resumed {
				c.record(outcome, reason)
			}
		}
	})
}

func (c *call) noteBody(size int64, trailer http.Header) {
	c.update(func() { c.size, c.storeCalls = size, slices.Concat(c.storeCalls, trailer[diag.HeaderName]) })
}

// asked notes a request of the server, for whose answer the call may be waiting.
func (c *call) asked(id string) {
	c.update(func() {
		if c.span != nil && c.seen.Request.Calls() && len(c.questions) < maxQuestions {
			c.questions = append(c.questions, id)
			c.turn.pause()
		}
	})
}

// answered notes the client's answer to a request of the server.
func (c *call) answered(id string) {
	c.update(func() {
		i := slices.Index(c.questions, id)
		if i < 0 {
			return
		}
		c.questions = slices.Delete(c.questions, i, i+1)
		if len(c.questions) == 0 {
			c.waitingFrom = time.Now()
			c.turn.proceed()
		}
	})
}

// end takes the end of the call's exchange, or of one that resumed it.
func (c *call) end(how ending) {
	c.update(func() {
		c.stop, c.left = time.Now(), how == clientLeft
		c.stopwatch.stop(how, c.resumption.LastID != "")
		patience := c.observer.patience
		outcome, reason := c.seen.Judge()
		resumable := reason == diag.Resumable
		switch {
		case how == unreadable && c.seen.Response.Status() < http.StatusMultipleChoices && c.seen.Request.Calls():
			c.record(0, diag.Compressed)
		case how == unreadable, how == whole && !resumable, c.stands(outcome, c.left):
			c.record(outcome, reason)
		case resumable:
			c.expect(c.resumption.Retry + patience.resumption)
		case c.left:
			c.expect(patience.explanation)
		case how == corrupt:
			c.record(diag.Error, diag.NotJSON)
		default:
			c.record(diag.Error, diag.NoResponse)
		}
	})
}

// stands reports whether the client had all that it needed before the
// exchange was cut short, by the client or else by the target. It needs c.mu.
func (c *call) stands(outcome diag.Outcome, byClient bool) bool {
	response := &c.seen.Response
	switch status := response.Status(); {
	case status == 0:
		return false
	case status >= http.StatusMultipleChoices:
		return true
	case !c.seen.Request.Calls():
		return byClient || response.Content() == diag.EventStream
	case outcome == 0 || outcome == diag.Dropped:
		return false
	case response.Content() == diag.EventStream:
		return byClient || response.BetweenEvents() || !response.Answered()
	}
	return byClient && response.Answered()
}

// expect gives the client some time to resume or cancel the call. It needs c.mu.
func (c *call) expect(within time.Duration) {
	stop := c.stop
	c.deadline = time.AfterFunc(min(within, maxHeaderWait), func() {
		c.update(func() {
			switch {
			case !c.stop.Equal(stop): // it was resumed at the last moment
			case c.left:
				c.recordUnanswered(c.observer.patience.silent)
			default:
				c.record(diag.Error, diag.NoResponse)
			}
		})
	})
}

// stoppedAt reports whether the call's stream ended with that event, and without the response.
func (c *call) stoppedAt(eventID string) (stopped bool) {
	c.update(func() { stopped = !c.stop.IsZero() && c.resumption.LastID == eventID })
	return stopped
}

// resume continues the call on another stream.
func (c *call) resume() {
	c.update(func() {
		c.deadline.Stop()
		c.stop, c.left, c.resumed = time.Time{}, false, true
		c.seen.Response.FollowStream(&c.resumption)
	})
}

// giveUp ends a call for which nobody waits any more. After a wait of tolerable it has failed.
func (c *call) giveUp(tolerable time.Duration) {
	c.update(func() {
		c.withdraw()
		c.turn.pause() // a server need not close the stream of a cancelled call
		outcome, reason := c.seen.Judge()
		if c.stands(outcome, true) {
			c.record(outcome, reason)
		} else {
			c.recordUnanswered(tolerable)
		}
	})
}

// recordUnanswered blames the server if it kept the client waiting. It needs c.mu.
func (c *call) recordUnanswered(tolerable time.Duration) {
	until := time.Now()
	if c.left {
		until = c.stop
	}
	if c.needsReply() && until.Sub(c.waitingFrom) >= tolerable {
		c.record(diag.Error, diag.NoResponse)
	} else {
		c.record(0, diag.ClientLeft)
	}
}

// needsReply reports whether the next move is the server's. It needs c.mu.
func (c *call) needsReply() bool { return c.seen.Verb != diag.GET && len(c.questions) == 0 }

// await returns once the call has its outcome or has hung, and at the latest at limit.
func (c *call) await(limit time.Time) {
	var wait time.Duration
	c.update(func() {
		outcome, _ := c.seen.Judge()
		if c.needsReply() && !c.left && outcome != diag.OK {
			wait = min(time.Until(limit), c.observer.patience.silent-time.Since(c.waitingFrom))
		}
	})
	select {
	case <-c.recorded:
	case <-time.After(wait):
	}
}

// record ends the span and reports a failure. It needs c.mu.
func (c *call) record(outcome diag.Outcome, reason diag.Reason) {
	if c.deadline != nil {
		c.deadline.Stop()
	}
	if c.stop.IsZero() {
		c.stop = time.Now()
	}
	r := diag.Request{Flags: diag.ClientView, Client: c.client, Instance: c.instance}
	c.seen.Describe(&r)
	if c.span == nil {
		// The server never saw the request, so it must not seem to overlap any of its session.
		c.startSpan(c.stop)
		r.Session = 0
	}
	r.Start, r.End, r.BodySize = diag.TimeOf(c.start), diag.TimeOf(c.stop), diag.SizeOf(c.size)
	r.Outcome, r.Reason = outcome, reason
	switch {
	case outcome != diag.OK:
	case c.gaveUp:
		r.Reason = diag.GaveUp
	case c.discovery != nil && offersOnlyHandshakes(c.discovery):
		r.Reason = diag.Unsupported
	}
	c.stopwatch.stop(clientLeft, c.resumption.LastID != "")
	switch {
	case r.Verb == diag.GET && r.Failed(): // it was never a stream
	case c.outlived && reason == diag.NoResponse && c.stopwatch.stream.Ending == diag.Left: // the proxy left, and not the client
	default:
		r.Stream = c.stopwatch.reading()
	}

	calls := wire.Calls(c.storeCalls)
	ending := callspan.Ending{
		Request: &r, Message: &c.seen.Request.Message, Failure: &c.seen.Response.Failure,
		ContentType: c.contentType, Version: c.seen.Version,
	}
	ending.Annotate(c.span, attr.Header, calls.String())
	c.span.End(trace.WithTimestamp(c.stop))
	report := c.observer.report
	if report != nil && callspan.Suspicious(&r, calls) {
		report(r, calls)
	}
	close(c.recorded)
	c.observer.open.remove(c)
}
