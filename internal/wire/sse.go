package wire

import "bytes"

// events splits a stream of server-sent events, and passes each one's data on
// without holding it.
type events struct {
	field   [6]byte
	n       int  // bytes of the field's name so far
	inValue bool // past the name
	afterCR bool
	open    bool // inside an event
	sawID   bool // the client can resume the stream
}

func (e *events) is(name string) bool { return string(e.field[:e.n]) == name }

// scan calls data with the pieces of each event's data, and end after each event.
func (e *events) scan(p []byte, data func([]byte), end func()) {
	for len(p) > 0 {
		c, afterCR := p[0], e.afterCR
		e.afterCR = c == '\r'
		switch {
		case c == '\n' && afterCR:
		case c == '\n' || c == '\r':
			if e.open = e.n > 0 || e.inValue; !e.open {
				end()
			}
			e.n, e.inValue = 0, false
		case e.inValue:
			line := p[:min(len(p), 4096)] // so that a stream with one kind of line end stays linear
			if i := bytes.IndexByte(line, '\n'); i >= 0 {
				line = line[:i]
			}
			if i := bytes.IndexByte(line, '\r'); i >= 0 {
				line = line[:i]
			}
			if e.is("data") {
				data(line)
			}
			p = p[len(line):]
			continue
		case c == ':':
			e.inValue, e.open = true, true
			e.sawID = e.sawID || e.is("id")
		case c >= 0x80: // a byte order mark
		case e.n < len(e.field):
			e.field[e.n] = c
			e.n++
			e.open = true
		}
		p = p[1:]
	}
}
