package proxy

import (
	"net/http"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// minTimed is how long an exchange must last for its timing to be recorded. No timer or buffer shows in less.
const minTimed = 250 * time.Millisecond

// stopwatch notes when the parts of a call's first response arrive.
type stopwatch struct {
	stream       diag.Stream
	start, heard time.Time
	// The last pause in the response lasted from pausedAt to resumedAt.
	pausedAt, resumedAt time.Time
}

// partingFlush is how near to a stream's end its last bytes are no sign of
// life. A gateway that times out passes on what it has buffered, and then closes.
const partingFlush = 20 * time.Millisecond

func (s *stopwatch) begin(at time.Time) { s.start, s.heard = at, at }

// hear notes a sign of life. A gateway's error is none.
func (s *stopwatch) hear(status int) {
	if status >= http.StatusBadRequest {
		return
	}
	now := time.Now()
	if now.Sub(s.heard) > partingFlush {
		s.pausedAt, s.resumedAt = s.heard, now
	}
	s.heard = now
}

// progress notes a progress notification.
func (s *stopwatch) progress() {
	if s.stream.Ending != "" {
		return
	}
	s.stream.Progress, s.stream.LastProgress = s.stream.Progress+1, time.Since(s.start)
	if s.stream.Progress == 1 {
		s.stream.FirstProgress = s.stream.LastProgress
	}
}

// stop notes the first ending.
func (s *stopwatch) stop(how ending, resumable bool) {
	if s.stream.Ending != "" || s.start.IsZero() {
		return
	}
	s.stream.Lasted, s.stream.Silence, s.stream.Resumable = time.Since(s.start), time.Since(s.heard), resumable
	if time.Since(s.resumedAt) < partingFlush {
		s.stream.Silence = time.Since(s.pausedAt)
	}
	switch how {
	case clientLeft:
		s.stream.Ending = diag.Left
	case brokeOff:
		s.stream.Ending = diag.Broken
	default:
		s.stream.Ending = diag.Closed
	}
}

// reading returns what was noted, or nil if it says nothing.
func (s *stopwatch) reading() *diag.Stream {
	if s.stream.Lasted < minTimed {
		return nil
	}
	stream := s.stream
	return &stream
}
