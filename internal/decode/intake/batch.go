package intake

import (
	"bytes"
	"slices"
	"unsafe"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// The memory that each kind of record takes.
const (
	RequestBytes = int(unsafe.Sizeof(diag.Request{})) + limit.IndexBytes
	OpBytes      = int(unsafe.Sizeof(diag.Op{})) + limit.IndexBytes
	linkBytes    = int(unsafe.Sizeof(diag.Link{})) + limit.IndexBytes
	readingBytes = int(unsafe.Sizeof(diag.Reading{})) + limit.IndexBytes
	ownerBytes   = int(unsafe.Sizeof(diag.Owner{})) + limit.IndexBytes
)

const (
	flushSteps = 1 << 13 // how often a batch is checked against the limits
	maxCached  = 1 << 12
	// scanBytes is how much text a slow scan, such as a regular expression's, covers in one step.
	scanBytes = 16
)

// Batch is what one goroutine has decoded and not yet delivered.
type Batch struct {
	Input   *Input
	Records diag.History
	// Line is the number of the line in hand.
	Line int

	formats    []*Format
	strays     []problem
	names, ids stringCache
	held       int // bytes beside Records
	steps      int
	delivered  bool // set by Flush
}

// Saw notes that the input holds a format.
func (b *Batch) Saw(f *Format) {
	if !slices.Contains(b.formats, f) {
		b.formats = append(b.formats, f)
	}
}

// Stray notes a line that is damage only if the input turns out to be of a strict format.
func (b *Batch) Stray(at Place, err error) {
	if len(b.strays) < limit.Damage {
		b.strays = append(b.strays, problem{at, err})
	}
}

// Step counts one line or record. A decoder calls it for each, and stops at an error.
func (b *Batch) Step() error {
	b.steps++
	if b.steps < flushSteps {
		return nil
	}
	return b.Flush()
}

// Tick counts a step in a place where the decoder cannot stop. A later Step tells it to.
func (b *Batch) Tick() { _ = b.Step() }

// Scanned counts the work of a slow scan of n bytes.
func (b *Batch) Scanned(n int) { b.steps += n / scanBytes }

// Hold counts memory that the decoder keeps outside Records.
func (b *Batch) Hold(size int) { b.held += size }

// Name returns the name of a method or tool as a short and printable string, which all inputs share.
func (b *Batch) Name(text []byte) string {
	name, known := b.names[string(text)]
	if known {
		return name
	}
	name, isNew := b.Input.evidence.shareName(printable(text))
	if isNew {
		b.Hold(limit.NameBytes)
	}
	b.names.add(name)
	return name
}

// RequestID returns a JSON-RPC id as a short and printable string, which is shared if it recurs.
func (b *Batch) RequestID(text []byte) string {
	id, known := b.ids[string(text)]
	if known {
		return id
	}
	const rounding = 8 // by the allocator
	id = printable(text)
	b.Hold(len(id) + rounding)
	b.ids.add(id)
	return id
}

func printable(text []byte) string {
	return wire.Printable(string(text[:min(len(text), wire.MaxPrintable)]))
}

// stringCache holds the first strings that a batch meets.
type stringCache map[string]string

func (c *stringCache) add(s string) {
	if *c == nil {
		*c = stringCache{}
	}
	if len(*c) < maxCached {
		(*c)[s] = s
	}
}

// ParseCalls finds the store calls in a header, a compact attribute or a line of text.
func (b *Batch) ParseCalls(text []byte) diag.Line {
	text = text[:min(len(text), wire.MaxCallsText)]
	b.Scanned(bytes.Count(text, []byte("(")))
	return diag.ParseLine(text)
}

// AddRequest adds a request with its calls. If it has no span id to tie them to it, it gets one.
func (b *Batch) AddRequest(r diag.Request, calls diag.Line) {
	if !r.Span.IsValid() {
		r.Span = b.Input.evidence.NewSpanID()
	}
	if r.Failed() || r.Reason == diag.ToolError || len(calls) > 0 && calls[0].Is(diag.Untimed) {
		b.Hold(limit.SuspectBytes)
	}
	b.steps += len(calls)
	b.Records.AddRequest(r, calls)
}

// Flush delivers the batch. It returns ErrRefused once a limit is passed, and
// drops what is decoded after that.
func (b *Batch) Flush() error {
	in, e, h := b.Input, b.Input.evidence, &b.Records
	e.mu.Lock()
	defer e.mu.Unlock()
	if in.Refused() {
		*h = diag.History{}
		return ErrRefused
	}
	for _, f := range b.formats {
		e.saw(f)
		in.strict = in.strict || f.Strict
	}
	if len(in.strays) < limit.Damage {
		in.strays = append(in.strays, b.strays...)
	}
	memory := b.held + h.Requests.Len()*RequestBytes + h.Ops.Len()*OpBytes + h.Links.Len()*linkBytes +
		(h.Owners.Len()+h.WatchedKeys.Len())*ownerBytes + h.Readings.Len()*readingBytes
	e.Records.Take(h)
	steps := b.steps
	b.strays, b.held, b.steps, b.delivered = b.strays[:0], 0, 0, true
	return in.charge(int64(memory), int64(steps))
}
