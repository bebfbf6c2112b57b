// Package jsonval reads JSON values. [Scanner] checks the syntax, and [Layouts]
// spares it the records that are written like earlier ones.
//
// The functions are lenient. They skip a value of an unexpected type, such as null for a list.
package jsonval

import (
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
)

// Objects calls each for the objects of an array.
func Objects(j *Scanner, each func(*Scanner) error) error {
	if j.Next() != Array {
		return j.Skip()
	}
	return j.Array(func(j *Scanner) error {
		if j.Next() != Object {
			return j.Skip()
		}
		return each(j)
	})
}

// Members calls each for the members of an object.
func Members(j *Scanner, each func(*Scanner, []byte) error) error {
	if j.Next() != Object {
		return j.Skip()
	}
	return j.Object(each)
}

// Member calls decode for one member of an object.
func Member(j *Scanner, name string, decode func(*Scanner) error) error {
	return Members(j, func(j *Scanner, key []byte) error {
		if string(key) != name {
			return j.Skip()
		}
		return decode(j)
	})
}

// maxValue is how much ReadString and ReadBytes keep of a scalar.
const maxValue = 1 << 20

// ReadString reads a scalar into s.
func ReadString(j *Scanner, s *string) error {
	text, err := j.Text()
	*s = string(text[:min(len(text), maxValue)])
	return err
}

// ReadBytes reads a scalar into b, and reuses its memory.
func ReadBytes(j *Scanner, b *[]byte) error {
	text, err := j.Text()
	*b = append((*b)[:0], text[:min(len(text), maxValue)]...)
	return err
}

// ReadBody reads a string of any length into b, and reuses its memory.
func ReadBody(j *Scanner, b *[]byte) error {
	if j.Next() != String {
		return j.Skip()
	}
	content, _, err := j.rawString(true)
	*b = unescape((*b)[:0], content)
	return err
}

// ReadInteger reads into n. The number may be written as a string.
func ReadInteger(j *Scanner, n *int64) error {
	text, err := j.Text()
	*n = intake.Integer(text)
	return err
}
