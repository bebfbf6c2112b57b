package span

import (
	"slices"
	"unsafe"

	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
)

// A Setter puts a value into the span in hand.
type Setter func(b *Builder, text []byte)

// effect is one thing that a reader did to the builder: a call of set, or else of Set with field.
type effect struct {
	set      Setter
	field    Field
	hasValue bool // it took the record's next value
}

// Record begins a span, and reads a JSON object into it. Name stands for read.
//
// Only the first record of each layout goes to read, while its effects are
// noted. Later ones get the same effects with their own values.
func (b *Builder) Record(j *jsonval.Scanner, name string, read Reader) error {
	b.Begin()
	if b.Input.ParsesAll() {
		return read(b, j)
	}
	effects, values, ok := b.layouts.Match(j, name)
	if ok {
		b.replay(effects, values)
		return nil
	}
	b.effects = b.effects[:0]
	b.layouts.Sketch(j)
	if err := read(b, j); err != nil {
		j.DropSketch()
		return err
	}
	b.layouts.Learn(j, name, func() ([]effect, int) {
		return slices.Clone(b.effects), len(b.effects) * int(unsafe.Sizeof(effect{}))
	})
	return nil
}

func (b *Builder) replay(effects []effect, values [][]byte) {
	for _, e := range effects {
		var text []byte
		if e.hasValue {
			text, values = values[0], values[1:]
		}
		if e.set != nil {
			e.set(b, text)
		} else {
			b.Set(e.field, text)
		}
	}
}

// Do calls set without a value, for this record and for all of its layout.
func (b *Builder) Do(j *jsonval.Scanner, set Setter) {
	b.note(j, effect{set: set})
	set(b, nil)
}

func (b *Builder) note(j *jsonval.Scanner, e effect) {
	const most = 1 << 14 // far more than a span has members
	if !j.Sketching() {
		return
	}
	b.effects = append(b.effects, e)
	if len(b.effects) > most {
		j.DropSketch()
	}
}
