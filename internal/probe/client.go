package probe

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const (
	// maxSilences is how many requests in a row may go unanswered before the run stops.
	maxSilences = 3
	maxBackoffs = 6
	maxBackoff  = 10 * time.Second
)

var (
	errCredentials = errors.New("the server asks for credentials; pass them with --header")
	errRateLimited = errors.New("the server keeps answering 429 Too Many Requests")
)

// client speaks MCP over HTTP, and records each exchange.
type client struct {
	Config
	given, target *url.URL // they differ after a redirect
	stop          context.CancelCauseFunc
	// kept holds one connection, fresh none, and pool as many as are used at once.
	kept, fresh, pool *http.Transport

	// Settled while one goroutine runs.
	revision     string
	negotiated   string // what the server answered to initialize
	large, small *message
	toolHeader   http.Header

	ids      atomic.Int64
	silences atomic.Int32
	lingers  atomic.Bool  // the server leaves a stream open after the response
	resumeAt atomic.Int64 // in Unix nanoseconds, after a 429

	mu       sync.Mutex
	records  []Record
	notices  []string
	sessions []*session // opened and not yet deleted
}

func newClient(config Config, target *url.URL, stop context.CancelCauseFunc) *client {
	transport := func(idle int) *http.Transport {
		return &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: idle, DisableKeepAlives: idle == 0, MaxResponseHeaderBytes: 1 << 20,
		}
	}
	return &client{Config: config, given: target, target: target, stop: stop, kept: transport(1), fresh: transport(0), pool: transport(maxConcurrency)}
}

func (c *client) close() {
	c.kept.CloseIdleConnections()
	c.pool.CloseIdleConnections()
}

func (c *client) notice(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if text := fmt.Sprintf(format, args...); !slices.Contains(c.notices, text) {
		c.notices = append(c.notices, text)
	}
}

// reply is a record with what the plan needs to go on.
type reply struct {
	Record
	issued   string // a session id
	location string
	body     []byte // if the message asked for it
	err      error  // why nothing came back
	// void marks an exchange that the end of the run cut short, or that says nothing about the server.
	void bool
}

// send makes an exchange and records it.
func (c *client) send(ctx context.Context, s *session, step diag.Step, m *message) reply {
	r := c.try(ctx, s, step, m)
	c.keep(&r)
	return r
}

func (c *client) keep(r *reply) {
	if r.void {
		return
	}
	if c.Progress != nil {
		c.Progress()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records = append(c.records, r.Record)
}

// try makes an exchange, backing off on 429. It stops the run when there is no point in going on.
func (c *client) try(ctx context.Context, s *session, step diag.Step, m *message) reply {
	for attempt := 0; ; attempt++ {
		if !pause(ctx, time.Until(time.Unix(0, c.resumeAt.Load()))) {
			return reply{void: true}
		}
		r, header := c.exchange(ctx, s, step, m)
		switch {
		case r.Status == http.StatusTooManyRequests && attempt < maxBackoffs:
			c.resumeAt.Store(time.Now().Add(backoff(header, attempt)).UnixNano())
			c.notice("the server answered 429 and the probe backed off, which lowers the throughput")
			continue
		case r.Status == http.StatusTooManyRequests:
			c.stop(errRateLimited)
			r.void = true
		case wantsCredentials(&r.Request):
			c.stop(fmt.Errorf("HTTP %d: %w", r.Status, errCredentials))
			r.void = true
		case r.Reason != diag.NoResponse:
			c.silences.Store(0)
		case !r.void && c.silences.Add(1) >= maxSilences:
			c.stop(errors.New("the server has stopped answering"))
		}
		return r
	}
}

// wantsCredentials leaves out the 401 with which some servers refuse a session,
// and the 403 of a gateway that dislikes one request.
func wantsCredentials(r *diag.Request) bool {
	if r.Outcome != diag.Error || r.Reason != 0 || r.Step.Control() || r.Verb != diag.POST {
		return false
	}
	return r.Status == http.StatusUnauthorized || r.Status == http.StatusProxyAuthRequired || r.Status == http.StatusForbidden && r.Method == initialize.method
}

func backoff(header http.Header, attempt int) time.Duration {
	wait := 100 * time.Millisecond << attempt
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32); err == nil {
		wait = max(wait, time.Duration(seconds)*time.Second)
	} else if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		wait = max(wait, time.Until(at))
	}
	return min(wait, maxBackoff)
}

