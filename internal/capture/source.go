package capture

import (
	"sync"
	"sync/atomic"

	"github.com/mcpdiag/mcpdiag/diag"
)

// Source numbers the requests and calls of one instance, so that a gap in the
// numbers shows missing evidence. Only what a [Sample] leaves out gets no number.
type Source struct {
	instance diag.Instance
	name     string
	seq      atomic.Uint64
}

var (
	sources sync.Map // from diag.Instance to *Source
	process = NewSource()
)

// NewSource returns the source of a new instance.
func NewSource() *Source { return SourceOf(diag.NewSource().Instance()) }

// SourceOf returns the source of an instance, which all its handlers share.
func SourceOf(instance diag.Instance) *Source {
	source, _ := sources.LoadOrStore(instance, &Source{instance: instance, name: instance.String()})
	return source.(*Source)
}

// Process returns the source of this process.
func Process() *Source { return process }

// Instance returns the source's id.
func (s *Source) Instance() diag.Instance { return s.instance }

// String returns the id as it appears in headers and spans.
func (s *Source) String() string { return s.name }

// Next returns the next sequence number, starting at 1.
func (s *Source) Next() uint64 { return s.seq.Add(1) }
