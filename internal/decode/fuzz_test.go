package decode_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// fuzz checks that no input crashes the reader or the analyzer, or is quoted in a message.
func fuzz(f *testing.F, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		r := read(input)
		analyzer.Analyze(r.History())
		if text := fmt.Sprint(r.Notices, r.Damage); strings.Contains(text, canary[:4]) {
			t.Errorf("a message quotes the input: %s", text)
		}
	})
}

func fuzzFormats(f *testing.F, names ...string) {
	var seeds [][]byte
	for _, name := range names {
		seeds = append(seeds, formats[name](threeCalls()), formats[name](incident("pool-fastmcp")[:2]))
	}
	fuzz(f, seeds...)
}

func FuzzOTLPJSON(f *testing.F) { fuzzFormats(f, "OTLP lines", "OTLP pretty", "Tempo v2", "Grafana") }
func FuzzProtobuf(f *testing.F) { fuzzFormats(f, "protobuf", "framed protobuf", "framed zstd") }
func FuzzJaeger(f *testing.F)   { fuzzFormats(f, "Jaeger") }
func FuzzFlatSpans(f *testing.F) {
	fuzzFormats(f, "Zipkin", "stdouttrace", "Python console", "ClickHouse")
}

func FuzzHAR(f *testing.F) {
	fuzz(f, harFile(harEntry(200, object{"text": reply(1, 0)}, "X-Mcp-Diag", "read(id)=1B")))
}

func FuzzMonitor(f *testing.F) { fuzz(f, []byte(monitorLog)) }

func FuzzText(f *testing.F) {
	fuzz(f, []byte(textLog), recording("replica-stall", "curl-v.txt"), recording("replica-stall", "curl-i-diag.txt")[:2500])
}
