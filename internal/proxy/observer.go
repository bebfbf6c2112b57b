package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const cancellation = "notifications/cancelled"

// patience says when a call without an answer has failed.
type patience struct {
	// silent is the wait after which a call has hung, if its client leaves
	// without a word or the proxy stops.
	silent time.Duration
	// cancelled is the same for a call that is cancelled for another reason
	// than a timeout. Users stop slow tools on healthy servers too.
	cancelled time.Duration
	// explanation is how long a cancellation may follow the client's leaving.
	explanation time.Duration
	// resumption is how long a client has to resume a stream, beyond the pause that the server asked for.
	resumption time.Duration
}

// The shortest timeouts in common use are 5 s, so silent is just under that.
var defaultPatience = patience{silent: 4 * time.Second, cancelled: 30 * time.Second, explanation: time.Second, resumption: 10 * time.Second}

// observer is the transport to the target. It sees each exchange as the server
// does: after the wait for a turn, and before any cure edits the reply.
type observer struct {
	next     http.RoundTripper
	tracer   trace.Tracer
	report   func(diag.Request, diag.Line)
	patience patience
	turns    *turns // nil lets every request through at once
	open     openCalls

	sawCredentials atomic.Bool
}

func (o *observer) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Context().Value(inboundKey{}).(*http.Request).Header["Authorization"] != nil {
		o.sawCredentials.Store(true)
	}
	c := newCall(o, r)
	body, err := bufferBody(r)
	_, _ = c.seen.Request.Write(body)
	if err != nil {
		c.unreadable(err)
		return nil, err
	}
	queued, withdraw := context.WithCancel(r.Context())
	defer withdraw()
	c.withdraw = withdraw
	o.open.add(c)
	if c.seen.Request.Message.Method == cancellation {
		timedOut := o.cancel(c.seen.Session, body)
		c.update(func() { c.gaveUp = timedOut })
	}
	turn := o.turns.take(queued, c.seen.Session, c.priority())
	if !c.send(queued, turn, r.Header) {
		turn.release()
		c.end(clientLeft)
		return withdrawn(r, c)
	}
	request := &c.seen.Request
	if request.Known() && (request.Message.Method == "" || request.IsBatch()) {
		o.noteAnswers(c.seen.Session, body)
	}
	response, err := o.next.RoundTrip(r)
	if err != nil {
		c.end(endingOf(r.Context(), err))
		turn.release()
		return nil, err
	}
	o.watch(r, response, c, turn)
	return response, nil
}

// bufferBody reads the request's body and puts it back. The message must be
// known before it is sent, and a slow upload must not hold the session's turn.
func bufferBody(r *http.Request) ([]byte, error) {
	if r.Body == nil {
		return nil, nil
	}
	defer r.Body.Close()
	body, err := io.ReadAll(r.Body)
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, _ = r.GetBody()
	return body, err
}

// withdrawn answers a request that was given up while it waited for its turn.
func withdrawn(r *http.Request, c *call) (*http.Response, error) {
	ids := c.seen.Request.CallIDs()
	if r.Context().Err() != nil || len(ids) != 1 {
		return nil, context.Canceled
	}
	const codeCancelled = -32800
	body := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"Request cancelled"}}`, ids[0], codeCancelled)
	return &http.Response{
		Request: r, StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {diag.JSON.String()}},
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}, nil
}

// The SDKs give these reasons when their own timeout cancels a call.
var saysTimeout = regexp.MustCompile(`(?i)timed?[ -]?out|deadline`)

// cancel ends the call that a cancellation names, and reports whether it timed out.
func (o *observer) cancel(session string, body []byte) (timedOut bool) {
	var notice struct {
		Params struct {
			RequestID json.RawMessage
			Reason    string
		}
	}
	if json.Unmarshal(body, &notice) != nil {
		return false
	}
	var id string
	if json.Unmarshal(notice.Params.RequestID, &id) != nil {
		id = string(notice.Params.RequestID)
	}
	c := o.open.only(session, func(c *call) bool {
		request := &c.seen.Request
		return request.Calls() && !request.IsBatch() && !request.Message.OddID && request.Message.ID == id
	})
	timedOut = saysTimeout.MatchString(notice.Params.Reason)
	switch {
	case c == nil:
	case timedOut:
		c.giveUp(0)
	default:
		c.giveUp(o.patience.cancelled)
	}
	return timedOut
}

// noteMessage takes a message of the server. A request marks the calls that wait for
// the client's answer. One on the session's GET stream may come from any of its calls.
func (o *observer) noteMessage(carrier *call, m *wire.Message) {
	switch {
	case m.Method == "notifications/progress":
		carrier.update(carrier.stopwatch.progress)
	case m.Method == "" || !m.HasID:
	case carrier.seen.Verb == diag.POST:
		carrier.asked(m.ID)
	default:
		for _, c := range o.open.of(carrier.seen.Session) {
			c.asked(m.ID)
		}
	}
}

// noteAnswers tells a session's calls of the client's answers in a body.
func (o *observer) noteAnswers(session string, body []byte) {
	wire.EachMessage(body, func(m *wire.Message) {
		if m.Method == "" && m.HasID {
			for _, c := range o.open.of(session) {
				c.answered(m.ID)
			}
		}
	})
}
