// Package logs reads the records of httpmw.WithLogger, and X-Mcp-Diag headers in any text.
package logs

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/attr"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

var (
	headerLines = &intake.Format{Name: "X-Mcp-Diag lines"}
	requestLog  = &intake.Format{Name: "mcpdiag log records", Notice: "a log holds only suspicious requests, so its rates overstate the failures"}
)

// JSON has the members of a record that are not attributes of its request.
var JSON = span.Dialect{Members: map[string]span.Reader{attr.LogTrace: span.TraceID, attr.LogSpan: span.ID}}

// Calls returns the store calls in a line of text. A size or a flag must tell
// them from prose such as "read(fd)".
func Calls(b *span.Builder, line []byte) diag.Line {
	calls := b.ParseCalls(line)
	if !slices.ContainsFunc(calls, func(e diag.Entry) bool { return e.Size >= 0 || len(e.Flags.Names()) > 0 }) {
		b.Scanned(len(calls) * len("read(fd)"))
		return nil
	}
	for i := range calls {
		calls[i].Flags |= diag.Untimed // a pasted compact attribute has lost its request's times
	}
	return calls
}

// ReadLine reports whether a line holds a header or a log record, and files it.
func ReadLine(b *span.Builder, line []byte) bool { return ReadWithCalls(b, line, Calls(b, line)) }

// ReadWithCalls is ReadLine for a line whose [Calls] are known.
func ReadWithCalls(b *span.Builder, line []byte, calls diag.Line) bool {
	isRecord := bytes.Contains(line, []byte(attr.Outcome))
	if calls == nil && !isRecord {
		return false
	}
	b.Begin()
	if isRecord {
		if bytes.Contains(line, []byte(`"`+attr.Outcome+`",`)) {
			return false // the remains of a damaged trace
		}
		line = line[:min(len(line), wire.MaxCallsText)]
		b.Scanned(len(line))
		for key, value := range fields(line) {
			setField(b, key, value)
		}
	}
	return End(b, calls)
}

var precedesKey, endsKey, endsValue = intake.NewByteSet(" \t,{\""), intake.NewByteSet("=:"), intake.NewByteSet(" \t\r\n,}{")

// fields iterates over the key=value and "key":value of a line.
func fields(line []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for {
			i := endsKey.Index(line)
			if i == len(line) {
				return
			}
			key := bytes.TrimSuffix(line[:i], []byte(`"`))
			key = key[precedesKey.LastIndex(key)+1:]
			var value []byte
			value, line = cutValue(bytes.TrimPrefix(line[i+1:], []byte(" ")))
			if !yield(key, value) {
				return
			}
		}
	}
}

func cutValue(text []byte) (value, rest []byte) {
	if quoted, rest, ok := intake.CutQuoted(text); ok {
		return quoted, rest
	}
	end := endsValue.Index(text)
	return text[:end], text[end:]
}

// setField takes a field, whose key may begin with the names of slog groups.
func setField(b *span.Builder, key, value []byte) {
	for more := true; more; _, key, more = bytes.Cut(key, []byte(".")) {
		switch f := span.FieldOf(key); {
		case string(key) == attr.LogTrace:
			span.ParseID(b.Op.Trace[:], value)
		case string(key) == attr.LogSpan:
			span.ParseID(b.Op.Span[:], value)
		case f != 0 && !f.IsTag():
			b.Set(f, value)
			return
		}
	}
}

// End reports whether the fields in hand and their calls make a record, and
// files it as a request that is ordered by its line.
func End(b *span.Builder, calls diag.Line) bool {
	flags := diag.Transcript
	switch {
	case b.HasOutcome() || len(calls) > 0 && b.Has(span.Reason):
		b.Saw(requestLog)
		flags |= diag.FailuresOnly
	case len(calls) > 0:
		b.Saw(headerLines)
		b.Op.Span = trace.SpanID{} // some other logger's, and not the request's
	default:
		return false
	}
	b.Op.Start = diag.Time(b.Input.Number).Add(time.Duration(b.Line) * time.Microsecond)
	b.Op.End = b.Op.Start
	b.AddAsRequest(calls, flags)
	return true
}
