package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/go-faster/jx"
)

const (
	blockSize = 1 << 20
	// maxBlock is the longest line that is decoded in memory. A longer one is streamed.
	maxBlock = 16 << 20
)

// workers decodes blocks on every core, and recycles their memory.
type workers struct {
	jobs chan func(*decoder)
	free chan []byte
	done sync.WaitGroup
}

func (in *input) startWorkers() *workers {
	n := min(runtime.GOMAXPROCS(0), 16)
	w := &workers{jobs: make(chan func(*decoder)), free: make(chan []byte, n+2)}
	for range n {
		w.done.Go(func() {
			var d *decoder
			for job := range w.jobs {
				if d == nil {
					d = in.newDecoder()
				}
				job(d)
				in.keep(d)
			}
		})
	}
	return w
}

func (w *workers) buffer(size int) []byte {
	select {
	case b := <-w.free:
		if cap(b) >= size {
			return b[:0]
		}
	default:
	}
	return make([]byte, 0, size)
}

func (w *workers) recycle(b []byte) {
	select {
	case w.free <- b:
	default:
	}
}

func (w *workers) wait() {
	close(w.jobs)
	w.done.Wait()
}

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
	s.unread = s.block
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

// opensJSON tells a record from a log line such as "[INFO] ready".
func opensJSON(line []byte) bool {
	if len(line) == 0 || line[0] != '{' && line[0] != '[' {
		return false
	}
	rest := bytes.TrimSpace(line[1:min(len(line), 256)])
	return len(rest) == 0 || line[0] == '{' && (rest[0] == '"' || rest[0] == '}') || line[0] == '[' && (rest[0] == '{' || rest[0] == '[' || rest[0] == ']')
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
func (d *decoder) lines(block []byte, number int, last bool) {
	j := jx.GetDecoder()
	defer jx.PutDecoder(j)
	for ; len(block) > 0 && !d.in.stopped(); number++ {
		var line []byte
		line, block, _ = bytes.Cut(block, newline)
		if line = trim(line); len(line) == 0 {
			continue
		}
		d.line = number
		at, final := place{"line", number}, last && len(bytes.TrimSpace(block)) == 0
		if !opensJSON(line) {
			if !d.logLine(line) && len(d.strays) < maxDamage {
				d.strays = append(d.strays, problem{at, errNotJSON, final})
			}
			continue
		}
		j.ResetBytes(line)
		err := d.value(j, 0)
		for err == nil && j.Next() != jx.Invalid {
			err = d.value(j, 0)
		}
		if err == nil && j.Skip() != io.EOF { //nolint:errorlint // jx returns it bare at the end of the input
			err = errNotJSON
		}
		if err != nil {
			d.damaged(at, err, final)
		}
	}
}

var errNotJSON = errors.New("not valid JSON")

// damaged reports a record that does not parse. The parser's own message may
// quote the input, so it is not passed on.
func (d *decoder) damaged(at place, err error, last bool) {
	var limit limitError
	switch {
	case errors.As(err, &limit):
		d.in.broken.Store(true)
		err = limit
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		err = fmt.Errorf("the record ends early: %w", io.ErrUnexpectedEOF)
	default:
		err = errNotJSON
	}
	d.in.problem(at, err, last)
}

// limitError says which limit the input is past.
type limitError string

func (e limitError) Error() string { return string(e) }

var (
	errNesting    = limitError(fmt.Sprintf("JSON nested more than %d deep", maxNesting))
	errLongString = limitError(fmt.Sprintf("a string or line longer than %d MiB", maxLine>>20))
)

// streamRecord decodes the record at the start of what is unread.
func (s *splitter) streamRecord(d *decoder, j *jx.Decoder) {
	start := bytes.TrimLeft(s.unread, " \t\r\ufeff")
	s.take(len(s.unread) - len(start))
	d.line = s.line
	record := &recordReader{s: s, decoder: d}
	var err error = errLongString
	if opensJSON(start) {
		j.Reset(record)
		if err = d.value(j, 0); err == nil {
			return
		}
	}
	if record.err != nil {
		err = record.err
	}
	// The parser stopped within the last piece that it was given.
	d.damaged(place{"near line", max(d.line, s.line-record.lines)}, err, s.err != nil && len(s.unread) == 0)
	s.skipToRecord()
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
			if r.depth++; r.depth > maxNesting {
				r.err = errNesting
			}
		default:
			if r.depth--; r.depth == 0 {
				r.ended = true
				return i + 1
			}
			r.run = 0
		}
	}
	if r.run > maxLine {
		r.err = errLongString
	}
	return len(piece)
}
