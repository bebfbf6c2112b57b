// Package digest hashes what a Go value holds, without encoding it. The hash is
// the same before a save and after the load, whichever way the store keeps the value.
package digest

import (
	"encoding"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"
)

// maxDepth stops at a cycle.
const maxDepth = 100

var (
	errTooDeep = errors.New("the value is nested too deeply")
	errShared  = errors.New("the value has an atomic variable, so other goroutines may be changing it")
)

// Of returns the hash of a value, and the number of bytes in its texts and numbers.
//
// What a store may not keep does not count: the order of a map, pointers, the
// type of a number, the layout of raw JSON, a time's zone and what it has below
// a millisecond. Nor does the difference between nil, empty, zero and absent.
func Of(value any) (sum uint64, size int, err error) {
	var h hasher
	sum = h.value(reflect.ValueOf(value))
	return sum, h.size, h.err
}

// hasher gives zero for whatever is empty.
type hasher struct {
	size, depth int
	err         error
}

// The seeds keep equal bytes of different kinds apart.
const (
	textSeed = iota + 1
	integerSeed
	floatSeed
	timeSeed
	listSeed
	memberSeed
)

func mix(a, b, seed uint64) uint64 {
	var pair [16]byte
	binary.LittleEndian.PutUint64(pair[:], a)
	binary.LittleEndian.PutUint64(pair[8:], b)
	return xxh3.HashSeed(pair[:], seed)
}

func (h *hasher) value(v reflect.Value) uint64 {
	if h.depth == maxDepth {
		h.err = errTooDeep
	}
	if !v.IsValid() || h.err != nil {
		return 0
	}
	h.depth++
	sum, done := h.ownForm(v)
	if !done {
		sum = h.byKind(v)
	}
	h.depth--
	return sum
}

// ownForm hashes the types whose memory says little about their content.
func (h *hasher) ownForm(v reflect.Value) (sum uint64, done bool) {
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface || v.Type().PkgPath() == "" {
		return 0, false
	}
	switch v.Type().PkgPath() {
	case "sync":
		return 0, true
	case "sync/atomic":
		h.err = errShared
		return 0, true
	}
	var text []byte
	var err error
	switch value := addressable(v).Addr().Interface().(type) {
	case *time.Time:
		return h.time(*value), true
	case *json.Number:
		return h.number(string(*value)), true
	case json.Marshaler:
		var tree any
		text, err = value.MarshalJSON()
		if err == nil && len(text) > 0 {
			err = json.Unmarshal(text, &tree)
		}
		sum = h.value(reflect.ValueOf(tree))
	case encoding.TextMarshaler:
		text, err = value.MarshalText()
		sum = h.text(string(text))
	default:
		return 0, false
	}
	if err != nil {
		h.err = err
	}
	return sum, true
}

// addressable returns v, or a copy of it that has an address.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	twin := reflect.New(v.Type()).Elem()
	twin.Set(v)
	return twin
}

func (h *hasher) byKind(v reflect.Value) (sum uint64) {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer, kind == reflect.Interface:
		return h.value(v.Elem())
	case kind == reflect.String:
		return h.text(v.String())
	case kind == reflect.Bool && v.Bool():
		return h.integer(1)
	case v.CanInt():
		return h.integer(uint64(v.Int()))
	case v.CanUint():
		return h.integer(v.Uint())
	case kind == reflect.Float32: // by its digits, as JSON keeps it
		return h.number(strconv.FormatFloat(v.Float(), 'g', -1, 32))
	case kind == reflect.Float64:
		return h.float(v.Float())
	case v.CanComplex():
		return mix(h.float(real(v.Complex())), h.float(imag(v.Complex())), listSeed)
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 && v.Len() > 0:
		h.size += v.Len()
		return xxh3.HashSeed(v.Bytes(), textSeed)
	case kind == reflect.Slice, kind == reflect.Array:
		for i := range v.Len() {
			sum = mix(sum, h.value(v.Index(i)), listSeed)
		}
	case kind == reflect.Map:
		return h.entries(v)
	case kind == reflect.Struct:
		return h.fields(addressable(v))
	}
	return sum
}

// entries counts a key even with an empty value, as in a set. A map of any is
// different: it may be a struct that came back from JSON, with or without its empty fields.
func (h *hasher) entries(v reflect.Value) (sum uint64) {
	wasStruct := v.Type().Elem().Kind() == reflect.Interface
	for entries := v.MapRange(); entries.Next() && h.err == nil; {
		content := h.value(entries.Value())
		if content != 0 || !wasStruct {
			sum += mix(h.value(entries.Key()), content, memberSeed)
		}
	}
	return sum
}

func (h *hasher) fields(v reflect.Value) (sum uint64) {
	for _, f := range fieldsOf(v.Type()) {
		field := v.Field(f.index)
		field = reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem() // which may be read in full, even if it is not exported
		content := h.value(field)
		if content != 0 {
			sum += mix(h.text(f.name), content, memberSeed)
		}
	}
	return sum
}

func (h *hasher) text(s string) uint64 {
	if s == "" {
		return 0
	}
	// A time that was saved in a field of type any comes back as text.
	if len(s) >= len("2006-01-02T15:04:05Z") && len(s) <= len(time.RFC3339Nano) && s[4] == '-' && s[10] == 'T' {
		if t, err := time.Parse(time.RFC3339Nano, s); err == nil {
			return h.time(t)
		}
	}
	h.size += len(s)
	return xxh3.HashStringSeed(s, textSeed)
}

func (h *hasher) time(t time.Time) uint64 {
	if t.IsZero() {
		return 0
	}
	return h.scalar(uint64(t.UnixMilli()), timeSeed)
}

func (h *hasher) number(digits string) uint64 {
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return h.integer(uint64(n))
	}
	f, _ := strconv.ParseFloat(digits, 64)
	return h.float(f)
}

func (h *hasher) float(f float64) uint64 {
	if f == math.Trunc(f) && math.Abs(f) < math.MaxInt64 {
		return h.integer(uint64(int64(f)))
	}
	return h.scalar(math.Float64bits(f), floatSeed)
}

func (h *hasher) integer(n uint64) uint64 { return h.scalar(n, integerSeed) }

func (h *hasher) scalar(bits, seed uint64) uint64 {
	if bits == 0 {
		return 0
	}
	h.size += 8
	return mix(bits, 0, seed)
}