// pause reports whether ctx outlasted d.
func pause(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}

func (c *client) exchange(run context.Context, s *session, step diag.Step, m *message) (r reply, header http.Header) {
	ctx, cancel := context.WithTimeout(run, c.Timeout)
	defer cancel()
	r.Step, r.Flags = step, diag.ClientView
	binary.LittleEndian.PutUint64(r.Trace[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(r.Trace[8:], rand.Uint64())
	binary.LittleEndian.PutUint64(r.Span[:], rand.Uint64()|1)

	traceparent := "00-" + r.Trace.String() + "-" + r.Span.String() + "-01"
	body := m.encode(strconv.FormatInt(c.ids.Add(1), 10), s.revision, traceparent)
	request := c.newRequest(ctx, m.verb(), s, m, body)
	request.Header["Traceparent"] = []string{traceparent}
	in := incoming{client: c, cancel: cancel, capture: m.capture}
	in.seen.SetRequest(request.Method, nil, request.Header)
	_, _ = in.seen.Request.Write(body)

	transport := c.transport(step)
	start := time.Now()
	var unresumed diag.Outcome
	response, err := transport.RoundTrip(request)
	if err == nil {
		header = response.Header
		in.seen.SetResponse(response.StatusCode, wire.First(header, "Content-Type"), header, true)
		err = in.read(response)
		r.Calls = wire.Calls(slices.Concat(header[diag.HeaderName], response.Trailer[diag.HeaderName]))
		r.Instance = diag.ParseInstance([]byte(wire.First(header, diag.InstanceHeaderName)))
		r.issued, r.location = in.seen.Issued, wire.First(header, "Location")
		if err == nil {
			unresumed, err = in.resume(ctx, transport, s)
		}
	}
	r.Start = diag.TimeOf(start)
	r.End = r.Start.Add(in.took(start))
	in.seen.Describe(&r.Request)
	switch {
	case err != nil && !in.seen.Response.Answered() && r.Status < http.StatusBadRequest:
		r.Outcome, r.Reason, r.err, r.void = diag.Error, diag.NoResponse, err, run.Err() != nil
	case unresumed != 0:
		r.Outcome, r.Reason = unresumed, 0
	case r.Reason == diag.ToolError:
		r.Outcome = diag.Error
	}
	r.body = in.captured
	if r.issued != "" && r.issued != s.id {
		c.Watcher.Session(r.issued)
	}
	if r.Failed() && !r.void && !step.Control() && r.Reason != diag.Unsupported {
		c.Watcher.Failed(run, r.Request, in.seen.SessionID())
	}
	return r, header
}

func (c *client) transport(step diag.Step) *http.Transport {
	switch step {
	case diag.Fresh:
		return c.fresh
	case diag.Parallel, diag.Load:
		return c.pool
	default:
		return c.kept
	}
}

func (c *client) newRequest(ctx context.Context, verb string, s *session, m *message, body []byte) *http.Request {
	h := c.mcpHeader(s, m)
	h["User-Agent"] = []string{"mcpdiag"}
	for name, values := range c.Header {
		h[name] = values
	}
	request := (&http.Request{Method: verb, URL: c.target, Host: c.Header.Get("Host"), Header: h}).WithContext(ctx)
	if len(body) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		request.Body, _ = request.GetBody()
		request.ContentLength = int64(len(body))
	}
	if user := c.given.User; user != nil && h["Authorization"] == nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	return request
}
