package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const (
	maxReply = 64 << 20
	// maxLinger is how long a stream gets to close by itself after the response.
	maxLinger = 100 * time.Millisecond
	// A stream is given up once maxBarren resumptions in a row bring no new event.
	maxBarren, barrenWait = 3, 100 * time.Millisecond
	minPoll               = 10 * time.Millisecond
)

var (
	errTooLarge = errors.New("the reply is larger than 64 MiB")
	chunks      = sync.Pool{New: func() any { return new([32 << 10]byte) }}
)

// incoming is a response on its way in.
type incoming struct {
	client   *Client
	call     *Call
	cancel   context.CancelFunc
	seen     wire.Exchange
	captured []byte
	stream   wire.Resumption
	timing   *timing   // nil unless the message asks for it
	answered time.Time // when a stream delivered the response
}

func (in *incoming) took(start time.Time) time.Duration {
	if in.answered.IsZero() {
		return time.Since(start)
	}
	return in.answered.Sub(start)
}

// read consumes and closes the body. A stream is left once it has answered.
func (in *incoming) read(ctx context.Context, response *http.Response) error {
	defer response.Body.Close()
	chunk := chunks.Get().(*[32 << 10]byte)
	defer chunks.Put(chunk)
	stream := in.seen.Response.Content() == diag.EventStream
	if stream {
		in.seen.Response.FollowStream(&in.stream)
	}
	for {
		n, err := response.Body.Read(chunk[:])
		in.timing.body(ctx, chunk[:n], err)
		_, _ = in.seen.Write(chunk[:n])
		if in.call.Capture {
			in.captured = append(in.captured, chunk[:n]...)
		}
		for _, request := range in.seen.Response.TakeRequests() {
			in.answer(ctx, &request)
		}
		done := stream && (in.seen.Response.Delivered() || !in.seen.Request.Calls())
		switch {
		case errors.Is(err, io.EOF), err != nil && (done || in.resumable()):
			return nil
		case err != nil:
			return err
		case in.seen.Response.Size > maxReply:
			return errTooLarge
		case done && in.answered.IsZero():
			in.answered = time.Now()
			if in.client.lingers.Load() {
				return nil
			}
			defer time.AfterFunc(maxLinger, func() {
				in.client.lingers.Store(true)
				in.cancel()
			}).Stop()
		}
	}
}

// answer replies to a request of the server. The client has no capabilities, so
// it knows only ping. A reply that does not arrive shows in the call that waits for it.
func (in *incoming) answer(ctx context.Context, request *wire.Message) {
	if in.call.Session.Revision == wire.Sessionless || request.OddID {
		return
	}
	member := `"error":{"code":-32601,"message":"Method not found"}`
	if request.Method == Ping.Method {
		member = `"result":{}`
	}
	body := `{"jsonrpc":"2.0","id":` + cmp.Or(request.RawID, request.ID) + "," + member + "}"
	session := Session{cmp.Or(in.call.Session.ID, in.seen.Issued), in.call.Session.Revision}
	response, err := in.call.Transport.RoundTrip(in.client.newRequest(ctx, http.MethodPost, Ping.Fields(session), []byte(body)))
	if err == nil {
		response.Body.Close()
	}
}

// resumable reports whether the stream lacks its response, and has an event id to resume from.
func (in *incoming) resumable() bool {
	if in.stream.LastID == "" { // spares most replies a second judgement
		return false
	}
	_, reason := in.seen.Judge()
	return reason == diag.Resumable
}

// resume follows a stream that ended early, as it may once the server has
// sent an event id. If the response cannot be had that way, it returns the
// outcome or the error that says why.
func (in *incoming) resume(ctx context.Context) (diag.Outcome, error) {
	var unreachable error // why the last attempt got no response
	last, wait := "", time.Duration(0)
	for barren, throttled := 0, 0; in.resumable(); {
		switch {
		case in.stream.LastID != last:
			barren = 0
		case barren == maxBarren:
			return diag.Dropped, unreachable
		}
		if !Pause(ctx, max(wait, in.stream.Retry)) {
			return 0, ctx.Err()
		}
		last = in.stream.LastID
		request := in.client.newRequest(ctx, http.MethodGet, Message{}.Fields(in.call.Session), nil)
		request.Header.Set("Last-Event-Id", last)
		response, err := in.call.Transport.RoundTrip(request)
		switch {
		case err != nil:
		case response.StatusCode == http.StatusTooManyRequests:
			response.Body.Close()
			wait = in.client.backOff(response.Header, throttled)
			throttled++
			deadline, _ := ctx.Deadline()
			if throttled > maxBackoffs || time.Until(deadline) < 2*wait {
				return 0, nil // a rate limit says nothing about the reply
			}
			continue
		case response.StatusCode != http.StatusOK || diag.ParseContent(response.Header.Get("Content-Type")) != diag.EventStream:
			return refusedResume(request, response), nil
		default:
			if in.call.Capture {
				in.captured = append(in.captured, "\n\n"...) // ends an event that was cut off
			}
			if err := in.read(ctx, response); err != nil {
				return 0, err
			}
		}
		unreachable, wait = err, minPoll
		if in.stream.LastID == last {
			barren++
			wait += time.Duration(barren) * barrenWait
		}
	}
	return 0, nil
}

// refusedResume returns what became of a request whose stream the server would not resume.
func refusedResume(request *http.Request, response *http.Response) diag.Outcome {
	defer response.Body.Close()
	var get wire.Exchange
	get.SetRequest(request.Method, nil, request.Header)
	get.SetResponse(response.StatusCode, wire.First(response.Header, "Content-Type"), response.Header, false)
	_, _ = io.CopyN(&get, response.Body, 4<<10) // its start is enough
	outcome, _ := get.Judge()
	if outcome == diag.SessionNotFound {
		return outcome
	}
	return diag.Dropped
}
