package decode

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
)

var (
	headerLines = &format{name: "X-Mcp-Diag lines"}
	requestLog  = &format{name: "mcpdiag log records", notice: "a log holds only suspicious requests, so its rates overstate the failures"}
)

// parseCalls bounds the memory that one line can claim. Real ones are a few kilobytes.
func parseCalls(text []byte) diag.Line { return diag.ParseLine(text[:min(len(text), 1<<20)]) }

// headerCalls returns the calls in a line of text. A size or a flag must tell
// them from prose such as "read(fd)".
func headerCalls(line []byte) diag.Line {
	calls := parseCalls(line)
	if slices.ContainsFunc(calls, func(e diag.Entry) bool { return e.Size >= 0 || len(e.Flags.Names()) > 0 }) {
		for i := range calls {
			calls[i].Flags |= diag.Untimed // a pasted compact attribute has lost its request's times
		}
		return calls
	}
	return nil
}

// logLine decodes a line that holds a header, or a record of httpmw.WithLogger.
func (d *decoder) logLine(line []byte) bool {
	calls := headerCalls(line)
	isRecord := bytes.Contains(line, []byte(attr.Outcome))
	if calls == nil && !isRecord {
		return false
	}
	s := d.begin()
	if isRecord {
		if bytes.Contains(line, []byte(`"`+attr.Outcome+`",`)) {
			return false // the remains of a damaged trace
		}
		for key, value := range logFields(line) {
			d.setLogField(key, value)
		}
	}
	if s.calls = calls; calls == nil && s.request.Outcome == 0 {
		return false
	}
	d.endLogRecord()
	return true
}

// logFields iterates over the key=value and "key":value of a line.
func logFields(line []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for {
			i := bytes.IndexAny(line, "=:")
			if i < 0 {
				return
			}
			key := bytes.TrimSuffix(line[:i], []byte(`"`))
			key = key[bytes.LastIndexAny(key, " \t,{\"")+1:]
			line = bytes.TrimPrefix(line[i+1:], []byte(" "))
			var value []byte
			if quoted, rest, ok := cutQuoted(line); ok {
				value, line = quoted, rest
			} else if end := bytes.IndexAny(line, " \t\r\n,}{"); end >= 0 {
				value, line = line[:end], line[end:]
			} else {
				value, line = line, nil
			}
			if !yield(key, value) {
				return
			}
		}
	}
}

// cutQuoted returns the content, still escaped, of the quoted string with which text begins.
func cutQuoted(text []byte) (content, rest []byte, ok bool) {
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

// setLogField takes a field, whose key may begin with the names of slog groups.
func (d *decoder) setLogField(key, value []byte) {
	for more := true; more; _, key, more = bytes.Cut(key, []byte(".")) {
		switch f := fieldOf(key); {
		case string(key) == attr.LogTrace:
			setID(d.span.op.Trace[:], value)
		case string(key) == attr.LogSpan:
			setID(d.span.op.Span[:], value)
		case f != noField:
			d.set(f, value)
			return
		}
	}
}

// endLogRecord files the span in hand as a request that is ordered by its line.
func (d *decoder) endLogRecord() {
	s := &d.span
	if s.has(fOutcome) {
		d.saw(requestLog)
	} else {
		d.saw(headerLines)
		s.op.Span = [8]byte{} // some other logger's, and not the request's
	}
	s.op.Start = d.order()
	s.op.End = s.op.Start
	s.request.Flags |= diag.Transcript
	d.addRequest()
}

// order makes a time of the place in the input.
func (d *decoder) order() diag.Time {
	return diag.Time(d.in.number).Add(time.Duration(d.line) * time.Microsecond)
}
