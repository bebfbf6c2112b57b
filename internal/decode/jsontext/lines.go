package jsontext

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
	"github.com/mcpdiag/mcpdiag/internal/decode/logs"
)

var (
	errNoStart    = errors.New("not valid JSON: a span without its beginning; if spans are indented, remove the other output")
	errLongString = fmt.Errorf("a line or string longer than %d MiB", limit.Line>>20)

	newline = []byte{'\n'}
)

// opensJSON tells a record, or the start of one, from a log line such as "[INFO] ready" or "[{a 1}]".
func opensJSON(line []byte) bool {
	if len(line) == 0 || line[0] == ']' {
		return false
	}
	rest := line
	if line[0] != '{' {
		rest = bytes.TrimLeft(line, "[] \t")
	}
	if len(rest) > 0 && rest[0] != '{' {
		return false
	}
	rest = bytes.TrimSpace(rest[min(len(rest), 1):])
	return len(rest) == 0 || rest[0] == '"' || rest[0] == '}'
}

// Lines decodes a block of records of one line each, of which the first has the
// given number. With last set, nothing follows the block. Damage in other
// blocks does not stop it, since they may lie further on in the file.
func (d *Decoder) Lines(block []byte, number int, last bool) {
	if last {
		block = bytes.TrimRight(block, " \t\r\n")
	}
	d.damaged = false
	for ; len(block) > 0 && (!d.damaged || !d.Input.Stopped()); number++ {
		var written []byte
		written, block, _ = bytes.Cut(block, newline)
		line := intake.Trim(written)
		d.Line = number
		d.Scanned(len(written) - len(line))
		at := intake.Line(number, last && len(block) == 0)
		switch {
		case len(line) == 0:
		case opensJSON(line):
			d.records(line, at)
		case !d.PrefixedRecord(line, at.Last) && !logs.ReadLine(&d.Builder, line):
			d.Stray(at, jsonval.ErrSyntax)
		}
		if d.Step() != nil {
			return
		}
	}
}

// records decodes a line that holds nothing but JSON.
func (d *Decoder) records(line []byte, at intake.Place) {
	j := &d.scanner
	j.Reset(line, nil)
	err := d.value(j)
	for err == nil && !j.AtEnd() {
		err = d.value(j)
	}
	j.Marks = 0 // a line is short enough to count by its records
	if err != nil {
		d.syntaxError(at, cmp.Or(checkNesting(line), err))
	}
}

// HasPrefixedRecord reports whether a line of text holds a span behind a
// prefix, as "docker compose logs" adds one.
func (d *Decoder) HasPrefixedRecord(line []byte) bool { return d.findTelltale(line) >= 0 }

func (d *Decoder) findTelltale(line []byte) int {
	for _, telltale := range d.dialects.prefixed {
		i := bytes.Index(line, telltale)
		if i >= 0 {
			return i
		}
	}
	return -1
}

// PrefixedRecord decodes the span behind a line's prefix, and reports whether there is one.
func (d *Decoder) PrefixedRecord(line []byte, last bool) bool {
	telltale := d.findTelltale(line)
	if telltale < 0 {
		return false
	}
	start := bytes.Index(line[:telltale], []byte(`{"`))
	if start < 0 {
		d.problem(intake.Line(d.Line, false), errNoStart)
	} else {
		d.records(line[start:], intake.Line(d.Line, last))
	}
	return true
}

// syntaxError reports a record that does not parse.
func (d *Decoder) syntaxError(at intake.Place, err error) {
	switch {
	case d.Input.Refused():
		err = intake.ErrRefused
	case errors.Is(err, jsonval.ErrNesting) || errors.Is(err, errLongString):
		d.Input.Stop()
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("the record ends early: %w", io.ErrUnexpectedEOF)
	}
	d.problem(at, err)
}

func (d *Decoder) problem(at intake.Place, err error) {
	d.damaged = true
	d.Input.Problem(at, err)
}
