// Package jsontext finds the JSON records in a text, and hands their parts to
// the dialects that know them. Lines that are not JSON go to package logs.
package jsontext

import (
	"bytes"
	"maps"
	"regexp"
	"slices"

	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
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
	read  span.Reader
	marks *intake.Format // the format that this member gives away, if any
}

// Join indexes dialects. Those that share a key must read it in the same way.
func Join(dialects ...span.Dialect) *Dialects {
	all := &Dialects{lists: map[string]span.Reader{}, members: map[string]member{}}
	for _, d := range dialects {
		maps.Copy(all.lists, d.Lists)
		for key, read := range d.Members {
			m := member{read, all.members[key].marks}
			if key == d.Mark {
				m.marks = d.Format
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
	damaged  bool // the block in hand has damage
}

// NewDecoder returns a decoder for an input.
func (all *Dialects) NewDecoder(in *intake.Input) *Decoder {
	d := &Decoder{dialects: all}
	d.Input = in
	return d
}

// value decodes a record, or something inside its envelope.
func (d *Decoder) value(j *jx.Decoder, depth int) error {
	switch kind := j.Next(); {
	case depth > maxEnvelopes:
	case kind == jx.Array:
		if err := d.Step(); err != nil {
			return err
		}
		return j.Arr(func(j *jx.Decoder) error { return d.value(j, depth+1) })
	case kind == jx.Object:
		return d.object(j, depth)
	}
	return j.Skip()
}

// object finds out by its keys what an object is: an envelope, a list of
// records, one span, or a log record.
func (d *Decoder) object(j *jx.Decoder, depth int) error {
	b := &d.Builder
	var format *intake.Format
	logged := false
	b.Begin()
	err := j.ObjBytes(func(j *jx.Decoder, key []byte) error {
		if m, known := d.dialects.members[string(key)]; known {
			if m.marks != nil {
				format = m.marks
			}
			return m.read(b, j)
		}
		if f := span.FieldOf(key); f != 0 && !f.IsTag() {
			logged = true
			return span.Attribute(b, j, f)
		}
		return d.nested(j, key, depth)
	})
	switch {
	case err != nil:
		return err
	case logged && logs.End(b, b.HeaderCalls()):
	case format != nil && (b.Op.Span.IsValid() || b.Ours()):
		b.Saw(format)
		return b.End()
	}
	return b.Step()
}

// nested decodes a member that is no part of the span in hand, and may hold records of its own.
func (d *Decoder) nested(j *jx.Decoder, key []byte, depth int) error {
	list := d.dialects.lists[string(key)]
	isEnvelope := string(key) == "data" || string(key) == "traces"
	switch kind := j.Next(); {
	case kind == jx.String: // a message, which may be a whole line of another log
		text, err := j.StrBytes()
		if err != nil || bytes.IndexByte(text, '(') < 0 {
			return err
		}
		defer d.putBack(d.SetAside())
		logs.ReadLine(&d.Builder, text)
		return d.Step()
	case list != nil:
		defer d.putBack(d.SetAside())
		return list(&d.Builder, j)
	case isEnvelope || kind == jx.Object:
		defer d.putBack(d.SetAside())
		return d.value(j, depth+1)
	}
	return j.Skip()
}

func (d *Decoder) putBack(outer span.Span) { d.Span = outer }
