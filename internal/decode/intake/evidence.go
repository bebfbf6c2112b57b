// Package intake is where decoders deliver what they read. It gathers records
// and damage from many goroutines, and enforces the limits on both.
//
// An analysis has one [Evidence], each file an [Input], and each goroutine a [Batch].
package intake

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Format is a kind of input.
type Format struct {
	Name string
	// Strict says that its files hold nothing else. Stray lines are then
	// damage, and otherwise a program's other output.
	Strict bool
	// Notice is what a reader of the report should know about the format.
	Notice string
}

// Evidence is all that has been read. The zero value is ready. Its methods and
// fields are for use while no input is being decoded.
type Evidence struct {
	// Records holds the requests and store calls.
	Records diag.History
	// Notices tell of things that a reader of the report should know.
	Notices []string
	// Damage names each place that could not be read.
	Damage []error
	// MaxMemory replaces limit.Memory unless it is zero.
	MaxMemory int64
	// ParseAll turns off the learning of JSON layouts, which must change nothing but the speed.
	ParseAll bool

	mu      sync.Mutex // held by decoders, for the fields of the Evidence and of its inputs
	formats []string
	names   map[string]string // of methods and tools
	inputs  int
	memory  int64
	full    atomic.Bool
	spanIDs atomic.Uint64
}

// Formats names the formats that were met.
func (e *Evidence) Formats() []string { return slices.Sorted(slices.Values(e.formats)) }

// Full reports whether the evidence has reached its limit, so that nothing more will be read.
func (e *Evidence) Full() bool { return e.full.Load() }

// Notify adds a notice, unless it is there already.
func (e *Evidence) Notify(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if !slices.Contains(e.Notices, text) {
		e.Notices = append(e.Notices, text)
	}
}

// NewSpanID makes up an id for a record that has none. It is safe for concurrent use.
func (e *Evidence) NewSpanID() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], e.spanIDs.Add(1)|0x6d63<<48)
	return id
}

func (e *Evidence) shareName(name string) (shared string, isNew bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if shared, known := e.names[name]; known {
		return shared, false
	}
	if e.names == nil {
		e.names = map[string]string{}
	}
	e.names[name] = name
	return name, true
}

func (e *Evidence) saw(f *Format) {
	if slices.Contains(e.formats, f.Name) {
		return
	}
	e.formats = append(e.formats, f.Name)
	if f.Notice != "" {
		e.Notify("%s", f.Notice)
	}
}
