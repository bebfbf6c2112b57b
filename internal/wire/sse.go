package wire

import (
	"bytes"
	"strconv"
	"time"
)

// maxEventID bounds the value of an event's id or retry field.
const maxEventID = 8 << 10

// events is the parser of server-sent events. It passes each event's data on
// without holding it.
type events struct {
	name    [6]byte // of the field in hand
	nameLen int
	inValue bool // past the name
	afterCR bool
	open    bool // inside an event
	hasID   bool // the event in hand has an id
	sawID   bool // a whole event had an id, so the client can resume the stream
	sawJSON bool // a line began like JSON, where a field's name belongs
	// eventType is the start of the value of the event's field "event".
	eventType    [len(" message") + 1]byte
	eventTypeLen int
	// resumption is nil unless the caller wants the values of those fields.
	resumption *Resumption
}

// Resumption is what a client needs to resume an event stream.
type Resumption struct {
	// LastID is the id of the last whole event that had one.
	LastID string
	// Retry is how long the server asked the client to wait.
	Retry time.Duration

	value []byte // of the field in hand
	id    string // of the event in hand
}

func (e *events) is(name string) bool { return string(e.name[:e.nameLen]) == name }

// isMessage reports whether the event in hand is of the only type that MCP clients read.
func (e *events) isMessage() bool {
	name := bytes.TrimPrefix(e.eventType[:e.eventTypeLen], []byte(" "))
	return len(name) == 0 || string(name) == "message"
}

// scan calls data with the pieces of each event's data, and end at the close of each event.
func (e *events) scan(p []byte, data func([]byte), end func()) {
	for len(p) > 0 {
		c, afterCR := p[0], e.afterCR
		e.afterCR = c == '\r'
		switch {
		case c == '\n' && afterCR:
		case c == '\n' || c == '\r':
			if e.nameLen > 0 || e.inValue {
				e.endField()
			} else {
				end()
				e.endEvent()
			}
		case e.inValue:
			piece := restOfLine(p)
			switch r := e.resumption; {
			case e.is("data"):
				data(piece)
			case e.is("event"):
				e.eventTypeLen += copy(e.eventType[e.eventTypeLen:], piece)
			case r != nil:
				r.value = append(r.value, piece[:min(len(piece), maxEventID-len(r.value))]...)
			}
			p = p[len(piece):]
			continue
		case c == ':':
			e.inValue, e.open = true, true
			if e.is("event") {
				e.eventTypeLen = 0
			}
		case c >= 0x80: // a byte order mark
		case e.nameLen < len(e.name):
			e.sawJSON = e.sawJSON || e.nameLen == 0 && (c == '{' || c == '[')
			e.name[e.nameLen] = c
			e.nameLen++
			e.open = true
		}
		p = p[1:]
	}
}

// restOfLine returns some of the bytes before the next line end.
func restOfLine(p []byte) []byte {
	line := p[:min(len(p), 4096)] // so that a stream with one kind of line end stays linear
	if i := bytes.IndexByte(line, '\n'); i >= 0 {
		line = line[:i]
	}
	if i := bytes.IndexByte(line, '\r'); i >= 0 {
		line = line[:i]
	}
	return line
}

func (e *events) endField() {
	e.hasID = e.hasID || e.is("id")
	r := e.resumption
	if r != nil {
		value := bytes.TrimPrefix(r.value, []byte(" "))
		switch {
		case e.is("id"):
			r.id = string(value)
		case e.is("retry"):
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		}
		r.value = r.value[:0]
	}
	e.nameLen, e.inValue = 0, false
}

// endEvent takes the event's id. The id of an event that was cut off must not
// count, or the server would not send that event again.
func (e *events) endEvent() {
	if e.hasID && e.resumption != nil {
		e.resumption.LastID = e.resumption.id
	}
	e.sawID = e.sawID || e.hasID
	e.open, e.hasID, e.eventTypeLen = false, false, 0
}

// FollowStream is called before each event stream that is written to the
// exchange: the response, and those that resume it. It drops an event that the
// stream before left unfinished, and keeps r up to date.
func (b *ResponseBody) FollowStream(r *Resumption) {
	r.value = r.value[:0]
	b.events = events{sawID: b.events.sawID, resumption: r}
	b.scanner.reset()
	b.eventAnswers = false
}

// TakeRequests returns the server's own requests that a followed stream has
// carried since the last call.
func (b *ResponseBody) TakeRequests() []Message {
	requests := b.requests
	b.requests = nil
	return requests
}

// EventData returns the data of each event in a stream, even of an unfinished last one.
func EventData(stream []byte) [][]byte {
	var all [][]byte
	var data []byte
	end := func() {
		if len(data) > 0 {
			all, data = append(all, data), nil
		}
	}
	new(events).scan(stream, func(piece []byte) { data = append(data, piece...) }, end)
	end()
	return all
}
