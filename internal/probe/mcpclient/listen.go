package mcpclient

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// maxPage is how much is read of an answer to a GET that is no stream.
const maxPage = 4 << 10

// Listener is a GET stream. It answers the server's pings for as long as it is open.
type Listener struct {
	in    incoming
	reply Reply
	ended chan struct{}
}

// Listen opens a session's GET stream, and returns once it is open or has failed.
// The call has no method, and its Timeout is for the status line. After is a
// closed stream to resume, or nil. The caller must close the listener.
func (c *Client) Listen(ctx context.Context, call Call, after *Listener) *Listener {
	ctx, cancel := context.WithCancel(ctx)
	l := &Listener{in: incoming{client: c, call: &call, cancel: cancel}, ended: make(chan struct{})}
	traceparent := l.reply.identify(call.Trace)
	request := c.newRequest(ctx, http.MethodGet, call.Fields(call.Session), nil)
	request.Header["Traceparent"] = []string{traceparent}
	request.Header["Accept"] = []string{diag.EventStream.String()}
	if after != nil && after.in.stream.LastID != "" {
		l.in.stream.LastID = after.in.stream.LastID
		request.Header.Set("Last-Event-Id", l.in.stream.LastID)
	}
	l.in.seen.SetRequest(request.Method, nil, request.Header)

	l.in.timing = newTiming(time.Now())
	impatience := time.AfterFunc(call.Timeout, cancel)
	defer impatience.Stop()
	response, err := call.Transport.RoundTrip(request)
	l.in.timing.header(ctx, response, err)
	if err != nil {
		l.reply.Err = err
		l.finish(ctx)
		return l
	}
	l.reply.Header = response.Header
	l.in.seen.SetResponse(response.StatusCode, wire.First(response.Header, "Content-Type"), response.Header, false)
	if response.StatusCode == http.StatusOK && l.in.timing.isStream {
		go l.follow(ctx, response.Body)
		return l
	}
	_, _ = io.CopyN(&l.in.seen, response.Body, maxPage) // its start is enough
	response.Body.Close()
	l.finish(ctx)
	return l
}

func (l *Listener) follow(ctx context.Context, body io.ReadCloser) {
	defer l.finish(ctx)
	defer body.Close()
	l.in.seen.Response.FollowStream(&l.in.stream)
	chunk := make([]byte, 32<<10)
	for {
		n, err := body.Read(chunk)
		l.in.timing.body(ctx, chunk[:n], err)
		_, _ = l.in.seen.Write(chunk[:n])
		for _, request := range l.in.seen.Response.TakeRequests() {
			l.in.answer(ctx, &request)
		}
		if err != nil {
			return
		}
	}
}

func (l *Listener) finish(ctx context.Context) {
	r := &l.reply
	l.in.seen.Describe(&r.Request)
	r.Stream = l.in.timing.finish(ctx, l.in.stream.LastID != "")
	r.Start = diag.TimeOf(l.in.timing.start)
	r.End = r.Start.Add(r.Stream.Lasted)
	r.Instance = diag.ParseInstance([]byte(wire.First(r.Header, diag.InstanceHeaderName)))
	if r.Err != nil {
		r.Outcome, r.Reason = diag.Error, diag.NoResponse
	}
	close(l.ended)
}

// Lasts waits for d, and reports whether the stream is still open by then.
func (l *Listener) Lasts(d time.Duration) bool {
	select {
	case <-l.ended:
	case <-time.After(d):
	}
	select {
	case <-l.ended:
		return false
	default:
		return true
	}
}

// Due reports whether the stream has ended, and the wait that the server asked for has passed.
func (l *Listener) Due() bool {
	return !l.Lasts(0) && time.Since(l.in.timing.start) >= l.reply.Stream.Lasted+l.in.stream.Retry
}

// Close ends the stream if it is still open, and describes it.
func (l *Listener) Close() Reply {
	l.in.cancel()
	<-l.ended
	return l.reply
}
