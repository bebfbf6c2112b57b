package goredis

import (
	"encoding/binary"
	"iter"
	"maps"

	"github.com/redis/go-redis/v9"
	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/rediscmd"
)

// endHash records HGETALL: a read of the whole key, and one of each field. They
// have one start, and the sizes of the fields add up to that of the key. From
// that the analyzer knows that any other field was absent.
func (s *step) endHash(reply any) {
	fields, n := fieldsOf(reply)
	switch {
	case fields == nil || n > rediscmd.MaxFields:
		s.call.Mark(diag.Opaque)
		s.call.End(nil)
		return
	case n == 0:
		s.call.EndLookup(false, nil)
		return
	}
	var sum uint64 // in whatever order the fields come
	size := 0
	for name, value := range fields {
		sum, size = sum+xxh3.HashStringSeed(value, xxh3.HashString(name)), size+len(value)
	}
	whole := s.call
	whole.SetDigest(binary.BigEndian.AppendUint64(nil, sum), size)
	whole.End(nil)
	for name, value := range fields {
		field := s.call
		field.SetField(name)
		field.EndRead(viewOf(value), true, nil)
	}
}

// fieldsOf returns the fields of a reply to HGETALL with their number, or nil for any other reply.
func fieldsOf(reply any) (iter.Seq2[string, string], int) {
	switch reply := reply.(type) {
	case map[string]string:
		return maps.All(reply), len(reply)
	case map[any]any: // from Do, in RESP3
		return func(yield func(string, string) bool) {
			for name, value := range reply {
				if !yield(text(name), text(value)) {
					return
				}
			}
		}, len(reply)
	case []any: // from Do, in RESP2
		return func(yield func(string, string) bool) {
			for i := 1; i < len(reply); i += 2 {
				if !yield(text(reply[i-1]), text(reply[i])) {
					return
				}
			}
		}, len(reply) / 2
	}
	return nil, 0
}

// viewOf returns the bytes of a value without a copy.
func viewOf(value string) []byte {
	view, _ := redis.NewStringResult(value, nil).Bytes()
	return view
}
