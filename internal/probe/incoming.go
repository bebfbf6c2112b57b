package probe

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"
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
	resumeField = regexp.MustCompile(`(?m)^(id|retry): ?([^\r\n]*)`)
)

// incoming is a response on its way in.
type incoming struct {
	client   *client
	cancel   context.CancelFunc
	seen     wire.Exchange
	capture  bool
	captured []byte
	tail     []byte    // the last of a stream that has not answered yet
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
	for {
		n, err := response.Body.Read(chunk[:])
		_, _ = in.seen.Write(chunk[:n])
		if in.capture && len(in.captured) < maxCapture {
			in.captured = append(in.captured, chunk[:n]...)
		}
		done := stream && (in.seen.Response.Answered() || !in.seen.Request.Calls())
		if stream && !done {
			in.tail = append(in.tail[max(0, len(in.tail)-1024):], chunk[max(0, n-1024):n]...)
		}
		switch {
		case errors.Is(err, io.EOF), err != nil && done:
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

// resume follows a stream that the server closed early, as it may once it has
// sent an event id. If the response cannot be had that way, it returns the
// outcome or the error that says why.
func (in *incoming) resume(ctx context.Context, transport http.RoundTripper, s *session) (diag.Outcome, error) {
	if len(in.tail) == 0 { // most replies: no stream, or one that answered at once
		return 0, nil
	}
	fields := map[string]string{}
	for barren := 0; ; barren++ {
		if _, reason := in.seen.Judge(); reason != diag.Resumable {
			return 0, nil
		}
		last := fields["id"]
		for _, m := range resumeField.FindAllSubmatch(in.tail, -1) {
			fields[string(m[1])] = string(m[2])
		}
		switch {
		case fields["id"] == "":
			return 0, nil
		case fields["id"] != last:
			barren = 0
		case barren == maxBarren:
			return diag.Dropped, nil
		}
		ms, _ := strconv.ParseUint(fields["retry"], 10, 32)
		wait := time.Duration(ms) * time.Millisecond
		if last != "" {
			wait = max(wait, minPoll+time.Duration(barren)*barrenWait)
		}
		if !pause(ctx, wait) {
			return 0, ctx.Err()
		}
		request := in.client.newRequest(ctx, http.MethodGet, s, &message{}, nil)
		request.Header.Set("Last-Event-Id", fields["id"])
		response, err := transport.RoundTrip(request)
		if err != nil {
			return 0, err
		}
		if response.StatusCode != http.StatusOK || diag.ParseContent(response.Header.Get("Content-Type")) != diag.EventStream {
			return refusedResume(request, response), nil
		}
		in.tail = in.tail[:0]
		if err := in.read(response); err != nil {
			return 0, err
		}
	}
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
