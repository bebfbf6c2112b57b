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
	maxLinger  = 100 * time.Millisecond
	maxResumes = 3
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
// sent an event id. If that fails, the outcome stays unknown.
func (in *incoming) resume(ctx context.Context, transport http.RoundTripper, s *session) {
	for range maxResumes {
		if len(in.tail) == 0 {
			return
		}
		if _, reason := in.seen.Judge(); reason != diag.Resumable {
			return
		}
		fields := map[string]string{}
		for _, m := range resumeField.FindAllSubmatch(in.tail, -1) {
			fields[string(m[1])] = string(m[2])
		}
		ms, _ := strconv.ParseUint(fields["retry"], 10, 32)
		if fields["id"] == "" || !pause(ctx, time.Duration(ms)*time.Millisecond) {
			return
		}
		request := in.client.newRequest(ctx, http.MethodGet, s, &message{}, nil)
		request.Header.Set("Last-Event-Id", fields["id"])
		response, err := transport.RoundTrip(request)
		if err != nil {
			return
		}
		if response.StatusCode != http.StatusOK || diag.ParseContent(response.Header.Get("Content-Type")) != diag.EventStream {
			_ = response.Body.Close()
			return
		}
		if in.tail = in.tail[:0]; in.read(response) != nil {
			return
		}
	}
}
