package jsonval

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// The errors of a scanner, beside io.ErrUnexpectedEOF. None quotes the input.
var (
	ErrSyntax  = errors.New("not valid JSON")
	ErrNesting = fmt.Errorf("JSON nested more than %d deep", limit.Nesting)
)

// Kind is the type of a JSON value.
type Kind uint8

// The kinds. Invalid also stands for the end of the text.
const (
	Invalid Kind = iota
	String
	Number
	Bool
	Null
	Array
	Object
)

// kinds tells a value's kind by its first byte.
var kinds = [256]Kind{
	'"': String, 't': Bool, 'f': Bool, 'n': Null, '[': Array, '{': Object, '-': Number,
	'0': Number, '1': Number, '2': Number, '3': Number, '4': Number, '5': Number, '6': Number, '7': Number, '8': Number, '9': Number,
}

// Source supplies a text that is not in memory as a whole.
type Source interface {
	// Slide drops n bytes from the front of the window, and adds to its end.
	// It reports false, and leaves the window alone, if it cannot.
	Slide(n int) (window []byte, moved bool)
}

// Scanner reads JSON from a window on a text, and checks all that it passes
// over. Unlike a library's tokenizer, it lets [Layouts] move it past a whole record.
type Scanner struct {
	// Marks counts the quotes and opening brackets met, as a measure of the work done.
	Marks int

	window  []byte
	pos     int
	depth   int
	source  Source
	kept    int // where the value begins that the window must keep, while keeping is set
	keeping bool
	fault   int    // how far past pos a string is damaged
	decoded []byte // the last text that is no part of the window

	sketch *sketch
	origin int // where the window lies in that of the sketch
}

// Scan returns a scanner of a whole text.
func Scan(text []byte) *Scanner { return &Scanner{window: text} }

// Reset begins a new text. Source is nil if the window holds all of it.
func (j *Scanner) Reset(window []byte, source Source) {
	j.window, j.source, j.pos, j.depth, j.fault = window, source, 0, 0, 0
	j.DropSketch()
}

// Pos returns the place in the window. After an error, it is the start of the bad token.
func (j *Scanner) Pos() int { return j.pos }

// Fault returns the place in the window at which an error showed.
func (j *Scanner) Fault() int { return j.pos + j.fault }

// Depth returns the number of open arrays and objects.
func (j *Scanner) Depth() int { return j.depth }

// more extends the window, and reports whether it could.
func (j *Scanner) more() bool {
	if j.source == nil {
		return false
	}
	j.DropSketch()
	drop := j.pos
	if j.keeping {
		drop = j.kept
	}
	window, moved := j.source.Slide(drop)
	if moved {
		j.window, j.pos, j.kept = window, j.pos-drop, 0
	}
	return moved
}

// has reports whether n more bytes are in the window, or can be brought there.
func (j *Scanner) has(n int) bool {
	for len(j.window)-j.pos < n {
		if !j.more() {
			return false
		}
	}
	return true
}

// peek moves to the next token and returns its first byte, or zero at the end of the text.
func (j *Scanner) peek() byte {
	if j.pos < len(j.window) && j.window[j.pos] > ' ' {
		return j.window[j.pos]
	}
	return j.peekPastSpace()
}

func (j *Scanner) peekPastSpace() byte {
	for {
		j.pos = skipSpace(j.window, j.pos)
		if j.pos < len(j.window) {
			return j.window[j.pos]
		}
		if !j.more() {
			return 0
		}
	}
}

func skipSpace(text []byte, i int) int {
	for i < len(text) && (text[i] == ' ' || text[i] == '\n' || text[i] == '\r' || text[i] == '\t') {
		i++
	}
	return i
}

// unexpected returns the error for the token that peek has found.
func (j *Scanner) unexpected() error {
	if j.pos == len(j.window) {
		return io.ErrUnexpectedEOF
	}
	return ErrSyntax
}

// Next returns the kind of the next value.
func (j *Scanner) Next() Kind { return kinds[j.peek()] }

