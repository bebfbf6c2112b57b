package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-faster/jx"
)

const (
	blockSize = 1 << 20
	// maxBlock is the longest line that is decoded in memory. A longer one is streamed.
	maxBlock = 16 << 20
)

// splitter cuts a text into records. Records of one line go to the workers in
// blocks; one that spans lines, or is huge, is streamed where it stands.
type splitter struct {
	src    io.Reader
	err    error // of src, once block holds all that came before it
	block  []byte
	unread []byte // the end of block
	line   int    // the number of the line at which unread begins
	pool   *workers
}

// fill moves what is unread to a new block and reads on. It returns the old block.
func (s *splitter) fill(size int) (old []byte) {
	old, s.block = s.block, append(s.pool.buffer(size), s.unread...)
	for len(s.block) < cap(s.block) && s.err == nil {
		var n int
		n, s.err = s.src.Read(s.block[len(s.block):cap(s.block)])
		s.block = s.block[:len(s.block)+n]
	}
	if s.unread = s.block; s.err != nil {
		s.unread = bytes.TrimSuffix(s.block, []byte("\ufffd")) // what is left of a UTF-16 character that was cut in two
	}
	return old
}

func (s *splitter) take(n int) []byte {
	taken := s.unread[:n]
	s.unread, s.line = s.unread[n:], s.line+bytes.Count(taken, newline)
	return taken
}

var newline = []byte{'\n'}

func (in *input) readJSON(src io.Reader) error {
	s := &splitter{src: src, line: 1, pool: in.startWorkers()}
	defer s.pool.wait()
	inline, stream := in.newDecoder(), jx.Decode(nil, headSize)
	s.fill(2 * headSize)
	for !in.stopped() && (len(s.unread) > 0 || s.err == nil) {
		n, multiline := wholeLines(s.unread, s.err != nil)
		first, last := s.line, s.err != nil && !multiline
		lines := s.take(n)
		if multiline || n == 0 && len(s.unread) >= maxBlock {
			inline.lines(lines, first, false)
			s.streamRecord(inline, stream)
			in.keep(inline)
			continue
		}
		old := s.block
		if s.err == nil {
			s.fill(max(blockSize, min(4*len(s.unread), maxBlock+blockSize)))
			last = s.err != nil && len(bytes.TrimSpace(s.unread)) == 0
		}
		s.pool.jobs <- func(d *decoder) {
			d.lines(lines, first, last)
			s.pool.recycle(old)
		}
	}
	if errors.Is(s.err, io.EOF) {
		return nil
	}
	return s.err
}

// trim also removes the byte order marks of files that were joined.
func trim(line []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
}

// opensJSON tells a record, or the start of one, from a log line such as "[INFO] ready" or "[{a 1}]".
func opensJSON(line []byte) bool {
	rest := bytes.TrimLeft(line, "[] \t")
	if len(line) == 0 || line[0] == ']' || len(rest) > 0 && rest[0] != '{' {
		return false
	}
	rest = bytes.TrimSpace(rest[min(len(rest), 1):])
	return len(rest) == 0 || rest[0] == '"' || rest[0] == '}'
}

// wholeLines returns the length of the lines at the start of b that stand on
// their own, and whether a record of several lines follows them.
func wholeLines(b []byte, atEnd bool) (n int, multiline bool) {
	for n < len(b) {
		end := len(b)
		if i := bytes.IndexByte(b[n:], '\n'); i >= 0 {
			end = n + i + 1
		} else if !atEnd {
			break
		}
		if line := trim(b[n:end]); opensJSON(line) && line[len(line)-1] != line[0]+2 { // '}' and ']' are two past their openers
			// A line that its neighbour resembles was cut short, and does not go on.
			const likeness = 8
			if len(b)-end < likeness && !atEnd && n > 0 {
				break
			}
			if len(line) < likeness || !bytes.HasPrefix(b[end:], line[:likeness]) {
				return n, true
			}
		}
		n = end
	}
	return n, false
}

// lines decodes records of one line each. With last set, nothing follows them.
// Only its own damage stops it, since another worker's may lie further on.
func (d *decoder) lines(block []byte, number int, last bool) {
	for d.hurt = false; len(block) > 0 && (!d.hurt || !d.in.stopped()); number++ {
		var line []byte
		line, block, _ = bytes.Cut(block, newline)
		if line = trim(line); len(line) == 0 {
			continue
		}
		d.line = number
		at, final := place{"line", number}, last && len(bytes.TrimSpace(block)) == 0
		if opensJSON(line) {
			d.records(line, at, final)
		} else if !d.otherOutput(line, final) && len(d.strays) < maxDamage {
			d.strays = append(d.strays, problem{at, errNotJSON, final})
		}
	}
}

// records decodes a line that holds nothing but JSON.
func (d *decoder) records(line []byte, at place, last bool) {
	j := jx.GetDecoder()
	defer jx.PutDecoder(j)
	j.ResetBytes(line)
	err := d.value(j, 0)
	for err == nil && j.Next() != jx.Invalid {
		err = d.value(j, 0)
	}
	if err == nil && j.Skip() != io.EOF { //nolint:errorlint // jx returns it bare at the end of the input
		err = errNotJSON
	}
	if err != nil {
		d.damaged(at, err, last)
	}
}

