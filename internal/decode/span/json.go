package span

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"time"

	"github.com/go-faster/jx"
	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsonval"
)

// Microsecond is the unit of time in Jaeger and Zipkin.
const Microsecond = diag.Time(time.Microsecond)

// A Reader reads the next JSON value into a builder.
type Reader func(*Builder, *jx.Decoder) error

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

// TraceID reads the span's trace id.
func TraceID(b *Builder, j *jx.Decoder) error { return ReadID(j, b.Op.Trace[:]) }

// ID reads the span's own id.
func ID(b *Builder, j *jx.Decoder) error { return ReadID(j, b.Op.Span[:]) }

// ParentID reads the id of the span's parent.
func ParentID(b *Builder, j *jx.Decoder) error { return ReadID(j, b.Op.Parent[:]) }

// StartTime reads the span's start from a date and time.
func StartTime(b *Builder, j *jx.Decoder) error { return ReadTime(j, &b.Op.Start) }

// EndTime reads the span's end from a date and time.
func EndTime(b *Builder, j *jx.Decoder) error { return ReadTime(j, &b.Op.End) }

// Kind reads the span's kind.
func Kind(b *Builder, j *jx.Decoder) error {
	text, err := jsonval.Text(j)
	b.SetKind(text)
	return err
}

// Status reads the span's status code.
func Status(b *Builder, j *jx.Decoder) error {
	text, err := jsonval.Text(j)
	b.SetStatus(text)
	return err
}

// Object returns a reader of some members of an object.
func Object(members map[string]Reader) Reader {
	return func(b *Builder, j *jx.Decoder) error {
		return jsonval.Members(j, func(j *jx.Decoder, key []byte) error {
			if read := members[string(key)]; read != nil {
				return read(b, j)
			}
			return j.Skip()
		})
	}
}

// Attribute reads a plain value into a field.
func Attribute(b *Builder, j *jx.Decoder, f Field) error {
	if f == 0 {
		return j.Skip()
	}
	text, err := jsonval.Text(j)
	b.Set(f, text)
	return err
}

// AttributeMap reads {"name": value, ...}.
func AttributeMap(b *Builder, j *jx.Decoder) error {
	return jsonval.Members(j, func(j *jx.Decoder, name []byte) error { return Attribute(b, j, FieldOf(name)) })
}

// AttributeList reads [{"key": name, "value": ...}, ...] with its members in
// either order. Value reads the value of a field.
func AttributeList(b *Builder, j *jx.Decoder, value func(*Builder, *jx.Decoder, Field) error) error {
	var f Field
	var named bool
	member := func(j *jx.Decoder, key []byte) error {
		switch string(key) {
		case "key":
			name, err := j.StrBytes()
			f, named = FieldOf(name), true
			if len(b.early) == 0 || f == 0 || err != nil {
				return err
			}
			b.earlyReader.ResetBytes(b.early)
			return value(b, &b.earlyReader, f)
		case "value":
			if !named {
				return b.keepEarly(j)
			}
			if f != 0 {
				return value(b, j, f)
			}
		}
		return j.Skip()
	}
	if j.Next() != jx.Array {
		return j.Skip()
	}
	return j.Arr(func(j *jx.Decoder) error {
		named, b.early = false, b.early[:0]
		return j.ObjBytes(member)
	})
}

// keepEarly saves a value until its name is known. One that is far longer than any field is dropped.
func (b *Builder) keepEarly(j *jx.Decoder) error {
	const longest = 4 << 20
	b.Holding = true
	raw, err := j.Raw()
	b.Holding = false
	if len(raw) <= longest {
		b.early = append(b.early[:0], raw...)
	}
	return err
}

// ReadTime reads RFC 3339, or the same with a space and no zone. Anything else is zero.
func ReadTime(j *jx.Decoder, t *diag.Time) error {
	text, err := jsonval.Text(j)
	*t = 0
	for _, layout := range []string{time.RFC3339Nano, time.DateTime} {
		parsed, err := time.Parse(layout, string(text))
		if err == nil && parsed.Year() > 1970 {
			*t = diag.TimeOf(parsed)
			break
		}
	}
	return err
}

// ReadID reads a trace or span id.
func ReadID(j *jx.Decoder, id []byte) error {
	text, err := jsonval.Text(j)
	ParseID(id, text)
	return err
}

// ParseID fills in a trace or span id. The length of the text tells hex from base64.
func ParseID(id, text []byte) {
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
