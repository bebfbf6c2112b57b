package ingest

import (
	"bytes"
	"regexp"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
)

var (
	headerLines = &format{name: "X-Mcp-Diag lines"}
	requestLog  = &format{name: "mcpdiag log records", notice: "a log holds only suspicious requests, so its rates overstate the failures"}

	// logField matches key=value and "key":value.
	logField = regexp.MustCompile(`([a-z_.-]+)"?[=:] ?(?:"((?:[^"\\]|\\.)*)"|([^\s,}]+))`)
)

// headerCalls returns the calls in a line of text. A size or a flag must tell
// them from prose such as "read(fd)".
func headerCalls(line []byte) diag.Line {
	calls := diag.ParseLine(line)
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
		if bytes.Contains(line, []byte(`"key"`)) {
			return false // the remains of a damaged trace
		}
		for _, m := range logField.FindAllSubmatch(line[:min(len(line), headSize)], -1) {
			value := slices.Concat(m[2], m[3])
			switch string(m[1]) {
			case attr.LogTrace:
				setID(s.op.Trace[:], value)
			case attr.LogSpan:
				setID(s.op.Span[:], value)
			default:
				d.set(fieldOf(m[1]), value)
			}
		}
	}
	if s.calls = calls; calls == nil && s.request.Outcome == 0 {
		return false
	}
	d.endLogRecord()
	return true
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
