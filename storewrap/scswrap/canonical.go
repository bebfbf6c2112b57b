package scswrap

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/alexedwards/scs/v2"
	"github.com/zeebo/xxh3"
)

// maxDepth stops at a cycle, which a type's own decoder could build.
const maxDepth = 64

var errTooDeep = errors.New("the session's values are nested too deeply")

// canonical returns the same bytes for every gob encoding of one session. Gob
// writes a map in random order, so saving an unchanged session would otherwise
// look like a change. Data of another codec counts byte for byte.
func canonical(data []byte) []byte {
	sum, ok := scanBasic(data)
	if !ok {
		sum = decodedSum(data)
	}
	return binary.BigEndian.AppendUint64(nil, sum)
}

// decoded holds the sums of recent encodings, since a load mostly gets what was just saved.
var decoded [4096]atomic.Pointer[decoding]

type decoding struct{ encoding, sum uint64 }

// decodedSum hashes a session by decoding it.
func decodedSum(data []byte) uint64 {
	encoding := xxh3.Hash(data)
	slot := &decoded[encoding%uint64(len(decoded))]
	known := slot.Load()
	if known != nil && known.encoding == encoding {
		return known.sum
	}
	deadline, values, err := scs.GobCodec{}.Decode(data)
	if err != nil {
		return encoding
	}
	form, err := appendValue(binary.AppendVarint(nil, deadline.UnixNano()), reflect.ValueOf(values), 0)
	if err != nil {
		return encoding
	}
	sum := xxh3.Hash(form)
	slot.Store(&decoding{encoding, sum})
	return sum
}

// appendValue writes all that v holds, unexported fields too, with maps sorted.
// Each part is a hash or has its length in front, so that different values never read alike.
func appendValue(b []byte, v reflect.Value, depth int) ([]byte, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		// A time's zone is a cache that changes with use.
		if v.IsNil() || v.Type() == reflect.TypeFor[*time.Location]() {
			return append(b, 0), nil
		}
		return appendValue(appendText(b, v.Elem().Type().String()), v.Elem(), depth+1)
	case reflect.Struct:
		return appendEach(b, v.NumField(), v.Field, depth)
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 {
			return binary.BigEndian.AppendUint64(b, xxh3.Hash(v.Bytes())), nil
		}
		return appendEach(b, v.Len(), v.Index, depth)
	case reflect.Map:
		return appendMap(b, v, depth)
	case reflect.String:
		return binary.BigEndian.AppendUint64(b, xxh3.HashString(v.String())), nil
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return b, nil
	default:
		return appendText(b, scalar(v)), nil
	}
}

// scalar prints a number or a boolean without calling any method of its type.
func scalar(v reflect.Value) string {
	switch {
	case v.CanInt():
		return fmt.Sprint(v.Int())
	case v.CanUint():
		return fmt.Sprint(v.Uint())
	case v.CanFloat():
		return fmt.Sprint(v.Float())
	case v.CanComplex():
		return fmt.Sprint(v.Complex())
	}
	return fmt.Sprint(v.Bool())
}

func appendText[T string | []byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendEach(b []byte, n int, part func(int) reflect.Value, depth int) (_ []byte, err error) {
	b = binary.AppendUvarint(b, uint64(n))
	for i := 0; i < n && err == nil; i++ {
		b, err = appendValue(b, part(i), depth+1)
	}
	return b, err
}

func appendMap(b []byte, v reflect.Value, depth int) ([]byte, error) {
	entries := make([][]byte, 0, v.Len())
	for iter := v.MapRange(); iter.Next(); {
		pair := [...]reflect.Value{iter.Key(), iter.Value()}
		entry, err := appendEach(nil, len(pair), func(i int) reflect.Value { return pair[i] }, depth)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, bytes.Compare)
	return appendText(b, bytes.Join(entries, nil)), nil
}
