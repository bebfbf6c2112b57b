package jsontext

import (
	"bytes"
	"errors"
	"io"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
)

const (
	firstBlock = 128 << 10 // most inputs are small
	blockSize  = 1 << 20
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
	pool   *intake.Pool[*Decoder]
	record stream // the one being streamed
}

// Read decodes a text of JSON records, which may be mixed with other output.
func (all *Dialects) Read(in *intake.Input, src io.Reader) error {
	s := &splitter{src: src, line: 1, pool: intake.NewPool(func() *Decoder { return all.NewDecoder(in) })}
	defer s.pool.Close()
	inline := all.NewDecoder(in)
	s.fill(firstBlock)
	for !in.Stopped() && (len(s.unread) > 0 || s.err == nil) {
		in.CaughtUp()
		n, count, multiline := wholeLines(s.unread, s.err != nil)
		first, last := s.line, s.err != nil && !multiline
		lines := s.unread[:n]
		s.unread, s.line = s.unread[n:], s.line+count
		if multiline || n == 0 && len(s.unread) >= maxBlock {
			inline.Lines(lines, first, false)
			s.streamRecord(inline)
			continue
		}
		_ = inline.Flush() // in.Stopped tells of a limit
		old := s.block
		if s.err == nil {
			s.fill(nextBlock(len(s.unread)))
			last = s.err != nil && len(bytes.TrimSpace(s.unread)) == 0
		}
		s.pool.Go(func(d *Decoder) {
			d.Lines(lines, first, last)
			s.pool.Recycle(old)
		})
	}
	if err := inline.Flush(); err != nil {
		return err
	}
	if errors.Is(s.err, io.EOF) {
		return nil
	}
	return s.err
}

// nextBlock returns the size of a block that begins with an unfinished line. Blocks
// keep one size, so that their memory can be reused, unless the line is long.
func nextBlock(unfinished int) int {
	size := blockSize
	for size < 2*unfinished {
		size *= 4
	}
	return min(size, maxBlock+blockSize)
}

// fill moves what is unread to a new block and reads on. It returns the old block.
func (s *splitter) fill(size int) (old []byte) {
	old, s.block = s.block, append(s.pool.Buffer(size), s.unread...)
	for len(s.block) < size && s.err == nil {
		var n int
		n, s.err = s.src.Read(s.block[len(s.block):size])
		s.block = s.block[:len(s.block)+n]
	}
	s.unread = s.block
	if s.err != nil {
		s.unread = bytes.TrimSuffix(s.block, []byte("\ufffd")) // what is left of a UTF-16 character that was cut in two
	}
	return old
}

func (s *splitter) take(n int) {
	s.unread, s.line = s.unread[n:], s.line+bytes.Count(s.unread[:n], newline)
}

// wholeLines returns the length and the number of the lines at the start of b that
// stand on their own, and whether a record of several lines follows them.
func wholeLines(b []byte, atEnd bool) (n, count int, multiline bool) {
	for n < len(b) {
		end := len(b)
		i := bytes.IndexByte(b[n:], '\n')
		if i >= 0 {
			end = n + i + 1
		} else if !atEnd {
			break
		}
		line := intake.Trim(b[n:end])
		if opensJSON(line) && !closes(line) {
			// A line that begins like the next one was cut short, and does not go on.
			const likeness = 8
			if len(b)-end < likeness && !atEnd && n > 0 {
				break
			}
			if len(line) < likeness || !bytes.HasPrefix(b[end:], line[:likeness]) {
				return n, count, true
			}
		}
		n, count = end, count+1
	}
	return n, count, false
}

// closes reports whether a line ends with the partner of its first bracket.
func closes(line []byte) bool {
	first, last := line[0], line[len(line)-1]
	return first == '{' && last == '}' || first == '[' && last == ']'
}

// skipToRecord moves on to a line that begins with a brace.
func (s *splitter) skipToRecord() {
	for {
		i := bytes.Index(s.unread, []byte("\n{"))
		if i >= 0 {
			s.take(i + 1)
			return
		}
		s.take(len(s.unread))
		if s.err != nil {
			return
		}
		s.pool.Recycle(s.fill(blockSize))
	}
}