// AtEnd reports whether nothing but space is left.
func (j *Scanner) AtEnd() bool { return j.peek() == 0 && j.pos == len(j.window) }

// open enters an array or an object, and reports whether it has any content.
func (j *Scanner) open(opening, closing byte) (hasContent bool, err error) {
	if j.peek() != opening {
		return false, j.unexpected()
	}
	if j.depth == limit.Nesting {
		return false, ErrNesting
	}
	j.pos++
	j.Marks++
	j.depth++
	if j.peek() == closing {
		return j.proceed(closing)
	}
	return true, nil
}

// proceed passes a comma or the closing bracket, and reports whether it was a comma.
func (j *Scanner) proceed(closing byte) (goesOn bool, err error) {
	switch j.peek() {
	case ',':
		j.pos++
		return true, nil
	case closing:
		j.pos++
		j.depth--
		return false, nil
	}
	return false, j.unexpected()
}

// Array calls each for the elements of an array. Each must read its element.
func (j *Scanner) Array(each func(*Scanner) error) error {
	goesOn, err := j.open('[', ']')
	for goesOn {
		if err := each(j); err != nil {
			return err
		}
		goesOn, err = j.proceed(']')
	}
	return err
}

// Object calls each for the members of an object. Each must read the member's
// value, and the key is valid until it does.
func (j *Scanner) Object(each func(j *Scanner, key []byte) error) error {
	goesOn, err := j.open('{', '}')
	for goesOn {
		var key []byte
		if key, err = j.Quoted(); err != nil {
			return err
		}
		if j.source != nil && !j.valueInWindow() {
			key = bytes.Clone(key) // the window is about to move
		}
		if err := j.colon(); err != nil {
			return err
		}
		if err := each(j, key); err != nil {
			return err
		}
		goesOn, err = j.proceed('}')
	}
	return err
}

// valueInWindow reports whether the window holds the colon after a key, and the byte that follows it.
func (j *Scanner) valueInWindow() bool {
	return skipSpace(j.window, skipSpace(j.window, j.pos)+1) < len(j.window)
}

// colon moves from the end of a key to its value.
func (j *Scanner) colon() error {
	if j.peek() != ':' {
		return j.unexpected()
	}
	j.pos++
	if j.peek() == 0 {
		return j.unexpected()
	}
	return nil
}

// Skip passes over the next value. In a layout, that value is a gap.
func (j *Scanner) Skip() error {
	if !j.Sketching() {
		return j.skip()
	}
	j.peek()
	start := j.pos
	err := j.skip()
	j.noteGap(start, false)
	return err
}

func (j *Scanner) skip() error {
	switch j.Next() {
	case String:
		return j.skipString()
	case Number:
		_, err := j.number()
		return err
	case Bool, Null:
		_, err := j.word()
		return err
	case Array:
		return j.Array((*Scanner).skip)
	case Object:
		return j.skipObject()
	}
	return j.unexpected()
}

func (j *Scanner) skipObject() error {
	goesOn, err := j.open('{', '}')
	for goesOn {
		if err := j.skipString(); err != nil {
			return err
		}
		if err := j.colon(); err != nil {
			return err
		}
		if err := j.skip(); err != nil {
			return err
		}
		goesOn, err = j.proceed('}')
	}
	return err
}

// Defer passes over the next value, and leaves a copy in later for the caller
// to read. It reports false, and leaves later alone, if the value is far longer
// than any that the model uses.
func (j *Scanner) Defer(later *Scanner) (bool, error) {
	const longest = 4 << 20
	j.peek()
	j.keeping, j.kept = true, j.pos
	err := j.skip()
	j.keeping = false
	if err != nil || j.pos-j.kept > longest {
		return false, err
	}
	later.window = append(later.window[:0], j.window[j.kept:j.pos]...)
	later.sketch, later.origin = j.sketch, j.kept
	later.pos, later.depth = 0, j.depth
	return true, nil
}

// Rewind returns to the start of a value that was deferred.
func (j *Scanner) Rewind() { j.pos = 0 }
