package wire

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Header names of the transport.
const (
	SessionHeader = "Mcp-Session-Id"
	VersionHeader = "Mcp-Protocol-Version"
)

// Sessionless is the first protocol revision without sessions or a handshake.
const Sessionless = "2026-07-28"

// MaxCallsText is how much of a header or line is searched for store calls. A
// real one is a few kilobytes, and parsing takes many times its size.
const MaxCallsText = 1 << 20

const (
	maxIDs  = 256 // per body; a larger batch is not judged
	maxHead = 512 // bytes kept of an error page, for matching
)

// First returns the first value of a header whose name is in canonical form.
func First(h http.Header, name string) string {
	values := h[name]
	if len(values) > 0 {
		return values[0]
	}
	return ""
}

// Encoded reports whether the header announces a compressed body.
func Encoded(h http.Header) bool {
	encoding := First(h, "Content-Encoding")
	return encoding != "" && !strings.EqualFold(encoding, "identity")
}

// Calls parses the values of X-Mcp-Diag in header and trailer. The last is the
// most complete.
func Calls(values []string) diag.Line {
	if len(values) == 0 {
		return nil
	}
	last := values[len(values)-1]
	return diag.ParseLine([]byte(last[:min(len(last), MaxCallsText)]))
}

// id is a JSON-RPC id. Ids are compared by text, whatever their JSON type.
type id struct{ text, raw string }

// ids is the ids of a body, in order.
type ids struct {
	first    id
	rest     []id
	n        int
	overflow bool
}

func (l *ids) add(m *Message) {
	switch {
	case m.OddID || l.n == maxIDs:
		l.overflow = true
		return
	case l.n == 0:
		l.first = id{m.ID, m.RawID}
	default:
		l.rest = append(l.rest, id{m.ID, m.RawID})
	}
	l.n++
}

func (l *ids) at(i int) id {
	if i == 0 {
		return l.first
	}
	return l.rest[i-1]
}

// covers reports whether each id of other is in l.
func (l *ids) covers(other *ids) bool {
	for i := range other.n {
		found := false
		for j := 0; j < l.n && !found; j++ {
			found = l.at(j).text == other.at(i).text
		}
		if !found {
			return false
		}
	}
	return true
}

// RequestBody learns what a request asks from the bytes written to it.
type RequestBody struct {
	// Message is the first call, or the first notification where there is no call.
	Message Message

	scanner  scanner
	calls    ids
	messages int
	tagged   bool // a message has the member "jsonrpc"
	replies  bool // the client answers a request of the server
}

// Write never fails.
func (b *RequestBody) Write(p []byte) (int, error) {
	b.scanner.scan(p, b.add)
	return len(p), nil
}

func (b *RequestBody) add(m *Message) {
	b.tagged = b.tagged || m.Tagged
	if m.Method == "" && !m.IsResult && !m.IsError {
		return
	}
	b.messages++
	b.replies = b.replies || m.Method == ""
	if m.Method != "" && (b.Message.Method == "" || m.HasID && !b.Message.HasID) {
		b.Message = *m
	}
	if m.Method != "" && m.HasID {
		b.calls.add(m)
	}
}

// Ended reports whether more bytes can teach nothing.
func (b *RequestBody) Ended() bool { return b.scanner.complete() || b.scanner.mode == invalid }

// Known reports whether the body was seen whole and holds JSON-RPC.
func (b *RequestBody) Known() bool { return b.scanner.complete() && b.messages > 0 }

// isJSONRPC reports whether the bytes so far are JSON-RPC. A REST body may have
// a "method" too, so it takes the member "jsonrpc" or a call of one of MCP's methods.
func (b *RequestBody) isJSONRPC() bool {
	unfinished := &b.scanner.message
	return b.tagged || unfinished.Tagged || b.Message.HasID && IsMCPMethod(b.Message.Method)
}

// Calls reports whether the body is known to hold a message that needs a response.
func (b *RequestBody) Calls() bool { return b.Known() && b.Message.HasID }