var stdouttraceKey = []byte(`"SpanContext"`)

// otherOutput reports whether a line of text holds a span behind a prefix, as
// "docker compose logs" adds one, or a log record.
func (d *decoder) otherOutput(line []byte, last bool) bool {
	before, _, isSpan := bytes.Cut(line, stdouttraceKey)
	if !isSpan {
		return d.logLine(line)
	}
	at := place{"line", d.line}
	if start := bytes.Index(before, []byte(`{"`)); start >= 0 {
		d.records(line[start:], at, last)
	} else {
		d.problem(at, errors.New("not valid JSON: a span without its beginning; if spans are indented, remove the other output"), false)
	}
	return true
}

var errNotJSON = errors.New("not valid JSON")

// damaged reports a record that does not parse. The parser's own message may
// quote the input, so it is not passed on.
func (d *decoder) damaged(at place, err error, last bool) {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	if err.Error() == "depth: maximum" { // jx does not export it
		err = errNesting
	}
	switch {
	case errors.Is(err, errNesting) || errors.Is(err, errLongString):
		d.in.broken.Store(true)
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		err = fmt.Errorf("the record ends early: %w", io.ErrUnexpectedEOF)
	default:
		err = errNotJSON
	}
	d.problem(at, err, last)
}

// problem reports damage in the block in hand.
func (d *decoder) problem(at place, err error, last bool) {
	d.hurt = true
	d.in.problem(at, err, last)
}

var (
	errNesting    = fmt.Errorf("JSON nested more than %d deep", maxNesting)
	errLongString = fmt.Errorf("a line, string or HAR entry longer than %d MiB", maxLine>>20)
)

// streamRecord decodes the record at the start of what is unread.
func (s *splitter) streamRecord(d *decoder, j *jx.Decoder) {
	start := bytes.TrimLeft(s.unread, " \t\r\ufeff")
	s.take(len(s.unread) - len(start))
	d.line = s.line
	record := &recordReader{s: s, decoder: d}
	err := errLongString
	if firstLine, _, _ := bytes.Cut(start, newline); opensJSON(bytes.TrimSpace(firstLine)) {
		j.Reset(record)
		if err = d.value(j, 0); err == nil {
			return
		}
	}
	if record.err != nil {
		err = record.err
	}
	if d.in.stopped() {
		return
	}
	// The parser stopped within the last piece that it was given.
	d.damaged(place{"near line", max(d.line, s.line-record.lines)}, err, s.err != nil && len(s.unread) == 0)
	if !d.in.stopped() {
		s.skipToRecord()
	}
}

// skipToRecord moves on to a line that begins with a brace.
func (s *splitter) skipToRecord() {
	for {
		if i := bytes.Index(s.unread, []byte("\n{")); i >= 0 {
			s.take(i + 1)
			return
		}
		if s.take(len(s.unread)); s.err != nil {
			return
		}
		s.pool.recycle(s.fill(blockSize))
	}
}

// recordReader reads one JSON value, and leaves what follows it unread.
type recordReader struct {
	s        *splitter
	decoder  *decoder
	depth    int
	inString bool
	escaped  bool
	run      int // bytes since the last bracket or quote
	held     int // bytes of a value that the decoder keeps whole
	lines    int // in the last piece
	ended    bool
	err      error
}

var landmarks = [256]bool{'"': true, '\\': true, '{': true, '}': true, '[': true, ']': true}

func (r *recordReader) Read(p []byte) (int, error) {
	s := r.s
	if len(s.unread) == 0 && s.err == nil && !r.ended {
		r.decoder.in.keep(r.decoder)
		s.pool.recycle(s.fill(blockSize))
	}
	if r.ended || r.err != nil || len(s.unread) == 0 || r.decoder.in.stopped() {
		return 0, io.EOF
	}
	piece := s.unread[:min(len(s.unread), len(p), 4<<10)]
	line := s.line
	n := copy(p, s.take(r.scan(piece)))
	r.lines = s.line - line
	return n, nil
}

// scan returns how much of piece belongs to the value.
func (r *recordReader) scan(piece []byte) int {
	i := 0
	if r.escaped {
		r.escaped, i = false, 1
	}
	r.run += len(piece)
	if r.held += len(piece); !r.decoder.holding {
		r.held = 0
	}
	for ; i < len(piece); i++ {
		switch c := piece[i]; {
		case !landmarks[c]:
		case c == '"':
			r.inString, r.run = !r.inString, 0
		case c == '\\':
			i++
			r.escaped = i == len(piece)
		case r.inString:
		case c == '{' || c == '[':
			r.depth++
		default:
			if r.depth--; r.depth == 0 {
				r.ended = true
				return i + 1
			}
			r.run = 0
		}
	}
	if max(r.run, r.held) > maxLine {
		r.err = errLongString
	}
	return len(piece)
}
