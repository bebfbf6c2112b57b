package intake

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// EachLine calls visit with each line, until the input should stop. A line is
// whole if a newline ends it.
func (b *Batch) EachLine(r *bufio.Reader, visit func(line []byte, whole bool)) error {
	var long []byte // a line that the buffer does not hold
	for !b.Input.Stopped() {
		line, err := r.ReadSlice('\n')
		full := errors.Is(err, bufio.ErrBufferFull)
		if full || len(long) > 0 {
			if len(long)+len(line) > limit.Line {
				return fmt.Errorf("line %d is longer than %d MiB", b.Line+1, limit.Line>>20)
			}
			long = append(long, line...)
			if full {
				continue
			}
			line, long = long, long[:0]
		}
		b.Line++
		if len(line) > 0 {
			visit(bytes.TrimRight(line, "\r\n"), err == nil)
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = b.Step()
		}
		if b.steps == 0 { // the batch was just delivered
			b.Input.CaughtUp()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Trim removes space, and the byte order marks of files that were joined.
func Trim(line []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
}

// HasControl reports whether b has a byte that binary formats use and text does not.
func HasControl(b []byte) bool {
	return bytes.ContainsFunc(b, func(c rune) bool { return c < '\t' || '\r' < c && c < 0x1b })
}

// CutQuoted returns the content, still escaped, of the quoted string with which text begins.
func CutQuoted(text []byte) (content, rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '"' {
		return nil, nil, false
	}
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return text[1:i], text[i+1:], true
		}
	}
	return nil, nil, false
}

// Integer reads a number without passing it through a float, unless it was
// written as one. Other text is zero.
func Integer(text []byte) int64 {
	var n int64
	for _, c := range text {
		digit := c - '0'
		if digit > 9 || len(text) > 19 {
			f, _ := strconv.ParseFloat(string(text), 64)
			return int64(max(min(f, math.MaxInt64/2), math.MinInt64/2))
		}
		n = n*10 + int64(digit)
	}
	return n
}
