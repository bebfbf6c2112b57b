package monitor

import (
	"bytes"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// line is `1700000000.123456 [0 10.0.0.1:5000] "SET" "k" "v"`. Arguments stay
// escaped, since Redis has one spelling for each byte.
type line struct {
	at     diag.Time
	db     uint16
	client []byte
	args   [][]byte
}

// Len implements rediscmd.Args.
func (l *line) Len() int { return len(l.args) }

// Text implements rediscmd.Args.
func (l *line) Text(i int) string {
	const longest = 32 // more than any name, option or number
	return string(l.args[i][:min(len(l.args[i]), longest)])
}

func (l *line) parse(text []byte) bool {
	stamp, rest, _ := bytes.Cut(text, []byte(" "))
	seconds, micros, _ := bytes.Cut(stamp, []byte("."))
	quote := bytes.IndexByte(rest, '"')
	if len(seconds) > 10 || len(micros) != 6 || quote < 0 || string(bytes.Trim(stamp, "0123456789")) != "." {
		return false
	}
	l.at = diag.Time(intake.Integer(seconds)*1e6+intake.Integer(micros)) * diag.Time(time.Microsecond)
	db, client, _ := bytes.Cut(bytes.TrimPrefix(bytes.Trim(rest[:quote], "[]() "), []byte("db ")), []byte(" "))
	l.db, l.client, l.args = uint16(intake.Integer(db)), client, l.args[:0]
	for rest = rest[quote:]; len(rest) > 0; {
		arg, after, ok := intake.CutQuoted(rest)
		if !ok || len(l.args) == limit.Arguments {
			return false
		}
		l.args, rest = append(l.args, arg), bytes.TrimLeft(after, " ")
	}
	return true
}

// plainSize returns the length of an argument before it was escaped.
func plainSize(arg []byte) diag.Size {
	n := 0
	for i := 0; i < len(arg); i, n = i+1, n+1 {
		if arg[i] != '\\' {
			continue
		}
		i++
		if arg[i] == 'x' {
			i += 2
		}
	}
	return diag.Size(n)
}
