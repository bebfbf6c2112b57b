package monitor

import (
	"iter"
	"math"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
)

// Line parses the lines of a live MONITOR connection, one after another. The
// zero value is ready. It refers to the text until the next call of Parse.
type Line struct{ line line }

// Parse reports whether text is a line of MONITOR output.
func (l *Line) Parse(text []byte) bool { return l.line.parse(text) }

// At returns when the node ran the command, on its own clock.
func (l *Line) At() diag.Time { return l.line.at }

// Argument returns the only argument of a command with exactly this name, or nil.
func (l *Line) Argument(name string) []byte {
	if len(l.line.args) != 2 || string(l.line.args[0]) != name {
		return nil
	}
	return l.line.args[1]
}

// Commands yields what the line does to each key. It leaves out keys with very long names.
func (l *Line) Commands(yield func(Command) bool) {
	for c, escaped := range l.line.commands {
		if len(escaped) > maxKeyName {
			continue
		}
		name, err := strconv.Unquote(`"` + string(escaped) + `"`) // Go knows all of Redis's escapes
		if err == nil && !yield(Command{c, Key{name, c.db}}) {
			return
		}
	}
}

// Key is a key's name and the number of its database.
type Key struct {
	Name string
	DB   uint16
}

// Command is what a line does to one key. It holds a hash in place of the value.
type Command struct {
	command command
	Key     Key
}

// At returns the command's time.
func (c *Command) At() diag.Time { return c.command.at }

// SetAt moves the command to another clock.
func (c *Command) SetAt(at diag.Time) { c.command.at = at }

// Kind returns what the command does, or zero if it is a flush.
func (c *Command) Kind() diag.OpKind { return c.command.kind }

// MarkNew states that the key did not exist when the log began.
func (c *Command) MarkNew() { c.command.flags |= newKey }

// Log is all the commands that one node ran on some keys. The logs of a store
// begin at the same time and end at the same time.
type Log struct {
	// Name gives the calls of a primary their instance, as by diag.ParseInstance.
	Name     string
	Commands []Command
	// Error is how far the commands' times may be from the clock that all the logs share.
	Error time.Duration
}

// maxDrift is how much faster one node's clock is taken to run than another's. A quartz keeps to that unaided.
const maxDrift = 100e-6

// ReplayLive yields the calls of a primary and of its replicas, each with its
// key. The calls have no span and no parent.
func ReplayLive(primary *Log, replicas []*Log) iter.Seq2[diag.Op, Key] {
	keys := map[keyHash]Key{}
	profileOf := func(log *Log) *profile {
		n := &node{name: log.Name, last: math.MaxInt64}
		for _, c := range log.Commands {
			n.commands.Append(c.command)
			keys[c.command.key] = c.Key
		}
		return newProfile(n)
	}
	first, followers := profileOf(primary), []*profile(nil)
	for _, log := range replicas {
		replica := profileOf(log)
		replica.lead, _ = replica.leadOver(first)
		if replica.lead != unknownLead { // it was measured at one moment, and must hold at all
			replica.lead += diag.Time(maxDrift * float64(log.Commands[len(log.Commands)-1].At()-log.Commands[0].At()))
		}
		followers = append(followers, replica)
	}
	s := newStore(new(intake.Evidence), first, followers, new(int))
	s.aligned = true
	s.replayPrimary()
	for i, replica := range s.replicas {
		s.replayReplica(replica, primary.Error+replicas[i].Error)
	}
	byID := map[diag.ID]Key{}
	for i, hash := range s.keys.hashes {
		byID[s.keyID(diag.ID(i+1))] = keys[keyHash(hash)]
	}
	return func(yield func(diag.Op, Key) bool) {
		for _, call := range s.evidence.Records.Ops.All() {
			op := *call
			op.Span, op.Parent = trace.SpanID{}, trace.SpanID{}
			op.Flags = op.Flags&^diag.Pooled | diag.Watched
			if !yield(op, byID[op.Key]) {
				return
			}
		}
	}
}
