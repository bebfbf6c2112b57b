package span

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
)

// A Reader reads the next JSON value into a builder. Within a [Builder.Record], it
// must change the builder only through [Scalar], [Attribute] and [Builder.Do].
type Reader func(*Builder, *jsonval.Scanner) error

// Dialect is a JSON format. It is known by the keys of its objects, so that
// formats can share a file, and can sit in an envelope.
type Dialect struct {
	// Lists read the members that hold whole records.
	Lists map[string]Reader
	// Members read the members of an object that is one span. An object with
	// the member Mark is a span of Format.
	Members map[string]Reader
	Mark    string
	Format  *intake.Format
	// Telltale is text that gives the format away amid a program's other output.
	Telltale string
	// MayHavePrefix says that a record on one line may follow other text.
	MayHavePrefix bool
}

// Scalar returns a reader that hands the text of a value to set.
func Scalar(set Setter) Reader {
	return func(b *Builder, j *jsonval.Scanner) error {
		text, err := j.Value()
		b.note(j, effect{set: set, hasValue: true})
		set(b, text)
		return err
	}
}

// The readers of a span's own members.
var (
	TraceID  = Scalar(func(b *Builder, text []byte) { ParseID(b.Op.Trace[:], text) })
	ID       = Scalar(func(b *Builder, text []byte) { ParseID(b.Op.Span[:], text) })
	ParentID = Scalar(func(b *Builder, text []byte) { ParseID(b.Op.Parent[:], text) })
	Kind     = Scalar(func(b *Builder, text []byte) { b.setKind(text) })
	Status   = Scalar(func(b *Builder, text []byte) { b.setStatus(text) })

	StartTime = Scalar(func(b *Builder, text []byte) { b.Op.Start = b.dates.Parse(text) })
	EndTime   = Scalar(func(b *Builder, text []byte) { b.Op.End = b.dates.Parse(text) })

	StartNanos    = Scalar(func(b *Builder, text []byte) { b.Op.Start = count(text, time.Nanosecond) })
	EndNanos      = Scalar(func(b *Builder, text []byte) { b.Op.End = count(text, time.Nanosecond) })
	DurationNanos = Scalar(func(b *Builder, text []byte) { b.Duration = count(text, time.Nanosecond) })

	StartMicros    = Scalar(func(b *Builder, text []byte) { b.Op.Start = count(text, time.Microsecond) })
	DurationMicros = Scalar(func(b *Builder, text []byte) { b.Duration = count(text, time.Microsecond) })
)

func count(text []byte, unit time.Duration) diag.Time {
	return diag.Time(intake.Integer(text)) * diag.Time(unit)
}

// Object returns a reader of some members of an object.
func Object(members map[string]Reader) Reader {
	return func(b *Builder, j *jsonval.Scanner) error {
		return jsonval.Members(j, func(j *jsonval.Scanner, key []byte) error {
			read := members[string(key)]
			if read != nil {
				return read(b, j)
			}
			return j.Skip()
		})
	}
}

// Attribute reads a plain value into a field.
func Attribute(b *Builder, j *jsonval.Scanner, f Field) error {
	if f == 0 {
		return j.Skip()
	}
	text, err := j.Value()
	b.note(j, effect{field: f, hasValue: true})
	b.Set(f, text)
	return err
}

// AttributeMap reads {"name": value, ...}.
func AttributeMap(b *Builder, j *jsonval.Scanner) error {
	return jsonval.Members(j, func(j *jsonval.Scanner, name []byte) error { return Attribute(b, j, FieldOf(name)) })
}

// AttributeList reads [{"key": name, "value": ...}, ...] with its members in
// either order. Value reads the value of a field.
func AttributeList(b *Builder, j *jsonval.Scanner, value func(*Builder, *jsonval.Scanner, Field) error) error {
	var f Field
	var named, deferred bool
	member := func(j *jsonval.Scanner, key []byte) error {
		switch string(key) {
		case "key":
			name, err := j.Quoted()
			f, named = FieldOf(name), true
			if !deferred || err != nil {
				return err
			}
			b.early.Rewind()
			if f == 0 {
				return b.early.Skip()
			}
			return value(b, &b.early, f)
		case "value":
			if !named {
				kept, err := j.Defer(&b.early)
				deferred = deferred || kept
				return err
			}
			if f != 0 {
				return value(b, j, f)
			}
		}
		return j.Skip()
	}
	if j.Next() != jsonval.Array {
		return j.Skip()
	}
	return j.Array(func(j *jsonval.Scanner) error {
		named, deferred = false, false
		return j.Object(member)
	})
}

// ParseID fills in a trace or span id. The length of the text tells hex from base64.
func ParseID(id, text []byte) {
	if len(text) == 2*len(id) && parseFullHex(id, text) {
		return
	}
	text = bytes.TrimPrefix(text, []byte("0x"))
	switch n := len(text); {
	case n == base64.StdEncoding.EncodedLen(len(id)) && text[n-1] == '=':
		var raw [18]byte
		_, _ = base64.StdEncoding.Decode(raw[:], text) // an id only has to be equal to itself
		copy(id, raw[:])
	case n%2 == 1 && n < 2*len(id): // Jaeger drops leading zeros
		ParseID(id, append([]byte{'0'}, text...))
	case n <= 2*len(id):
		if _, err := hex.Decode(id[len(id)-n/2:], text); err == nil {
			return
		}
		fallthrough
	default:
		binary.BigEndian.PutUint64(id, xxh3.Hash(text))
	}
}

// parseFullHex is the short way for the usual form of an id. It leaves id alone if it fails.
func parseFullHex(id, text []byte) bool {
	const digits = 16
	first, ok := diag.ParseID(text[:digits])
	last := first
	if ok && len(text) > digits {
		last, ok = diag.ParseID(text[digits:])
	}
	if ok {
		binary.BigEndian.PutUint64(id, uint64(first))
		binary.BigEndian.PutUint64(id[len(id)-8:], uint64(last))
	}
	return ok
}
