package otlp

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// field is a field of a protobuf message. It is small enough to stay in registers.
type field struct {
	tag uint64
	// value is the number that the field holds, or else the length of its data.
	value uint64
	// end is the place in the message at which the field ends, or zero if it is not valid.
	end int
}

func (f field) number() uint64              { return f.tag >> 3 }
func (f field) is(kind protowire.Type) bool { return f.tag&7 == uint64(kind) }

// data returns the string or message that the field holds, or nil for a number.
func (f field) data(message []byte) []byte {
	if !f.is(protowire.BytesType) {
		return nil
	}
	return message[f.end-int(f.value) : f.end]
}

// as returns the field's number if it is of this kind, and otherwise zero.
func (f field) as(kind protowire.Type) uint64 {
	if !f.is(kind) {
		return 0
	}
	return f.value
}

// fieldAt returns the field that begins at place i of a message.
func fieldAt(message []byte, i int) (f field) {
	f.tag, i = varintAt(message, i)
	if i == 0 || f.number() > math.MaxUint32 {
		return field{}
	}
	switch protowire.Type(f.tag & 7) {
	case protowire.VarintType:
		f.value, f.end = varintAt(message, i)
	case protowire.BytesType:
		f.value, i = varintAt(message, i)
		if i > 0 && f.value <= uint64(len(message)-i) {
			f.end = i + int(f.value)
		}
	case protowire.Fixed64Type:
		if i+8 <= len(message) {
			f.value, f.end = binary.LittleEndian.Uint64(message[i:]), i+8
		}
	case protowire.Fixed32Type:
		if i+4 <= len(message) {
			f.end = i + 4
		}
	}
	return f
}

// varintAt returns the number at place i and its end, which is zero if it is not valid.
func varintAt(message []byte, i int) (n uint64, end int) {
	for shift := uint(0); i < len(message); i, shift = i+1, shift+7 {
		c := message[i]
		if shift == 63 && c > 1 {
			break
		}
		n |= uint64(c&0x7f) << (shift & 63)
		if c < 0x80 {
			return n, i + 1
		}
	}
	return 0, 0
}

// shortHead is the size of a short field's tag and length.
const shortHead = 2

// shortEnd is a shortcut for the commonest fields. It returns the end of the one at place
// i, if that has this number and less than 128 bytes of data. Otherwise it returns zero.
func shortEnd(message []byte, i int, number byte) int {
	if i+1 >= len(message) || message[i] != number<<3|byte(protowire.BytesType) || message[i+1] >= 0x80 {
		return 0
	}
	end := i + shortHead + int(message[i+1])
	if end <= len(message) {
		return end
	}
	return 0
}
