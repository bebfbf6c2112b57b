// Package jsontext finds the JSON records in a text, and hands their parts to
// the dialects that know them. Lines that are not JSON go to package logs.
package jsontext

import (
	"bytes"
	"maps"
	"regexp"
	"slices"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
	"github.com/mcpdiag/mcpdiag/internal/decode/logs"
	"github.com/mcpdiag/mcpdiag/internal/decode/span"
)

// maxEnvelopes is how deep in unknown containers a known format is looked for.
const maxEnvelopes = 6

// Dialects is the JSON formats, indexed by their keys.
type Dialects struct {
	lists     map[string]span.Reader
	members   map[string]member
	telltales [][]byte
	prefixed  [][]byte // the telltales of records that may follow other text on their line
}

type member struct {
	read span.Reader
	mark span.Setter // notes the format that this member gives away, if any
}

// Join indexes dialects. Those that share a key must read it in the same way.
func Join(dialects ...span.Dialect) *Dialects {
	all := &Dialects{lists: map[string]span.Reader{}, members: map[string]member{}}
	for _, d := range dialects {
		maps.Copy(all.lists, d.Lists)
		for key, read := range d.Members {
			m := member{read, all.members[key].mark}
			if key == d.Mark {
				m.mark = func(b *span.Builder, _ []byte) { b.Format = d.Format }
			}
			all.members[key] = m
		}
		if d.Telltale != "" {
			all.telltales = append(all.telltales, []byte(d.Telltale))
		}
		if d.MayHavePrefix {
			all.prefixed = append(all.prefixed, []byte(d.Telltale))
		}
	}
	return all
}

var opening = regexp.MustCompile(`^[\s\[]*\{\s*["}]`)

// Sniff reports whether a text begins with JSON, or has spans amid other output.
func (all *Dialects) Sniff(head []byte) bool {
	return opening.Match(head) || slices.ContainsFunc(all.telltales, func(t []byte) bool { return bytes.Contains(head, t) })
}

// Decoder is one goroutine's means of decoding JSON records.
type Decoder struct {
	span.Builder
	dialects *Dialects
	scanner  jsonval.Scanner
	damaged  bool // the block in hand has damage
}

// NewDecoder returns a decoder for an input.
func (all *Dialects) NewDecoder(in *intake.Input) *Decoder {
	d := &Decoder{dialects: all}
	d.Input = in
	return d
}

// value decodes a record, or something inside its envelope.
func (d *Decoder) value(j *jsonval.Scanner) error {
	switch kind := j.Next(); {
	case j.Depth() > maxEnvelopes:
	case kind == jsonval.Array:
		if err := d.Step(); err != nil {
			return err
		}
		return j.Array(d.value)
	case kind == jsonval.Object:
		err := d.Record(j, "any object", func(_ *span.Builder, j *jsonval.Scanner) error {
			return j.Object(func(j *jsonval.Scanner, key []byte) error { return d.member(j, key, nil) })
		})
		if err != nil {
			return err
		}
		return endObject(&d.Builder)
	}
	return j.Skip()
}

// member reads a member of an object. Its keys tell what the object is: an
// envelope, a list of records, one span, or a log record. Begin, if it is not
// nil, is called before anything is put into the span in hand.
func (d *Decoder) member(j *jsonval.Scanner, key []byte, begin func()) error {
	b := &d.Builder
	m, known := d.dialects.members[string(key)]
	var f span.Field
	if !known {
		f = span.FieldOf(key)
		if f == 0 || f.IsTag() {
			return d.nested(j, key)
		}
	}
	if begin != nil {
		begin()
	}
	if !known {
		b.Do(j, markAsLogged)
		return span.Attribute(b, j, f)
	}
	if m.mark != nil {
		b.Do(j, m.mark)
	}
	return m.read(b, j)
}

func markAsLogged(b *span.Builder, _ []byte) { b.Logged = true }

// endObject files the object in hand, if it is a span or a log record.
func endObject(b *span.Builder) error {
	switch {
	case b.Logged && logs.End(b, b.HeaderCalls()):
	case b.Format != nil && (b.Op.Span.IsValid() || b.Ours()):
		b.Saw(b.Format)
		return b.End()
	}
	return b.Step()
}

// nested decodes a member that is no part of the span in hand, and may hold records of its own.
func (d *Decoder) nested(j *jsonval.Scanner, key []byte) error {
	kind := j.Next()
	if kind == jsonval.String {
		return message(&d.Builder, j)
	}
	list := d.dialects.lists[string(key)]
	switch {
	case list != nil:
	case j.Depth() > maxEnvelopes:
		return j.Skip()
	case kind == jsonval.Object:
		return d.innerObject(j)
	case kind != jsonval.Array || string(key) != "data" && string(key) != "traces":
		return j.Skip()
	}
	j.DropSketch()
	d.SetAside()
	defer d.PutBack()
	if list != nil {
		return list(&d.Builder, j)
	}
	return d.value(j)
}

// message reads a string, which may be a whole line of another log.
var message = span.Scalar(func(b *span.Builder, text []byte) {
	if bytes.IndexByte(text, '(') >= 0 {
		b.SetAside()
		logs.ReadLine(b, text)
		b.PutBack()
		b.Tick()
	}
})

// innerObject reads an object that is a member of another. Most have nothing
// for a span, and then the outer one need not be set aside.
func (d *Decoder) innerObject(j *jsonval.Scanner) error {
	begun := false
	begin := func() {
		if !begun {
			begun = true
			d.Do(j, beginInner)
		}
	}
	err := j.Object(func(j *jsonval.Scanner, key []byte) error { return d.member(j, key, begin) })
	switch {
	case begun && err != nil:
		d.PutBack()
	case begun:
		d.Do(j, endInner)
	default:
		d.Do(j, tick)
	}
	return err
}

func beginInner(b *span.Builder, _ []byte) {
	b.SetAside()
	b.Begin()
}

func endInner(b *span.Builder, _ []byte) {
	_ = endObject(b) // a later step finds the input refused too
	b.PutBack()
}

func tick(b *span.Builder, _ []byte) { b.Tick() }
