package jsonval

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// plainEnd returns the place of the first quote, backslash or control
// character from i on, or the length of the text.
func plainEnd(text []byte, i int) int {
	// Eight bytes at a time. Subtracting n from each sets the high bit of the first that is below n.
	const each, high = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(text); i += 8 {
		w := binary.LittleEndian.Uint64(text[i:])
		// Flipping the bit 0x02 puts the quote right above the control characters.
		quoteOrControl, backslash := (w^0x02*each)-0x21*each, (w^'\\'*each)-each
		found := (quoteOrControl | backslash) &^ w & high
		if found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] >= ' ' && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return i
}

// Quoted reads a string. The text is valid until the next read.
func (j *Scanner) Quoted() ([]byte, error) {
	content, escaped, err := j.rawString(true)
	if !escaped {
		return content, err
	}
	j.decoded = unescape(j.decoded[:0], content)
	return j.decoded, nil
}

func (j *Scanner) skipString() error {
	if j.peek() == '"' {
		end := plainEnd(j.window, j.pos+1)
		if end < len(j.window) && j.window[end] == '"' {
			j.pos, j.Marks = end+1, j.Marks+2
			return nil
		}
	}
	_, _, err := j.rawString(false)
	return err
}

// rawString reads a string, and returns its content as it is written.
func (j *Scanner) rawString(wanted bool) (content []byte, escaped bool, err error) {
	if j.peek() != '"' {
		return nil, false, j.unexpected()
	}
	j.Marks += 2
	for n := 1; ; { // n counts from pos, which moves with the window
		text := j.window[j.pos:]
		n = plainEnd(text, n)
		switch {
		case n == len(text):
			if !j.more() {
				err = io.ErrUnexpectedEOF
			}
		case text[n] == '"':
			j.pos += n + 1
			return text[1:n], escaped, nil
		case text[n] != '\\':
			err = ErrSyntax
		case n+1 < len(text) && escapes[text[n+1]] != 0:
			n, escaped = n+2, true
		default:
			n, err = j.passEscape(n, wanted)
			escaped = true
		}
		if err != nil {
			j.fault = n
			return nil, false, err
		}
	}
}

// escapes holds what a backslash and one more byte stand for.
var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

const unicodeEscape = len(`\u0000`)

// passEscape checks the escape that begins n bytes past pos, and returns where it ends or is damaged.
func (j *Scanner) passEscape(n int, wanted bool) (end int, err error) {
	if !j.has(n + 2) {
		return n + 1, io.ErrUnexpectedEOF
	}
	switch c := j.window[j.pos+n+1]; {
	case escapes[c] != 0:
		return n + 2, nil
	case c != 'u':
		return n + 1, ErrSyntax
	case wanted && !j.has(n+unicodeEscape):
		return n + 2, io.ErrUnexpectedEOF
	}
	for end = n + 2; end < n+unicodeEscape; end++ {
		if !j.has(end + 1) {
			return end, io.ErrUnexpectedEOF
		}
		if c := j.window[j.pos+end]; c-'0' > 9 && c|0x20-'a' > 'f'-'a' {
			return end, ErrSyntax
		}
	}
	return end, nil
}

// unescape appends the meaning of a string's content, which has been checked.
func unescape(dst, content []byte) []byte {
	for {
		n := plainEnd(content, 0)
		dst, content = append(dst, content[:n]...), content[n:]
		if len(content) == 0 {
			return dst
		}
		if content[1] != 'u' {
			dst, content = append(dst, escapes[content[1]]), content[2:]
			continue
		}
		r := codeUnit(content)
		content = content[unicodeEscape:]
		if utf16.IsSurrogate(r) && len(content) > 1 && string(content[:2]) == `\u` {
			second := codeUnit(content)
			content = content[unicodeEscape:]
			r = utf16.DecodeRune(r, second)
			if r == utf8.RuneError {
				dst, r = utf8.AppendRune(dst, r), second
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
}

func codeUnit(escape []byte) rune {
	var unit [2]byte
	_, _ = hex.Decode(unit[:], escape[2:unicodeEscape]) // passEscape has checked the digits
	return rune(binary.BigEndian.Uint16(unit[:]))
}

// integerEnd returns the end of the whole number at i, if a delimiter follows it. Otherwise it returns i.
func integerEnd(text []byte, i int) int {
	end := i
	for end < len(text) && text[end]-'0' <= 9 {
		end++
	}
	if end == len(text) || !delimiters[text[end]] || text[i] == '0' && end > i+1 {
		return i
	}
	return end
}

var delimiters = [256]bool{',': true, ']': true, '}': true, ' ': true, '\t': true, '\r': true, '\n': true}

// number reads a number as it is written.
func (j *Scanner) number() ([]byte, error) {
	start, end := j.pos, integerEnd(j.window, j.pos)
	if end > start {
		j.pos = end
		return j.window[start:end], nil
	}
	n := 0
	for j.has(n+1) && inNumber[j.window[j.pos+n]] {
		n++
	}
	text := j.window[j.pos:]
	switch err := jx.DecodeBytes(text).Skip(); { // the rare forms are left to a library
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, io.ErrUnexpectedEOF
	case err != nil:
		return nil, ErrSyntax
	}
	j.pos += n
	return text[:n], nil
}

var inNumber = [256]bool{
	'0': true, '1': true, '2': true, '3': true, '4': true, '5': true, '6': true, '7': true, '8': true, '9': true,
	'-': true, '+': true, '.': true, 'e': true, 'E': true,
}

// word reads true, false or null.
func (j *Scanner) word() ([]byte, error) {
	want := "null"
	switch j.window[j.pos] {
	case 't':
		want = "true"
	case 'f':
		want = "false"
	}
	for n := len("true"); n <= len(want); n++ {
		if !j.has(n) {
			return nil, io.ErrUnexpectedEOF
		}
		if string(j.window[j.pos:j.pos+n]) != want[:n] {
			return nil, ErrSyntax
		}
	}
	j.pos += len(want)
	return j.window[j.pos-len(want) : j.pos], nil
}

// Text returns a scalar as text that is valid until the next read. Of a list it
// returns the last string; of null or an object, nothing. In a layout, the value
// is fixed text, so the caller may act on what it says.
func (j *Scanner) Text() ([]byte, error) {
	switch j.Next() {
	case String:
		return j.Quoted()
	case Number:
		return j.number()
	case Bool:
		return j.word()
	case Array:
		var last []byte
		err := j.Array(func(j *Scanner) error {
			if j.Next() != String {
				return j.skip()
			}
			text, err := j.Quoted()
			last = append(last[:0], text...)
			return err
		})
		return last, err
	default:
		return nil, j.skip()
	}
}

// Value is Text for a value that differs from record to record. In a layout it
// is a gap, so what it says must not change how the rest of the record is read.
func (j *Scanner) Value() ([]byte, error) {
	j.peek()
	start := j.pos
	text, err := j.Text()
	j.noteGap(start, true)
	return text, err
}
