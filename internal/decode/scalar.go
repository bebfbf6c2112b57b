package decode

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// unlist strips the brackets with which Jaeger and Zipkin write a list of one string.
func unlist(text []byte) []byte {
	if text[0] == '[' {
		return bytes.Trim(text, `[]"`)
	}
	return text
}

func (d *decoder) intern(text []byte) string {
	s, ok := d.names[string(text)]
	if !ok {
		if s = wire.Printable(string(text[:min(len(text), 256)])); len(d.names) < 1<<12 && len(s) == len(text) {
			d.names[s] = s
		}
	}
	return s
}

// pseudonym takes a pseudonym as it is, and makes one of anything else.
func pseudonym(text []byte) diag.ID {
	if id, ok := diag.ParseID(text); ok {
		return id
	}
	return diag.Pseudonym(string(text))
}

// integer reads a number without passing it through a float, unless it was written as one.
func integer(text []byte) int64 {
	var n int64
	for _, c := range text {
		if c -= '0'; c > 9 || len(text) > 19 {
			f, _ := strconv.ParseFloat(string(text), 64)
			return int64(max(min(f, math.MaxInt64/2), math.MinInt64/2))
		}
		n = n*10 + int64(c)
	}
	return n
}

// timestamp reads RFC 3339, or the same with a space and no zone.
func timestamp(text []byte) diag.Time {
	for _, layout := range []string{time.RFC3339Nano, time.DateTime} {
		if t, err := time.Parse(layout, string(text)); err == nil && t.Year() > 1970 {
			return diag.TimeOf(t)
		}
	}
	return 0
}

// setID reads a trace or span id. Its length tells hex from base64.
func setID(id, text []byte) {
	text = bytes.TrimPrefix(text, []byte("0x"))
	switch n := len(text); {
	case n == base64.StdEncoding.EncodedLen(len(id)) && text[n-1] == '=':
		var raw [18]byte
		_, _ = base64.StdEncoding.Decode(raw[:], text) // an id only has to be equal to itself
		copy(id, raw[:])
	case n%2 == 1 && n < 2*len(id): // Jaeger drops leading zeros
		setID(id, append([]byte{'0'}, text...))
	case n <= 2*len(id):
		if _, err := hex.Decode(id[len(id)-n/2:], text); err == nil {
			return
		}
		fallthrough
	default:
		binary.BigEndian.PutUint64(id, xxh3.Hash(text))
	}
}
