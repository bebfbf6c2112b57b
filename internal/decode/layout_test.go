package decode_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/decode/limit"
)

// jsonFormats are the formats whose layouts are learned.
var jsonFormats = map[string]encoder{
	"OTLP lines":      batches(10, otlpLine),
	"OTLP pretty":     batches(10, otlpLine, pretty),
	"OTLP reversed":   batches(10, otlpLine, reversed, around("", "\n")),
	"Tempo":           tempo,
	"Grafana":         grafana,
	"Jaeger":          jaeger,
	"Jaeger reversed": whole(jaeger, reversed, pretty),
	"Zipkin":          zipkin,
	"Python console":  formats["Python console"],
	"ClickHouse":      formats["ClickHouse"],
	"stdouttrace":     formats["stdouttrace"],
	"indented":        formats["stdouttrace pretty"],
	"stdouttrace old": formats["stdouttrace 1.47"],
	"log":             batches(1, jsonLog),
}

// jsonLog has a record within a record, and a message with a header.
func jsonLog(s spans) []byte {
	inner := object{"level": "warn", "request": texts(&s[0]), "msg": "read(id)=1B " + s[0].Name}
	return append(must(json.Marshal(object{"trace_id": s[0].SpanContext.TraceID(), "mcpdiag.outcome": "error", "log": inner})), '\n')
}

var oddAttributes = []attribute.KeyValue{
	attribute.String("note", "a \"quoted\" <word>\n"), attribute.String("note", "write(id)=2B"), attribute.Int("note", 7),
	attribute.String("mcp.tool.name", "é\\\U0001F600"), attribute.Float64("mcpdiag.size", 1.5e30), attribute.Int("mcpdiag.size", -3),
	attribute.Bool("mcpdiag.miss", true), attribute.Bool("mcpdiag.miss", false), attribute.String("error.type", "timeout"),
	attribute.StringSlice("http.response.header.x-mcp-diag", []string{"x", "read(id)=1B write(id)=2B"}),
}

// variedSpans draws spans that mostly repeat a few layouts.
func variedSpans(random *rand.Rand, from spans) spans {
	start := random.IntN(len(from) - 24)
	s := slices.Clone(from[start : start+24])
	for i := range s {
		a := slices.Clone(s[i].Attributes)
		switch random.IntN(8) {
		case 0, 1, 2:
			a = append(a, oddAttributes[random.IntN(len(oddAttributes))])
		case 3:
			random.Shuffle(len(a), func(i, k int) { a[i], a[k] = a[k], a[i] })
		case 4:
			s[i].Status.Code = codes.Error
		}
		s[i].Attributes = a
	}
	return append(s, s...)
}

var (
	jsonToken = regexp.MustCompile(`"[^"]*"|[\d.]+|true|false|null|\[\]|\{\}|[^\s]`)
	oddTokens = strings.Fields(`"" "x" "\u0041\n" "\ud83d\ude00" "\ud83d" "\q" "\u12" "read(id)=3B" "key" "value" "spans" "data" "error" "CHILD_OF" "mcpdiag.op"
		0 01 -1 1.5 1. 1e3 - true false null tru [] ["a"] [1,"b",{}] {} {"a":[1]} {"traceId":"01"} [ ] { } , : " \`)
)

// spoil changes a few tokens of a text. A change is made throughout the text half of the time.
func spoil(random *rand.Rand, text []byte) []byte {
	for range random.IntN(4) {
		from := random.IntN(len(text))
		from += bytes.IndexAny(text[from:], ":,") + 1
		at := jsonToken.FindIndex(text[from:])
		if at == nil {
			continue
		}
		start, end := from+at[0], from+at[1]
		token := []byte(oddTokens[random.IntN(len(oddTokens))])
		switch random.IntN(8) {
		case 0:
			text = text[:end-random.IntN(end-start)]
		case 1:
			text = slices.Clone(text)
			text[start+random.IntN(end-start)] = "\x00\t\n \"\\\xff"[random.IntN(7)]
		case 2, 3, 4:
			text = slices.Concat(text[:start], token, text[end:])
		default:
			lead := max(start-12, 0)
			text = bytes.ReplaceAll(text, text[lead:end], slices.Concat(text[lead:start], token))
		}
	}
	return text
}

// dump lists all that was read, in an order that does not depend on the workers.
func dump(h *diag.History, others ...any) []string {
	lines := []string{fmt.Sprintln(h.Spans, others)}
	madeUp := func(id *[8]byte) bool { return id[0] == 0x6d && id[1] == 0x63 }
	for _, r := range h.Requests.All() {
		stream := r.Stream.String()
		r.Stream = nil
		if madeUp((*[8]byte)(&r.Span)) {
			clear(r.Span[:])
		}
		lines = append(lines, fmt.Sprint(*r, stream))
	}
	for _, op := range h.Ops.All() {
		if madeUp((*[8]byte)(&op.Parent)) {
			clear(op.Span[:])
			clear(op.Parent[:])
		}
		lines = append(lines, fmt.Sprint(*op))
	}
	for _, link := range h.Links.All() {
		lines = append(lines, fmt.Sprint(*link))
	}
	for _, owner := range h.Owners.All() {
		lines = append(lines, fmt.Sprint(*owner))
	}
	slices.Sort(lines[1:])
	return lines
}

func wantSameLines(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("got  %s\nwant %s", got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%d records, want %d", len(got)-1, len(want)-1)
	}
}

// wantLayoutsToChangeNothing compares a reader that learns layouts with one that parses every record.
func wantLayoutsToChangeNothing(t *testing.T, input []byte) {
	t.Helper()
	var dumps [2][]string
	for i := range dumps {
		var r decode.Reader
		r.ParseAll = i == 1
		r.Read("input", bytes.NewReader(input))
		if len(r.Damage) == limit.Damage {
			return // where reading stops depends on the workers
		}
		slices.Sort(r.Notices)
		dumps[i] = dump(r.History(), r.Formats(), r.Notices, r.Damage)
	}
	wantSameLines(t, dumps[0], dumps[1])
}

func TestLayoutsChangeNothing(t *testing.T) {
	recorded := incident("replica-stall")
	for i, name := range slices.Sorted(maps.Keys(jsonFormats)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(i), 1))
			for range 4 {
				text := jsonFormats[name](variedSpans(random, recorded))
				for range 25 {
					wantLayoutsToChangeNothing(t, spoil(random, text))
				}
			}
		})
	}
}

func FuzzLayouts(f *testing.F) {
	s := threeCalls()[:1]
	for _, encode := range jsonFormats {
		f.Add(encode(s), encode(s))
	}
	// The first text teaches layouts, which the second nearly has.
	f.Fuzz(func(t *testing.T, first, second []byte) {
		wantLayoutsToChangeNothing(t, slices.Concat([]byte("[\n"), first, []byte(","), second, []byte("]")))
	})
}
