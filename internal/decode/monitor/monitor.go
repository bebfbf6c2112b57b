// Package monitor reads the output of Redis's MONITOR command.
//
// MONITOR shows commands and no replies. So the logs of all nodes are read
// first, and then replayed to learn what each read must have returned.
package monitor

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/rediscmd"
)

var format = &intake.Format{
	Name:   "Redis MONITOR",
	Notice: "MONITOR shows no replies, so mcpdiag works out what each read returned. It also leaves out refused writes, so the log is no proof that no write failed",
}

var (
	commandLine   = regexp.MustCompile(`(?m)^\+?\d{9,}\.\d{6} (\[\d+ \S+\] |\(db \d+\) )?"`)
	errNotMonitor = errors.New("not a line of MONITOR output")
)

// The memory of a log, with that of its replay.
const (
	commandBytes = 160 + intake.OpBytes
	writeBytes   = 120 // beyond commandBytes
	fieldBytes   = 160 // beyond commandBytes
	keyBytes     = 320 // beyond its name
)

// Sniff reports whether a text begins as a MONITOR log does.
func Sniff(head []byte) bool { return commandLine.Match(head[:min(len(head), 1024)]) }

// Logs is the logs of several nodes. The zero value is ready.
type Logs struct {
	nodes []*node
	keys  map[keyHash]string // the names, which never leave this package
}

// node is the log of one Redis server.
type node struct {
	name        string
	commands    diag.List[command]
	first, last diag.Time
}

// keyHash stands for a key and its database.
type keyHash uint64

// command is what a line does to one key.
type command struct {
	at     diag.Time
	client uint64 // a hash of its name
	key    keyHash
	field  fieldHash
	value  uint64 // a hash of the key, the field and the value written, or zero if the line does not show it
	size   diag.Size
	ttl    diag.Millis
	db     uint16
	kind   diag.OpKind // zero for a flush
	when   rediscmd.Condition
	flags  commandFlags
}

type commandFlags uint8

const (
	opaque       commandFlags = 1 << iota // the value read or written cannot be compared
	persist                               // it takes the key's lifetime away
	keepTTL                               // a write that leaves the key's lifetime
	sharedClient                          // other connections have the same name
	everyDB                               // a flush of all databases
	allFields                             // a read of every field of a hash
	newKey                                // the key did not exist when the log began
)

func (c *command) is(flags commandFlags) bool { return c.flags&flags != 0 }

// changes reports whether the command may change a value or a lifetime, as all that a primary sends to a replica do.
func (c *command) changes() bool {
	return c.kind == 0 || c.kind.Mutates() || c.kind == diag.Exists && c.when != rediscmd.Always
}

// reader is the state of reading one log.
type reader struct {
	intake.Batch
	logs *Logs
	node *node
	line line
}

// Read reads the log of one node.
func (l *Logs) Read(in *intake.Input, src *bufio.Reader) error {
	if l.keys == nil {
		l.keys = map[keyHash]string{}
	}
	r := &reader{Batch: intake.Batch{Input: in}, logs: l, node: &node{name: in.Name}}
	l.nodes = append(l.nodes, r.node)
	r.Saw(format)
	err := r.EachLine(src, r.readLine)
	return cmp.Or(err, r.Flush())
}

func (r *reader) readLine(text []byte, whole bool) {
	text = bytes.TrimPrefix(intake.Trim(text), []byte("+"))
	stamped := len(text) > 0 && '0' <= text[0] && text[0] <= '9'
	// Besides commands, redis-cli prints "OK", warnings and a last word of its own.
	if !stamped && !bytes.Contains(text, []byte(`" "`)) && !intake.HasControl(text) {
		return
	}
	parsed := stamped && r.line.parse(text)
	if parsed {
		r.addLine()
	}
	if stamped && !whole {
		r.Input.Problem(intake.Line(r.Line, true), io.ErrUnexpectedEOF)
	} else if !parsed {
		r.Input.Problem(intake.Line(r.Line, false), errNotMonitor)
	}
}

func (r *reader) addLine() {
	l, n := &r.line, r.node
	n.first, n.last = cmp.Or(n.first, l.at), l.at
	r.Scanned(len(l.args) * len(`"a" `))
	for c, key := range l.commands {
		_, known := r.logs.keys[c.key]
		if !known && c.kind != 0 {
			name := string(key[:min(len(key), maxKeyName)])
			r.logs.keys[c.key] = name
			r.Hold(keyBytes + len(name))
		}
		r.add(c)
		if r.Step() != nil {
			return
		}
	}
}

func (r *reader) add(c command) {
	r.node.commands.Append(c)
	r.Hold(commandBytes)
	if c.field != 0 {
		r.Hold(fieldBytes)
	}
	if c.kind == diag.Write {
		r.Hold(writeBytes)
	}
}
