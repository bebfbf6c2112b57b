package attr

import (
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// Scratch is room for the arguments of one span. They would be most of what a
// span allocates, and a tracer copies what it keeps of them.
type Scratch struct {
	list  [16]attribute.KeyValue
	start [3]trace.SpanStartOption
	end   [1]trace.SpanEndOption
}

var scratches = sync.Pool{New: func() any { return new(Scratch) }}

// NewScratch returns room that the caller must release.
func NewScratch() *Scratch { return scratches.Get().(*Scratch) }

// Release ends the use of all that s has returned.
func (s *Scratch) Release() { scratches.Put(s) }

// List returns an empty list.
func (s *Scratch) List() List { return s.list[:0] }

// StartAt returns the options of a span that starts at a given time.
func (s *Scratch) StartAt(kind trace.SpanStartOption, at time.Time) []trace.SpanStartOption {
	return append(s.start[:0], kind, trace.WithTimestamp(at))
}

// EndAt returns the options of a span that ends at a given time.
func (s *Scratch) EndAt(at time.Time) []trace.SpanEndOption {
	return append(s.end[:0], trace.WithTimestamp(at))
}
