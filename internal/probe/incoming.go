package probe

import (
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
	maxReply   = 64 << 20
	maxCapture = 16 << 20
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
	client   *client
	cancel   context.CancelFunc
	seen     wire.Exchange
	capture  bool
	captured []byte
	stream   wire.Resumption
	answered time.Time // when a stream delivered the response
}

func (in *incoming) took(start time.Time) time.Duration {
	if in.answered.IsZero() {
		return time.Since(start)
	}
	return in.answered.Sub(start)
}

// read consumes and closes the body. A stream is left once it has answered.
func (in *incoming) read(response *http.Response) error {
	defer response.Body.Close()
	chunk := chunks.Get().(*[32 << 10]byte)
	defer chunks.Put(chunk)
	stream := in.seen.Response.Content() == diag.EventStream
	if stream {
		in.seen.Response.FollowStream(&in.stream)
	}
	for {
		n, err := response.Body.Read(chunk[:])
		_, _ = in.seen.Write(chunk[:n])
		if in.capture && len(in.captured) < maxCapture {
			in.captured = append(in.captured, chunk[:n]...)
		}
		done := stream && (in.seen.Response.Answered() || !in.seen.Request.Calls())
		switch {
		case errors.Is(err, io.EOF), err != nil && (done || in.resumable()):
			return nil
		case err != nil:
			return err
		case in.seen.Response.Size > maxReply:
			return errTooLarge
		case done && in.answered.IsZero():
			if in.answered = time.Now(); in.client.lingers.Load() {
				return nil
			}
			defer time.AfterFunc(maxLinger, func() {
				in.client.lingers.Store(true)
				in.cancel()
			}).Stop()
		}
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
func (in *incoming) resume(ctx context.Context, transport http.RoundTripper, s *session) (diag.Outcome, error) {
	last := ""
	for barren := 0; in.resumable(); barren++ {
		switch {
		case in.stream.LastID != last:
			barren = 0
		case barren == maxBarren:
			return diag.Dropped, nil
		}
		wait := in.stream.Retry
		if last != "" {
			wait = max(wait, minPoll+time.Duration(barren)*barrenWait)
		}
		if !pause(ctx, wait) {
			return 0, ctx.Err()
		}
		last = in.stream.LastID
		request := in.client.newRequest(ctx, http.MethodGet, s, &message{}, nil)
		request.Header.Set("Last-Event-Id", last)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return 0, err
		}
		if response.StatusCode != http.StatusOK || diag.ParseContent(response.Header.Get("Content-Type")) != diag.EventStream {
			return refusedResume(request, response), nil
		}
		if err := in.read(response); err != nil {
			return 0, err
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
	switch outcome, _ := get.Judge(); {
	case outcome == diag.SessionNotFound:
		return outcome
	case response.StatusCode == http.StatusTooManyRequests:
		return 0
	}
	return diag.Dropped
}
