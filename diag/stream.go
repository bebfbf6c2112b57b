package diag

import (
	"encoding/json"
	"time"
)

// Stream is how a response arrived over time. Its durations count from the start
// of the request. It covers the first connection, and none that resumed it.
type Stream struct {
	// Lasted is when the stream ended, and Silence how long nothing had arrived by then.
	Lasted  time.Duration `json:"lasted_ns"`
	Silence time.Duration `json:"silence_ns"`
	Ending  Ending        `json:"ending"`
	// Progress counts the progress notifications, from FirstProgress to LastProgress.
	Progress      int           `json:"progress,omitempty"`
	FirstProgress time.Duration `json:"first_progress_ns,omitempty"`
	LastProgress  time.Duration `json:"last_progress_ns,omitempty"`
	// Pings counts the server's pings, which the client answered.
	Pings int `json:"pings,omitempty"`
	// Replies holds the JSON-RPC ids of the first few responses.
	Replies []string `json:"replies,omitempty"`
	// Resumable says that an event had an id, from which a client can resume.
	Resumable  bool `json:"resumable,omitempty"`
	Compressed bool `json:"compressed,omitempty"`
}

// Ending says how a stream ended.
type Ending string

// The endings.
const (
	Left   Ending = "left"   // the client stopped reading
	Closed Ending = "closed" // the server ended the response in good order
	Broken Ending = "broken" // the connection failed before the response had ended
)

// String returns the form in which a stream is saved. It is empty for nil.
func (s *Stream) String() string {
	if s == nil {
		return ""
	}
	text, _ := json.Marshal(s) // none of its types can fail
	return string(text)
}

// ParseStream reads what [Stream.String] wrote, and returns nil for anything else.
func ParseStream(text []byte) *Stream {
	var s Stream
	if json.Unmarshal(text, &s) != nil || s.Ending == "" {
		return nil
	}
	return &s
}