// IsBatch reports whether the body is an array of messages.
func (b *RequestBody) IsBatch() bool { return b.scanner.stack[0] == inBatch }

// CallIDs returns the ids that need a response, as the client wrote them.
func (b *RequestBody) CallIDs() []json.RawMessage {
	var raw []json.RawMessage
	for i := range b.calls.n {
		raw = append(raw, json.RawMessage(cmp.Or(b.calls.at(i).raw, b.calls.at(i).text)))
	}
	return raw
}

// ResponseBody learns what a response carries from the bytes written to its [Exchange].
type ResponseBody struct {
	// Failure is the first error response, or a result with isError.
	Failure Message
	// Size counts the bytes written.
	Size int64

	status    int
	content   diag.Content
	scanner   scanner
	events    events
	answers   ids
	anonymous bool   // an error that answers no id
	head      []byte // the start of an error, or of text that is not JSON
	requests  []Message

	challenges bool // the header has WWW-Authenticate
	// eventAnswers says that the event in hand holds a response.
	eventAnswers bool
	// undelivered says why a client would not get the stream's last response.
	undelivered diag.Reason
	// nullError says that a result has the member "error" beside it, which the TypeScript client rejects.
	nullError bool
	// untyped and uncacheable say that a result lacks members that 2026-07-28 added.
	untyped, uncacheable bool
}

// Status returns the HTTP status.
func (b *ResponseBody) Status() int { return b.status }

// Content returns the class of the content type.
func (b *ResponseBody) Content() diag.Content { return b.content }

func (b *ResponseBody) scan(p []byte) {
	if b.status >= http.StatusBadRequest {
		b.keep(p)
	}
	if b.content == diag.EventStream {
		b.events.scan(p, b.scanData, b.endEvent)
	} else {
		b.scanData(p)
	}
}

func (b *ResponseBody) endEvent() {
	switch {
	case !b.eventAnswers:
	case b.events.isMessage():
		b.undelivered = 0
	default:
		b.undelivered = diag.ForeignEvent
	}
	b.eventAnswers = false
	b.scanner.reset()
}

func (b *ResponseBody) scanData(p []byte) {
	b.scanner.scan(p, b.add)
	if b.scanner.mode == invalid && b.status < http.StatusBadRequest {
		b.keep(p)
	}
}

func (b *ResponseBody) keep(p []byte) {
	b.head = append(b.head, p[:min(len(p), maxHead-len(b.head))]...)
}

func (b *ResponseBody) add(m *Message) {
	if m.Method != "" && m.HasID && b.events.resumption != nil {
		b.requests = append(b.requests, *m)
	}
	if m.Method != "" || !m.IsResult && !m.IsError {
		return
	}
	if b.content == diag.EventStream {
		b.eventAnswers, b.undelivered = true, diag.UnfinishedEvent
	}
	if !m.IsError && !b.scanner.shallow {
		b.nullError = b.nullError || m.NullError
		b.untyped = b.untyped || !m.Typed
		b.uncacheable = b.uncacheable || m.Complete && (!m.HasTTL || !m.HasScope)
	}
	if (m.IsError || m.ToolError) && !b.Failure.IsError {
		b.Failure = *m
	}
	// SDKs fill in these two where they cannot name the request.
	if m.HasID && (!m.IsError || m.ID != "" && m.ID != "server-error") {
		b.answers.add(m)
	} else if m.IsError {
		b.anonymous = true
	}
}

// Answered reports whether a JSON-RPC response has passed.
func (b *ResponseBody) Answered() bool { return b.answers.n > 0 || b.answers.overflow || b.anonymous }

// Delivered reports whether a response has passed, along with the end of its event if it has one.
func (b *ResponseBody) Delivered() bool { return b.Answered() && b.undelivered != diag.UnfinishedEvent }

// HasEventID reports whether the body is an event stream that a client could resume.
func (b *ResponseBody) HasEventID() bool { return b.events.sawID }

// BetweenEvents reports whether the body is an event stream with no event open.
func (b *ResponseBody) BetweenEvents() bool { return b.content == diag.EventStream && !b.events.open }
