package decode_test

import (
	"bytes"
	"maps"
	"slices"
	"testing"
)

// BenchmarkRead reads each format: a few requests, and tens of megabytes.
func BenchmarkRead(b *testing.B) {
	s := incident("replica-stall")
	inputs := map[string]func(times int) []byte{
		"HAR": func(n int) []byte {
			return harFile(slices.Repeat([]object{harEntry(200, object{"text": reply(1, 4000)})}, 1+n*100)...)
		},
		"curl -i": func(n int) []byte { return bytes.Repeat(recording("replica-stall", "curl-i-diag.txt"), 1+n) },
		"curl -v": func(n int) []byte { return bytes.Repeat(recording("replica-stall", "curl-v.txt"), 1+n*100) },
		"MONITOR": func(n int) []byte { return bytes.Repeat(recording("replica-stall", "monitor-primary.log"), 1+n/4) },
		"log":     func(n int) []byte { return bytes.Repeat([]byte(textLog), 1+n*1000) },
	}
	for name, encode := range formats {
		inputs[name] = func(n int) []byte { return encode(append(s[:4:4], slices.Repeat(s, n)...)) }
	}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		for i, size := range []string{"small", "large"} {
			b.Run(size+"/"+name, func(b *testing.B) {
				input := inputs[name](i * 44)
				b.SetBytes(int64(len(input)))
				b.ReportAllocs()
				b.ResetTimer()
				for range b.N {
					if h := read(input).History(); h.Requests.Len()+h.Ops.Len() == 0 {
						b.Fatal("nothing was read")
					}
				}
			})
		}
	}
}
