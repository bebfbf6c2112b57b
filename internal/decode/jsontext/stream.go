package jsontext

import (
	"bytes"
	"cmp"
	"io"

	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// pieceSize is how much the parser gets at once, and so how closely damage is located.
const pieceSize = 4 << 10

// streamRecord decodes the record at the start of what is unread.
func (s *splitter) streamRecord(d *Decoder, j *jx.Decoder) {
	start := bytes.TrimLeft(s.unread, " \t\r\ufeff")
	s.take(len(s.unread) - len(start))
	d.Line = s.line
	record := &recordReader{splitter: s, decoder: d}
	firstLine, _, _ := bytes.Cut(start, newline)
	err := errLongString
	if opensJSON(bytes.TrimSpace(firstLine)) {
		j.Reset(record)
		err = d.value(j, 0)
	}
	if err == nil || d.Input.Stopped() {
		return
	}
	// The parser stopped within the last piece that it was given.
	at := intake.Place{Unit: "near line", Number: max(d.Line, s.line-record.lines), Last: record.ranOut}
	d.syntaxError(at, cmp.Or(record.err, err))
	if !d.Input.Stopped() {
		s.skipToRecord()
	}
}

// recordReader reads one JSON value, and leaves what follows it unread.
type recordReader struct {
	splitter *splitter
	decoder  *Decoder
	extent
	held   int  // bytes of a value that the decoder keeps whole
	lines  int  // in the last piece
	ranOut bool // the parser asked for more, and the input has ended
}

func (r *recordReader) Read(p []byte) (int, error) {
	s := r.splitter
	if len(s.unread) == 0 && s.err == nil && !r.ended {
		s.pool.Recycle(s.fill(blockSize))
	}
	if r.ended || r.err != nil || len(s.unread) == 0 || r.decoder.Input.Stopped() {
		r.ranOut = !r.ended && len(s.unread) == 0
		return 0, io.EOF
	}
	piece := s.unread[:min(len(s.unread), len(p), pieceSize)]
	line := s.line
	n := copy(p, s.take(r.scan(piece)))
	r.lines = s.line - line
	r.decoder.Scanned(r.marks)
	r.marks = 0
	if err := r.decoder.Step(); err != nil {
		return 0, err
	}
	r.held += n
	if !r.decoder.Holding {
		r.held = 0
	}
	if max(r.token, r.held) > limit.Line {
		r.err = errLongString
	}
	return n, nil
}

// extent finds the end of a JSON value by its brackets and quotes.
type extent struct {
	depth    int
	inString bool
	escaped  bool
	token    int // roughly the bytes since the last closing bracket or quote
	marks    int // the quotes and opening brackets met, as a measure of the parser's work
	ended    bool
	err      error
}

var landmarks = [256]bool{'"': true, '\\': true, '{': true, '}': true, '[': true, ']': true}

// scan returns how much of piece belongs to the value.
func (e *extent) scan(piece []byte) int {
	i := 0
	if e.escaped {
		e.escaped, i = false, 1
	}
	e.token += len(piece)
	for ; i < len(piece); i++ {
		switch c := piece[i]; {
		case !landmarks[c]:
		case c == '\\':
			i++
			e.escaped = i == len(piece)
		case c == '"':
			e.inString, e.token = !e.inString, 0
			e.marks++
		case e.inString:
		case c == '{' || c == '[':
			e.depth++
			e.marks++
			if e.depth > limit.Nesting {
				e.err = errNesting
				return i + 1
			}
		default:
			e.depth, e.token = e.depth-1, 0
			if e.depth == 0 {
				e.ended = true
				return i + 1
			}
		}
	}
	return len(piece)
}

// checkNesting returns errNesting if a line is nested past the limit.
func checkNesting(line []byte) error {
	var e extent
	for len(line) > 0 && e.err == nil {
		line = line[e.scan(line):]
	}
	return e.err
}
