package decode

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
)

// node is the MONITOR log of one Redis server.
type node struct {
	name        string
	commands    []command
	first, last diag.Time
}

// command is one key's part of a line. It holds neither the key nor the value.
type command struct {
	at     diag.Time
	client uint64 // zero inside a script
	key    diag.ID
	value  diag.ID
	size   diag.Size
	ttl    diag.Millis
	kind   diag.OpKind
	opaque bool // the log does not show its effect
}

// maxArguments bounds the memory that one line can claim.
const maxArguments = 1 << 20

var errNotMonitor = errors.New("not a line of MONITOR output")

func (in *input) readMonitor(r *bufio.Reader) error {
	n := &node{name: in.name}
	var line monitorParser
	d := in.newDecoder()
	err := d.eachLine(r, func(text []byte, whole bool) {
		text = bytes.TrimPrefix(trim(text), []byte("+"))
		stamped := len(text) > 0 && '0' <= text[0] && text[0] <= '9'
		// Besides commands, redis-cli prints "OK", warnings and a last word of its own.
		if !stamped && !bytes.Contains(text, []byte(`" "`)) && !hasControl(text) {
			return
		}
		at, parsed := place{"line", d.line}, stamped && line.parse(text)
		if parsed {
			had := len(n.commands)
			n.add(&line)
			d.pending += len(n.commands) - had
		}
		if stamped && !whole {
			in.problem(at, io.ErrUnexpectedEOF, true)
		} else if !parsed {
			in.problem(at, errNotMonitor, false)
		}
	})
	in.reader.sawFormat("Redis MONITOR")
	in.reader.nodes = append(in.reader.nodes, n)
	return err
}

// monitorParser splits `1700000000.123456 [0 10.0.0.1:5000] "SET" "k" "v"`.
// Arguments stay escaped: Redis has one spelling for each byte.
type monitorParser struct {
	at     diag.Time
	db     []byte
	client []byte
	args   [][]byte
}

func (p *monitorParser) parse(text []byte) bool {
	stamp, rest, _ := bytes.Cut(text, []byte(" "))
	seconds, micros, _ := bytes.Cut(stamp, []byte("."))
	quote := bytes.IndexByte(rest, '"')
	if len(seconds) > 10 || len(micros) != 6 || quote < 0 || string(bytes.Trim(stamp, "0123456789")) != "." {
		return false
	}
	p.at = diag.Time(integer(seconds)*1e6+integer(micros)) * microsecond
	p.db, p.client, _ = bytes.Cut(bytes.Trim(rest[:quote], "[] "), []byte(" "))
	p.args = p.args[:0]
	for rest = rest[quote:]; len(rest) > 0; {
		arg, after, ok := cutQuoted(rest)
		if !ok || len(p.args) == maxArguments {
			return false
		}
		p.args, rest = append(p.args, arg), bytes.TrimLeft(after, " ")
	}
	return true
}

// plainSize returns the length of an argument before it was escaped.
func plainSize(arg []byte) diag.Size {
	n := 0
	for i := 0; i < len(arg); i, n = i+1, n+1 {
		if arg[i] == '\\' {
			if i++; arg[i] == 'x' {
				i += 2
			}
		}
	}
	return diag.Size(n)
}

// changesValue lists the commands whose result the log does not show.
var changesValue = []string{"setnx", "msetnx", "append", "setrange", "setbit", "incr", "incrby", "incrbyfloat", "decr", "decrby", "restore"}

// ttlOf returns the time to live that a write gives its key, or zero.
func ttlOf(name string, args [][]byte) diag.Millis {
	units := func(amount []byte, unit time.Duration) diag.Millis {
		return diag.MillisOf(time.Duration(min(integer(amount), math.MaxInt32)) * unit)
	}
	switch name {
	case "setex":
		return units(args[1], time.Second)
	case "psetex":
		return units(args[1], time.Millisecond)
	case "set":
		for i := 2; i+1 < len(args); i++ {
			switch strings.ToLower(string(args[i])) {
			case "ex":
				return units(args[i+1], time.Second)
			case "px":
				return units(args[i+1], time.Millisecond)
			}
		}
	}
	return 0
}

func (n *node) add(p *monitorParser) {
	if n.first == 0 {
		n.first = p.at
	}
	n.last = p.at
	name, args := strings.ToLower(string(p.args[0])), p.args[1:]
	emit := func(kind diag.OpKind, key, value []byte, opaque bool) {
		c := command{at: p.at, kind: kind, size: diag.NoSize, opaque: opaque, key: diag.Pseudonym(string(key))}
		if db := string(p.db); db != "0" && db != "" {
			c.key = diag.Pseudonym(db + " " + string(key))
		}
		if len(p.client) > 0 && string(p.client) != "lua" {
			c.client = xxh3.Hash(p.client)
		}
		if value != nil {
			c.value, c.size, c.ttl = diag.Fingerprint(string(key), value), plainSize(value), ttlOf(name, args)
		}
		n.commands = append(n.commands, c)
	}
	each := func(kind diag.OpKind, keys [][]byte, opaque bool) {
		for _, key := range keys {
			emit(kind, key, nil, opaque)
		}
	}
	switch {
	case len(args) == 0:
	case name == "get" || name == "getex":
		each(diag.Read, args[:1], false)
	case name == "mget":
		each(diag.Read, args, false)
	case name == "exists":
		each(diag.Exists, args, false)
	case name == "del" || name == "unlink" || name == "getdel":
		each(diag.Delete, args, false)
	case slices.Contains(changesValue, name):
		each(diag.Write, args[:1], true)
	case len(args) < 2:
	case name == "rename" || name == "renamenx" || name == "copy":
		each(diag.Write, args[:2], true)
	case name == "mset":
		for i := 0; i+1 < len(args); i += 2 {
			emit(diag.Write, args[i], args[i+1], false)
		}
	case name == "set" || name == "getset":
		// A refused SET NX looks like one that worked.
		conditional := slices.ContainsFunc(args[2:], func(option []byte) bool {
			return slices.Contains([]string{"nx", "ifeq", "ifne"}, strings.ToLower(string(option)))
		})
		emit(diag.Write, args[0], args[1], conditional)
	case len(args) == 3 && (name == "setex" || name == "psetex"):
		emit(diag.Write, args[0], args[2], false)
	}
}
