package goredis

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"strconv"
	"time"
)

func text(arg any) string {
	if s, ok := arg.(string); ok {
		return s
	}
	return string(encode(arg))
}

// encode returns the bytes that go-redis sends for an argument. Its own
// encoder is internal.
func encode(arg any) []byte {
	switch arg := arg.(type) {
	case []byte:
		return arg
	case time.Time, *time.Time: // sent as text, although they are marshalers
	case encoding.BinaryMarshaler:
		b, _ := arg.MarshalBinary() // go-redis fails the command with the same error
		return b
	}
	v := reflect.ValueOf(arg)
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v = reflect.Zero(v.Type().Elem())
	}
	switch v = reflect.Indirect(v); {
	case !v.IsValid():
	case v.Kind() == reflect.String:
		return []byte(v.String())
	case v.Kind() == reflect.Bool && v.Bool():
		return []byte("1")
	case v.Kind() == reflect.Bool:
		return []byte("0")
	case v.CanInt():
		return strconv.AppendInt(nil, v.Int(), 10)
	case v.CanUint():
		return strconv.AppendUint(nil, v.Uint(), 10)
	case v.CanFloat():
		return strconv.AppendFloat(nil, v.Float(), 'f', -1, 64)
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return v.Bytes()
	case v.Type() == reflect.TypeFor[time.Time]():
		return v.Interface().(time.Time).AppendFormat(nil, time.RFC3339Nano)
	}
	return nil
}

// repeatable reports whether go-redis, which marshals arg for itself, got the
// same bytes. A nonce or a clock shows in a second try. The random order of a
// map may not, so a map is trusted only in JSON, where encoding/json sorts it.
func repeatable(arg any, encoded []byte) bool {
	if _, ok := arg.(*time.Time); ok {
		return false // some releases of go-redis send it as text, and others as binary
	}
	if _, ok := arg.(encoding.BinaryMarshaler); !ok {
		return true
	}
	return bytes.Equal(encode(arg), encoded) && (!mayHoldMap(reflect.TypeOf(arg), map[reflect.Type]bool{}) || json.Valid(encoded))
}

func mayHoldMap(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Map, reflect.Interface:
		return true
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return mayHoldMap(t.Elem(), seen)
	case reflect.Struct:
		for i := range t.NumField() {
			if mayHoldMap(t.Field(i).Type, seen) {
				return true
			}
		}
	}
	return false
}
