package monitor

import (
	"bytes"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
	"github.com/mcpdiag/mcpdiag/internal/rediscmd"
)

// line is `1700000000.123456 [0 10.0.0.1:5000] "SET" "k" "v"`. Arguments stay
// escaped, since Redis has one spelling for each byte.
type line struct {
	at     diag.Time
	db     uint16
	client []byte
	args   [][]byte

	effects []rediscmd.Effect // reused from line to line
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

// commands yields what the line does to each key, with the key's escaped name. A flush has none.
func (l *line) commands(yield func(command, []byte) bool) {
	base := command{at: l.at, db: l.db, client: xxh3.Hash(l.client), size: diag.NoSize}
	// All the clients of a Unix socket have one name, and so have all scripts.
	if len(l.client) == 0 || string(l.client) == "lua" || bytes.HasPrefix(l.client, []byte("unix:")) {
		base.flags |= sharedClient
	}
	switch strings.ToLower(l.Text(0)) {
	case "eval", "evalsha", "fcall": // the script's own commands follow
		return
	case "flushall":
		base.flags |= everyDB
		fallthrough
	case "flushdb":
		yield(base, nil)
		return
	}
	l.effects = rediscmd.Effects(l.effects[:0], l, l.at.Std())
	for i := range l.effects {
		e := &l.effects[i]
		if !yield(l.describe(base, e), l.args[e.Key]) {
			return
		}
	}
}

// describe completes a command from one effect of the line.
func (l *line) describe(c command, e *rediscmd.Effect) command {
	c.key = keyHash(xxh3.HashSeed(l.args[e.Key], uint64(c.db)))
	c.kind, c.when, c.ttl = e.Kind, e.When, diag.MillisOf(e.TTL)
	if e.Field != 0 {
		c.field = fieldHash(xxh3.HashSeed(l.args[e.Field], ^uint64(c.key)) | 1)
	}
	if e.Value != 0 {
		value := l.args[e.Value]
		c.value, c.size = xxh3.HashSeed(value, uint64(c.key)^uint64(c.field))|1, plainSize(value)
	}
	first, last := &l.effects[0], &l.effects[len(l.effects)-1]
	if c.when != rediscmd.Always && e.Reply != rediscmd.Codes && (first.Key != last.Key || first.Field != last.Field) {
		c.when = rediscmd.IfValue // it depends on other keys or fields too, so the replay cannot decide it either
	}
	if e.Reply == rediscmd.Fields {
		c.flags |= allFields
	}
	if e.Opaque {
		c.flags |= opaque
	}
	if e.Persist {
		c.flags |= persist
	}
	if e.KeepTTL {
		c.flags |= keepTTL
	}
	return c
}

// plainSize returns the length of an argument before it was escaped.
func plainSize(arg []byte) diag.Size {
	n := 0
	for i := 0; i < len(arg); i, n = i+1, n+1 {
		if arg[i] != '\\' {
			continue
		}
		i++
		if i < len(arg) && arg[i] == 'x' {
			i += 2
		}
	}
	return diag.Size(n)
}
