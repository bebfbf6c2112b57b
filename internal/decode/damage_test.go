package decode_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"

	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/random"
)

// records are the formats whose files are a series of records.
var records = map[string]encoder{
	"OTLP line":          otlpLine,
	"OTLP pretty":        whole(otlpLine, pretty),
	"protobuf":           protobuf,
	"framed protobuf":    whole(protobuf, frame),
	"framed zstd":        whole(protobuf, zstded, frame),
	"framed zstd JSON":   whole(otlpLine, zstded, frame),
	"gzip":               whole(otlpLine, gzipped),
	"zstd":               whole(protobuf, frame, zstded),
	"Jaeger":             whole(jaeger, around("", "\n")),
	"Zipkin":             whole(zipkin, around("", "\n")),
	"stdouttrace":        stdout(),
	"stdouttrace pretty": stdout(stdouttrace.WithPrettyPrint()),
}

// threeCalls returns small spans with a secret in them.
func threeCalls() spans {
	s := incident("replica-stall")[:3]
	for i := range s {
		s[i].Attributes = append(s[i].Attributes[:1], attribute.String("mcpdiag.key", canary), attribute.Bool("mcpdiag.miss", false), attribute.Float64("x", -1.5))
	}
	return s
}

func TestCutOffAtEveryByte(t *testing.T) {
	s := threeCalls()
	for name, encode := range records {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			before, last := batches(1, encode)(s[:2]), encode(s[2:])
			for n := 1; n < len(bytes.TrimSuffix(last, []byte("}\n")))-1; n++ {
				r := read(slices.Concat(before, last[:n]))
				if ops := r.History().Ops.Len(); ops < 2 || r.Damage != nil || !cutOff(r) {
					t.Fatalf("cut after %q: %d calls, damage %v, notices %q", last[:n], ops, r.Damage, r.Notices)
				}
			}
		})
	}
	t.Run("MONITOR", func(t *testing.T) {
		for n := strings.Index(monitorLog, "1800000000.000006") + 1; n < len(monitorLog); n++ {
			if r := read([]byte(monitorLog[:n])); r.History().Ops.Len() < 5 || r.Damage != nil || !cutOff(r) {
				t.Fatalf("cut at %d: damage %v, notices %q", n, r.Damage, r.Notices)
			}
		}
	})
}

func TestCutDocumentKeepsItsFirstSpans(t *testing.T) {
	s := incident("replica-stall")[:200]
	for _, name := range []string{"OTLP one document", "OTLP pretty", "protobuf", "Jaeger", "Zipkin", "Tempo v2", "UTF-16LE"} {
		document := formats[name](s)
		r := read(document[:len(document)/2])
		if n := r.History().Spans; n < 90 || n > 110 || r.Damage != nil || !cutOff(r) {
			t.Errorf("%s: %d spans, damage %v, notices %q", name, n, r.Damage, r.Notices)
		}
	}
}

// A writer crashed within the second record, and another carried on.
func TestDamageBeforeTheEnd(t *testing.T) {
	s := threeCalls()
	for name, encode := range records {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first, second, rest := encode(s[:1]), encode(s[1:2]), batches(1, encode)(slices.Repeat(s[2:], 3))
			for n := 10; n < len(second)-10; n += 7 {
				for _, joint := range []string{"", "\n"} {
					r := read(slices.Concat(first, second[:n], []byte(joint), rest))
					got := fmt.Sprint(r.Damage)
					if !strings.HasPrefix(got, "[input1: ") || strings.Contains(got, canary) || r.History().Ops.Len() == 0 {
						t.Fatalf("cut after %q%q: damage %s, notices %q", second[:n], joint, got, r.Notices)
					}
				}
			}
		})
	}
}

