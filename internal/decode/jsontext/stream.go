package jsontext

import (
	"bytes"
	"cmp"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// pieceSize is the unit in which a streamed record is given up. Its damage is
// reported at the start of a piece, and the search for the next record begins at the end.
const pieceSize = 4 << 10

// streamRecord decodes the record at the start of what is unread.
func (s *splitter) streamRecord(d *Decoder) {
	start := s.unread
	if len(start) > 0 && start[0] != '{' {
		start = bytes.TrimLeft(start, " \t\r\ufeff")
	}
	s.take(len(s.unread) - len(start))
	d.Line = s.line
	firstLine, _, _ := bytes.Cut(start, newline)
	if !opensJSON(bytes.TrimSpace(firstLine)) {
		d.syntaxError(intake.Place{Unit: "near line", Number: d.Line}, errLongString)
		return
	}
	record, j := &s.record, &d.scanner
	*record = stream{splitter: s, decoder: d}
	j.Reset(s.unread, record)
	err := d.value(j)
	if err == nil || d.Input.Stopped() {
		record.take(j.Pos())
		return
	}
	at := record.giveUp()
	d.syntaxError(at, cmp.Or(record.err, err))
	if !d.Input.Stopped() {
		s.skipToRecord()
	}
}

// stream is the source of one record. The scanner's window is what the splitter has not read.
type stream struct {
	splitter *splitter
	decoder  *Decoder
	fresh    int  // where the bytes begin that the last Slide added
	blank    int  // the bytes passed since the last closing bracket or quote
	ranOut   bool // the scanner asked for more, and the input has ended
	err      error
}

// take moves past bytes that have been decoded, and counts the work.
func (r *stream) take(n int) {
	d := r.decoder
	r.splitter.take(n)
	d.Scanned(d.scanner.Marks)
	d.scanner.Marks = 0
	d.Tick()
}

// Slide implements [jsonval.Source].
func (r *stream) Slide(n int) (window []byte, moved bool) {
	s, in := r.splitter, r.decoder.Input
	if s.err != nil {
		r.ranOut = true
		return nil, false
	}
	r.blank += n
	last := bytes.LastIndexAny(s.unread[:n], `"]}`)
	if last >= 0 {
		r.blank = n - last
	}
	_ = r.decoder.Flush() // Stopped tells of a limit
	if max(r.blank, len(s.unread)-n) > limit.Line {
		r.err = errLongString
	}
	if r.err != nil || in.Stopped() {
		return nil, false
	}
	in.CaughtUp()
	r.take(n)
	r.fresh = len(s.unread)
	// A long string doubles the window, up to the limit.
	add := min(max(blockSize-r.fresh, r.fresh), limit.Line+pieceSize-r.fresh)
	s.pool.Recycle(s.fill(r.fresh + add - add%pieceSize))
	return s.unread, true
}

// giveUp moves to the end of the piece in which the scanner has failed, or of
// the record if that comes first. It returns the place of the damage.
func (r *stream) giveUp() intake.Place {
	s, j := r.splitter, &r.decoder.scanner
	pos, fault := min(j.Pos(), len(s.unread)), min(j.Fault(), len(s.unread)-1)
	start := r.fresh + max(fault-r.fresh, 0)/pieceSize*pieceSize
	at := intake.Place{Unit: "near line", Number: s.line + bytes.Count(s.unread[:start], newline), Last: r.ranOut}
	rest := extent{depth: j.Depth()}
	r.take(pos + rest.scan(s.unread[pos:max(pos, min(start+pieceSize, len(s.unread)))]))
	r.err = cmp.Or(r.err, rest.err)
	return at
}

// extent finds the end of a damaged JSON value by its brackets and quotes.
type extent struct {
	depth int
	err   error
}

// scan returns how much of text belongs to the value. Text must not begin within a string.
func (e *extent) scan(text []byte) int {
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			e.depth++
			if e.depth > limit.Nesting {
				e.err = jsonval.ErrNesting
				return i + 1
			}
		case c == '}' || c == ']':
			e.depth--
			if e.depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

// checkNesting returns an error if a line is nested past the limit.
func checkNesting(line []byte) error {
	var e extent
	for len(line) > 0 && e.err == nil {
		line = line[e.scan(line):]
	}
	return e.err
}
