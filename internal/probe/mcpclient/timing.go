package mcpclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const (
	// maxTimedEvent is the largest event that is looked into. Progress and pings are far smaller.
	maxTimedEvent = 1 << 20
	maxReplies    = 8
)

// timing notes when the parts of a response arrive. A nil one notes nothing.
type timing struct {
	stream       diag.Stream
	start, heard time.Time
	// answered says that a status line came, and isStream that an event stream follows it.
	answered, isStream bool
	pending            []byte // the start of an event
}

func newTiming(start time.Time) *timing { return &timing{start: start, heard: start} }

// header takes the result of a round trip.
func (t *timing) header(ctx context.Context, response *http.Response, err error) {
	switch {
	case t == nil:
	case err != nil:
		t.end(ctx, err)
	default:
		t.answered, t.stream.Compressed = true, response.Uncompressed
		t.isStream = diag.ParseContent(wire.First(response.Header, "Content-Type")) == diag.EventStream
		// A gateway's error is no sign of life from the server.
		if response.StatusCode < http.StatusBadRequest {
			t.heard = time.Now()
		}
	}
}

// body takes the result of a read.
func (t *timing) body(ctx context.Context, p []byte, err error) {
	if t == nil || t.stream.Ending != "" {
		return
	}
	if t.isStream && len(p) > 0 {
		t.heard = time.Now()
		t.scan(p)
	}
	if err != nil {
		t.end(ctx, err)
	}
}

// scan looks into the events that p completes.
func (t *timing) scan(p []byte) {
	from := max(0, len(t.pending)-1)
	t.pending = append(t.pending, bytes.ReplaceAll(p, []byte("\r"), nil)...)
	last := bytes.LastIndex(t.pending[from:], []byte("\n\n"))
	if last >= 0 {
		for _, data := range wire.EventData(t.pending[:from+last+2]) {
			t.event(data)
		}
		t.pending = t.pending[from+last+2:]
	}
	if len(t.pending) > maxTimedEvent {
		t.pending = nil
	}
}

func (t *timing) event(data []byte) {
	var message struct {
		Method string
		ID     json.RawMessage
	}
	s := &t.stream
	switch {
	case json.Unmarshal(data, &message) != nil:
	case message.Method == "notifications/progress":
		s.Progress, s.LastProgress = s.Progress+1, t.heard.Sub(t.start)
		if s.Progress == 1 {
			s.FirstProgress = s.LastProgress
		}
	case message.Method == Ping.Method:
		s.Pings++
	case message.Method == "" && message.ID != nil && len(s.Replies) < maxReplies:
		s.Replies = append(s.Replies, wire.Printable(strings.Trim(string(message.ID), `"`)))
	}
}

// end notes the first ending. Without an error, the client stopped reading.
func (t *timing) end(ctx context.Context, err error) {
	s := &t.stream
	switch {
	case s.Ending != "":
		return
	case err == nil || ctx.Err() != nil:
		s.Ending = diag.Left
	case errors.Is(err, io.EOF) && t.answered:
		s.Ending = diag.Closed
	default:
		s.Ending = diag.Broken
	}
	s.Lasted, s.Silence = time.Since(t.start), time.Since(t.heard)
}

// finish returns what was noted.
func (t *timing) finish(ctx context.Context, resumable bool) *diag.Stream {
	if t == nil {
		return nil
	}
	t.end(ctx, nil)
	stream := t.stream
	stream.Resumable = resumable
	return &stream
}
