// Package jsonval reads JSON values leniently. A value of an unexpected type,
// such as null for a list, is skipped.
package jsonval

import (
	"github.com/go-faster/jx"

	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
)

// Objects calls each for the objects of an array.
func Objects(j *jx.Decoder, each func(*jx.Decoder) error) error {
	if j.Next() != jx.Array {
		return j.Skip()
	}
	return j.Arr(func(j *jx.Decoder) error {
		if j.Next() != jx.Object {
			return j.Skip()
		}
		return each(j)
	})
}

// Members calls each for the members of an object.
func Members(j *jx.Decoder, each func(*jx.Decoder, []byte) error) error {
	if j.Next() != jx.Object {
		return j.Skip()
	}
	return j.ObjBytes(each)
}

// Member calls decode for one member of an object.
func Member(j *jx.Decoder, name string, decode func(*jx.Decoder) error) error {
	return Members(j, func(j *jx.Decoder, key []byte) error {
		if string(key) != name {
			return j.Skip()
		}
		return decode(j)
	})
}

var trueText, falseText = []byte("true"), []byte("false")

// Text returns a scalar as text that is valid until the next read. Of a list
// it returns the last string; of null or an object, nothing.
func Text(j *jx.Decoder) ([]byte, error) {
	switch j.Next() {
	case jx.String:
		return j.StrBytes()
	case jx.Number:
		return j.Num()
	case jx.Bool:
		b, err := j.Bool()
		if b {
			return trueText, err
		}
		return falseText, err
	case jx.Array:
		var last []byte
		err := j.Arr(func(j *jx.Decoder) error {
			if j.Next() != jx.String {
				return j.Skip()
			}
			text, err := j.StrBytes()
			last = append(last[:0], text...)
			return err
		})
		return last, err
	default:
		return nil, j.Skip()
	}
}

// maxValue is how much String and Bytes keep of a scalar.
const maxValue = 1 << 20

// String reads a scalar into s.
func String(j *jx.Decoder, s *string) error {
	text, err := Text(j)
	*s = string(text[:min(len(text), maxValue)])
	return err
}

// Bytes reads a scalar into b, and reuses its memory.
func Bytes(j *jx.Decoder, b *[]byte) error {
	text, err := Text(j)
	*b = append((*b)[:0], text[:min(len(text), maxValue)]...)
	return err
}

// Body reads a string of any length into b, and reuses its memory.
func Body(j *jx.Decoder, b *[]byte) (err error) {
	if j.Next() != jx.String {
		return j.Skip()
	}
	*b, err = j.StrAppend((*b)[:0])
	return err
}

// Integer reads a count of units into n. The number may be written as a string.
func Integer[T ~int64](j *jx.Decoder, n *T, unit T) error {
	text, err := Text(j)
	*n = T(intake.Integer(text)) * unit
	return err
}