func TestDamageNamesThePlace(t *testing.T) {
	s := threeCalls()
	grow := func(b []byte) []byte { b[1]++; return b }
	for name, c := range map[string]struct {
		format string
		spoil  func([]byte) []byte
		want   string
	}{
		"syntax":           {"OTLP line", replace(`:[{"key"`, `:[{"key`), "line 2: not valid JSON"},
		"lost beginning":   {"OTLP line", func(b []byte) []byte { return b[3:] }, "line 2: not valid JSON"},
		"zeros":            {"OTLP line", func(b []byte) []byte { return append(make([]byte, len(b)), '\n') }, "line 2: not valid JSON"},
		"among output":     {"stdouttrace", func(b []byte) []byte { return b[3:] }, "line 2: not valid JSON"},
		"pretty":           {"OTLP pretty", replace(`"spans": [`, `"spans": [,`), "near line"},
		"record":           {"framed protobuf", func(b []byte) []byte { b[4] = 0x0f; return b }, "record 2: not valid OTLP protobuf"},
		"length":           {"framed protobuf", grow, "record 2: its length is damaged"},
		"length with zstd": {"framed zstd", grow, "record 2: its length is damaged"},
		"bare length":      {"protobuf", func(b []byte) []byte { b[2] = 0x7f; return b }, "record 2: its length is damaged"},
		"zeros in binary":  {"framed protobuf", func([]byte) []byte { return make([]byte, 16) }, "record 3: its length is damaged"},
		"checksum":         {"gzip", func(b []byte) []byte { b[len(b)-5]++; return b }, "gzip: invalid checksum"},
	} {
		encode := records[c.format]
		r := read(slices.Concat(encode(s[:1]), c.spoil(encode(s[1:2])), encode(s[2:])))
		if got := fmt.Sprint(r.Damage); !strings.HasPrefix(got, "[input1: "+c.want) || cutOff(r) {
			t.Errorf("%s: damage %s, notices %q; want %s", name, got, r.Notices, c.want)
		}
	}
}

func TestReadErrorIsDamage(t *testing.T) {
	broken := errors.New("the disk is gone")
	for _, input := range []string{string(otlpLine(threeCalls())), string(frame(protobuf(threeCalls()))), monitorLog, textLog, ""} {
		var r decode.Reader
		r.Read("input", io.MultiReader(strings.NewReader(input), iotest.ErrReader(broken)))
		if !errors.Is(errors.Join(r.Damage...), broken) {
			t.Errorf("%.20q: damage %v", input, r.Damage)
		}
	}
}

// endless repeats a text.
type endless []byte

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestLimits(t *testing.T) {
	forever := func(start, text string) io.Reader {
		return io.MultiReader(strings.NewReader(start), endless(bytes.Repeat([]byte(text), 1<<16)))
	}
	for name, c := range map[string]struct {
		input io.Reader
		want  string
	}{
		"nesting in a line":   {strings.NewReader(`{"a":` + strings.Repeat("[", 20_000) + "}\n"), "nested more than 10000 deep"},
		"nesting in a stream": {forever("{\"a\":\n", "["), "nested more than 10000 deep"},
		"line":                {forever("", "x"), "longer than 64 MiB"},
		"record":              {forever("\x00\x00\x00\x02\x0a\x00", "\x7f"), "limit of 256 MiB"},
		"layers":              {bytes.NewReader(gzipped(zstded(gzipped(zstded(gzipped([]byte("{}"))))))), "compressed more than 4 times"},
		"line ends":           {bytes.NewReader(gzipped(bytes.Repeat([]byte("\n"), 8<<20))), "lines and records for each byte"},
		"header lines":        {bytes.NewReader(gzipped(bytes.Repeat([]byte("read(id)=1B write(id)=1B\n"), 1<<19))), "lines and records for each byte"},
		"padded header lines": {bytes.NewReader(gzipped(append(padding(), bytes.Repeat([]byte("read(id)=1B write(id)=1B\n"), 1<<19)...))), "lines and records for each byte"},
		"padded protobuf":     {bytes.NewReader(gzipped(slices.Concat(frame(protobuf(spans{{Name: string(padding())}})), bytes.Repeat(frame([]byte{0x0a, 0}), 3<<20)))), "lines and records for each byte"},
		"padded document":     {bytes.NewReader(gzipped(slices.Concat([]byte("{\"data\":[\n"), must(json.Marshal(padding())), bytes.Repeat([]byte(",{}"), 3<<20)))), "lines and records for each byte"},
		"blank lines":         {bytes.NewReader(gzipped([]byte("{}\n" + strings.Repeat(strings.Repeat(" ", 9999)+"\n", 4000) + "{}"))), "lines and records for each byte"},
		"string in a stream":  {forever("{\"a\":\n\"", "x"), "longer than 64 MiB"},
		"space in a stream":   {forever("{\"a\":\n", " "), "longer than 64 MiB"},
		"CR in curl -i":       {strings.NewReader("HTTP/1.1 200 OK\rMcp-Session-Id: a\r\r{}\rHTTP/1.1 404 Not Found\r"), "carriage return alone"},
		"CR in curl -v":       {strings.NewReader("* Trying\r> POST /mcp HTTP/1.1\r\r> Host: a\r\r< HTTP/2 200 \r\r< date: x\r\n"), "carriage return alone"},
		"CR in header lines":  {strings.NewReader("X-Mcp-Diag: write(id)=2B\rX-Mcp-Diag: read(id)=1B\r"), "carriage return alone"},
		"report":              {strings.NewReader(`{"format_version":1,"findings":[` + strings.Repeat("{},", 1e6) + "{}]}"), "more than 1000000 items"},
		"damage":              {forever("", "{\"resourceSpans\":x}\n"), "not valid JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var r decode.Reader
			r.Read("input", c.input)
			if got := fmt.Sprint(r.Damage); !strings.Contains(got, c.want) || len(r.Damage) > 20 {
				t.Errorf("damage %s, want %s", got, c.want)
			}
		})
	}
}

