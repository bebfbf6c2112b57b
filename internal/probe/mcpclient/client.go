// Package mcpclient speaks MCP over Streamable HTTP, one exchange at a time,
// and describes how each ended. It keeps no sessions and decides nothing.
package mcpclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// After a 429 a request is tried again maxBackoffs times, at most maxBackoff apart.
const (
	maxBackoffs = 6
	maxBackoff  = 10 * time.Second
)

// Client sends requests to one endpoint. It is safe for concurrent use while its fields stay as they are.
type Client struct {
	URL     *url.URL
	User    *url.Userinfo // for basic authentication, unless Header has Authorization
	Header  http.Header   // added to each request
	Timeout time.Duration // of one exchange

	ids      atomic.Int64
	lingers  atomic.Bool  // the server leaves a stream open after the response
	resumeAt atomic.Int64 // in Unix nanoseconds, after a 429
}

// Throttled reports whether the server has answered 429.
func (c *Client) Throttled() bool { return c.resumeAt.Load() != 0 }

// NewTransport returns a transport that keeps that many connections open between requests.
func NewTransport(kept int) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
		MaxIdleConnsPerHost: kept, DisableKeepAlives: kept == 0, MaxResponseHeaderBytes: 1 << 20,
	}
}

// Session is what a handshake settles. Its ID is empty on a server that keeps none.
type Session struct{ ID, Revision string }

// Call is a message on its way out.
type Call struct {
	Message
	Session   Session
	Transport http.RoundTripper
	// Trace groups calls that belong together. Without one, the call is a trace of its own.
	Trace trace.TraceID
}

// Reply is how an exchange ended.
type Reply struct {
	diag.Request
	Calls  diag.Line   // from X-Mcp-Diag
	Header http.Header // nil if nothing came back
	Body   []byte      // if the message asked for it
	Err    error       // why nothing came back
}

// Issued returns the session id in the reply's header.
func (r *Reply) Issued() string { return wire.First(r.Header, wire.SessionHeader) }

// NewTrace returns a random trace id.
func NewTrace() (id trace.TraceID) {
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64()|1)
	return id
}

// identify gives the exchange a span in a trace, or in a new one, and returns its traceparent.
func (r *Reply) identify(id trace.TraceID) string {
	r.Flags, r.Trace = diag.ClientView, id
	if !r.Trace.IsValid() {
		r.Trace = NewTrace()
	}
	binary.LittleEndian.PutUint64(r.Span[:], rand.Uint64()|1)
	return "00-" + r.Trace.String() + "-" + r.Span.String() + "-01"
}

// Do makes an exchange. After a 429 it holds back all calls for a while, and tries again.
func (c *Client) Do(ctx context.Context, call Call) Reply {
	for attempt := 0; ; attempt++ {
		Pause(ctx, time.Until(time.Unix(0, c.resumeAt.Load())))
		r := c.exchange(ctx, &call)
		if r.Status != http.StatusTooManyRequests || attempt == maxBackoffs {
			return r
		}
		c.backOff(r.Header, attempt)
	}
}

// backOff holds back new calls, and returns for how long.
func (c *Client) backOff(header http.Header, attempt int) time.Duration {
	wait := 100 * time.Millisecond << attempt
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32); err == nil {
		wait = max(wait, time.Duration(seconds)*time.Second)
	} else if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		wait = max(wait, time.Until(at))
	}
	wait = min(wait, maxBackoff)
	c.resumeAt.Store(time.Now().Add(wait).UnixNano())
	return wait
}

// Pause waits for d, and reports whether ctx outlasted it.
func Pause(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}

func (c *Client) exchange(ctx context.Context, call *Call) (r Reply) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(call.Timeout, c.Timeout))
	defer cancel()
	traceparent := r.identify(call.Trace)
	body := call.Encode(cmp.Or(call.ID, strconv.FormatInt(c.ids.Add(1), 10)), call.Session.Revision, traceparent)
	request := c.newRequest(ctx, call.verb(), call.Fields(call.Session), body)
	request.Header["Traceparent"] = []string{traceparent}
	in := incoming{client: c, call: call, cancel: cancel}
	in.seen.SetRequest(request.Method, nil, request.Header)
	_, _ = in.seen.Request.Write(body)

	start := time.Now()
	if call.Timed {
		in.timing = newTiming(start)
	}
	var unresumed diag.Outcome
	response, err := call.Transport.RoundTrip(request)
	in.timing.header(ctx, response, err)
	if err == nil {
		r.Header = response.Header
		in.seen.SetResponse(response.StatusCode, wire.First(r.Header, "Content-Type"), r.Header, true)
		err = in.read(ctx, response)
		r.Calls = wire.Calls(slices.Concat(r.Header[diag.HeaderName], response.Trailer[diag.HeaderName]))
		r.Instance = diag.ParseInstance([]byte(wire.First(r.Header, diag.InstanceHeaderName)))
	}
	if err == nil {
		unresumed, err = in.resume(ctx)
	}
	r.Start = diag.TimeOf(start)
	r.End = r.Start.Add(in.took(start))
	in.seen.Describe(&r.Request)
	switch {
	case err != nil && !in.seen.Response.Answered() && r.Status < http.StatusBadRequest:
		r.Outcome, r.Reason, r.Err = diag.Error, diag.NoResponse, err
	case unresumed != 0:
		r.Outcome, r.Reason = unresumed, 0
	case r.Reason == diag.ToolError:
		r.Outcome = diag.Error
	}
	r.Body, r.Stream = in.captured, in.timing.finish(ctx, in.stream.LastID != "")
	return r
}

func (c *Client) newRequest(ctx context.Context, verb string, h http.Header, body []byte) *http.Request {
	h["User-Agent"] = []string{"mcpdiag"}
	for name, values := range c.Header {
		h[name] = values
	}
	request := (&http.Request{Method: verb, URL: c.URL, Host: c.Header.Get("Host"), Header: h}).WithContext(ctx)
	if len(body) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		request.Body, _ = request.GetBody()
		request.ContentLength = int64(len(body))
	}
	if c.User != nil && h["Authorization"] == nil {
		password, _ := c.User.Password()
		request.SetBasicAuth(c.User.Username(), password)
	}
	return request
}
