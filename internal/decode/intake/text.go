package intake

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

var lineEnds = NewByteSet("\r\n")

// EachLine calls visit with each line, until the input should stop. A line is
// whole if a newline ends it.
func (b *Batch) EachLine(r *bufio.Reader, visit func(line []byte, whole bool)) error {
	var long []byte // a line that the buffer does not hold
	for !b.Input.Stopped() {
		line, err := r.ReadSlice('\n')
		full := err != nil && errors.Is(err, bufio.ErrBufferFull)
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
			visit(lineEnds.TrimRight(line), err == nil)
		}
		if err != nil && errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = b.Step()
		}
		if b.delivered {
			b.delivered = false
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
	const maxDigits = 19
	var n int64
	rest := text
	for len(rest) >= 8 {
		digits, ok := eightDigits(rest)
		if !ok {
			break
		}
		n, rest = n*1e8+digits, rest[8:]
	}
	for len(rest) > 0 && rest[0]-'0' <= 9 {
		n, rest = n*10+int64(rest[0]-'0'), rest[1:]
	}
	if len(rest) == 0 && len(text) <= maxDigits {
		return n
	}
	f, _ := strconv.ParseFloat(string(text), 64)
	return int64(max(min(f, math.MaxInt64/2), math.MinInt64/2))
}

// eightDigits reads the first eight bytes at once, by joining them to pairs and then to fours.
func eightDigits(text []byte) (n int64, ok bool) {
	const each, high = 0x0101010101010101, 0x8080808080808080
	w := binary.LittleEndian.Uint64(text) ^ '0'*each
	ok = (w|(w+(0x7f-9)*each))&high == 0
	w = (w*10 + w>>8) & 0x00ff00ff00ff00ff
	w = (w*100 + w>>16) & 0x0000ffff0000ffff
	return int64(uint32(w*10_000 + w>>32)), ok
}