// Whatever an endless input repeats, the reader must stop at its limit, and hold no more than it has counted.
func TestMemoryIsBounded(t *testing.T) {
	const most = 16 << 20
	compact := strings.Repeat("read(a)[t:1] ", 500)
	long := strings.Repeat("x", 100)
	for name, c := range map[string]struct{ start, each string }{
		"header lines":     {"", "read(id)=1B write(id)=2B\n"},
		"log records":      {"", "mcpdiag.outcome=error jsonrpc.request.id=" + long + "#\n"},
		"curl":             {"", "HTTP/1.1 200 OK\nMcp-Session-Id: #\n\n"},
		"curl without MCP": {"", "HTTP/1.1 200 OK\n\n"},
		"HAR":              {`{"log":{"entries":[`, `{"request":{"method":"POST","url":"mcp://a/tools/call/` + long + `#"}},`},
		"MONITOR":          {"", `1800000000.000001 [0 a:#] "MSET" "` + long + `#" "#" "b#" "#"` + "\n"},
		"compact spans":    {"", `{"traceId":"1","tags":{"mcpdiag.seq":1,"mcpdiag.ops":"` + compact + `"}}` + "\n"},
		"long ids":         {"[", `{"traceId":"1","id":"1","tags":{"mcp.method.name":"ping","jsonrpc.request.id":"#` + long + `"}},`},
		"many methods":     {"", "mcpdiag.outcome=ok mcp.method.name=m#\n"},
		"other spans":      {`{"resourceSpans":[{"scopeSpans":[{"spans":[`, `{"parentSpanId":"01"},`},
		"protobuf":         {"", string(frame(protobuf(threeCalls())))},
	} {
		t.Run(name, func(t *testing.T) {
			var r decode.Reader
			r.MaxMemory = most
			before := liveHeap()
			r.Read("input", io.MultiReader(strings.NewReader(c.start), &counting{text: c.each, binary: name == "protobuf"}))
			r.History()
			if held := liveHeap() - before; held > most*5/4 || !strings.Contains(fmt.Sprint(r.Damage), "more than 16 MiB of memory") {
				t.Errorf("holds %d MiB; damage %v", held>>20, r.Damage)
			}
		})
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// counting repeats a text without end, with a new number for "#" each time.
type counting struct {
	text   string
	binary bool
	n      int
	bytes.Buffer
}

func (c *counting) Read(p []byte) (int, error) {
	for c.Len() < len(p) {
		c.n++
		if c.binary {
			c.WriteString(c.text)
		} else {
			c.WriteString(strings.ReplaceAll(c.text, "#", fmt.Sprint(c.n)))
		}
	}
	return c.Buffer.Read(p)
}

// padding is two megabytes of lines that hardly compress.
func padding() (text []byte) {
	for len(text) < 2<<20 {
		text = append(text, random.Text()+random.Text()+"\n"...)
	}
	return text
}
