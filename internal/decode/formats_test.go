package decode_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/decode/saved"
)

func TestSameFindingsInEveryFormat(t *testing.T) {
	for name, cause := range map[string]analyzer.Kind{
		"replica-stall": analyzer.StaleRead, "redis-down": analyzer.FailedWrite, "pool-fastmcp": analyzer.NoSessionAffinity,
	} {
		recorded := incident(name)
		recorded = recorded[:min(len(recorded), 250)]
		want := analyze(t, otlpLine(recorded))
		if want.Count(cause) == 0 {
			t.Fatalf("%s: no %s in %s", name, cause, digest(want))
		}
		for format, encode := range formats {
			t.Run(name+"/"+format, func(t *testing.T) {
				t.Parallel()
				wantDigest(t, analyze(t, encode(recorded)), digest(want))
			})
		}
	}
}

func TestFormatsMixInOneCall(t *testing.T) {
	s := incident("replica-stall")
	want := digest(analyze(t, recording("replica-stall", "traces.jsonl")))
	wantDigest(t, analyze(t, zipkin(s[400:]), protobuf(s[:200]), gzipped(jaeger(s[200:400]))), want)
}

func TestResentSpansCountOnce(t *testing.T) {
	s := incident("replica-stall")
	wantDigest(t, analyze(t, otlpLine(s), jaeger(s[100:300])), digest(analyze(t, otlpLine(s))))
}

// A document past the size of a block is streamed.
func TestHugeDocument(t *testing.T) {
	s := incident("replica-stall")
	want := digest(analyze(t, otlpLine(s)))
	for name, encode := range map[string]encoder{"OTLP": otlpLine, "Jaeger": jaeger, "Zipkin": zipkin} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			document := encode(s)
			wantDigest(t, analyze(t, bytes.Replace(document, []byte(":"), append([]byte(":"), bytes.Repeat([]byte(" "), 18<<20)...), 1)), want)
		})
	}
}

func TestShortReads(t *testing.T) {
	s := incident("replica-stall")[:40]
	want := digest(analyze(t, otlpLine(s)))
	for name, encode := range formats {
		var r decode.Reader
		r.Read(name, iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(encode(s)))))
		if got := digest(analyzer.Analyze(r.History())); got != want || r.Damage != nil {
			t.Errorf("%s: %s, damage %v; want %s", name, got, r.Damage, want)
		}
	}
}

// The Collector's file exporter, v0.165.1, wrote each file from the same three batches.
func TestCollectorFiles(t *testing.T) {
	want := analyze(t, otlpLine(incident("replica-stall")[:24]))
	files := must(filepath.Glob("testdata/collector/*"))
	if len(files) != 8 {
		t.Fatalf("files: %q", files)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			got := analyze(t, must(os.ReadFile(file)))
			if wantDigest(t, got, digest(want)); got.Summary.Spans != 24 {
				t.Errorf("%d spans, want 24", got.Summary.Spans)
			}
		})
	}
}

func TestForeignSpans(t *testing.T) {
	call := []attribute.KeyValue{attribute.String("mcp.method.name", "tools/list"), attribute.String("mcp.session.id", canary)}
	id, status := attribute.String("jsonrpc.request.id", "1"), attribute.Key("http.response.status_code").Int
	for name, c := range map[string]struct {
		attributes []attribute.KeyValue
		want       analyzer.Kind
	}{
		"answered":      {append(call, id, status(200)), ""},
		"notification":  {append(call, status(202)), ""},
		"dropped":       {append(call, id, status(202)), analyzer.DroppedResponse},
		"old transport": {append(call, id, status(202), attribute.String("url.query", "sessionId="+canary)), ""},
		"header": {[]attribute.KeyValue{
			attribute.StringSlice("http.response.header.x-mcp-diag", []string{"read(id)=142B write(id)=42533B read(id)=142B"}),
		}, analyzer.StaleRead},
	} {
		span := tracetest.SpanStub{Attributes: c.attributes, StartTime: time.Unix(1.8e9, 0), EndTime: time.Unix(1.8e9, 1e6)}
		span.SpanContext = span.SpanContext.WithTraceID(trace.TraceID{1}).WithSpanID(trace.SpanID{2})
		for _, format := range []string{"OTLP lines", "OTLP reversed keys", "protobuf", "Jaeger", "Zipkin", "stdouttrace"} {
			r := analyze(t, formats[format](spans{span}))
			if r.Summary.Requests != 1 || c.want == "" && len(r.Findings) > 0 || c.want != "" && r.Count(c.want) != 1 {
				t.Errorf("%s in %s: %s, want %q", name, format, digest(r), c.want)
			}
		}
	}
}

func TestSavedReportWithItsKeysInAnyOrder(t *testing.T) {
	want := analyze(t, recording("replica-stall", "traces.jsonl"))
	for _, notices := range []int{0, 10_000} { // enough to push the version out of the input's head
		want.Notices = slices.Repeat([]string{"a notice"}, notices)
		text := must(json.Marshal(want))
		var sorted object
		must(0, json.Unmarshal(text, &sorted))
		for _, input := range [][]byte{text, reversed(text), pretty(must(json.Marshal(sorted)))} {
			r := read(input)
			if got, err := openReport(r); err != nil || !bytes.Equal(must(json.Marshal(got)), text) {
				t.Errorf("%.40q: %v", input, err)
			}
		}
	}
	log := `{"summary":"done","diag":"read(id)=1B"}` + "\n"
	if r := read([]byte(log)); r.Saved != nil || r.History().Requests.Len() != 1 {
		t.Errorf("a log with a report's key: damage %v", r.Damage)
	}
}

func openReport(r *decode.Reader) (report analyzer.Report, err error) {
	if len(r.Saved) != 1 || r.Damage != nil {
		return report, fmt.Errorf("%d reports, damage %v", len(r.Saved), r.Damage)
	}
	err = r.Saved[0].Decode(&report, analyzer.FormatVersion)
	return report, err
}

func TestSavedReport(t *testing.T) {
	got, err := openReport(read(fmt.Appendf(nil, `{"format_version":%d,"summary":{"requests":3}}`, analyzer.FormatVersion)))
	if err != nil || got.Summary.Requests != 3 {
		t.Errorf("got %v, %v", got.Summary, err)
	}
	for bad, want := range map[string]string{
		`{"format_version":99}`:             "format version 99",
		`{"format_version":1,"summary":`:    "damaged",
		`{"format_version":1,"summary":[]}`: "damaged",
	} {
		if _, err := openReport(read([]byte(bad))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", bad, err, want)
		}
	}
}

// A long report may show any one of its members alone in the input's head.
func TestEveryMemberOfAReportIsKnown(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[analyzer.Report]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" && !saved.Sniff([]byte(`{"`+name+`":[`)) {
			t.Errorf("add %s to saved.reportKeys", name)
		}
	}
}

func TestFiles(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.json", "sub/b.json", ".hidden", ".git/c"} {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(0, os.WriteFile(filepath.Join(dir, name), []byte("{}"), 0o600))
	}
	files, size, err := decode.Files([]string{dir, "-", filepath.Join(dir, "a.json")})
	if want := []string{filepath.Join(dir, "a.json"), filepath.Join(dir, "sub/b.json"), "-"}; err != nil || size != 4 || !slices.Equal(files, want) {
		t.Errorf("got %q, %d bytes, %v", files, size, err)
	}
	if _, _, err := decode.Files([]string{filepath.Join(dir, "absent")}); !os.IsNotExist(err) {
		t.Errorf("a missing file: %v", err)
	}
}

// The documented attributes do not include the HTTP method.
func TestDeleteIsKnownWithoutItsVerb(t *testing.T) {
	const span = `{"spanId":"%016d","startTimeUnixNano":%[1]d000000000,"attributes":[{"key":"mcpdiag.instance","value":{"stringValue":"a"}},` +
		`{"key":"mcp.session.id","value":{"stringValue":"s"}},{"key":"mcp.method.name","value":{"stringValue":%q}},{"key":"http.response.status_code","value":{"intValue":%d}}]}`
	spans := []string{fmt.Sprintf(span, 1, "initialize", 200), fmt.Sprintf(span, 2, "", 200), fmt.Sprintf(span, 3, "ping", 404)}
	wantDigest(t, analyze(t, []byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[`+strings.Join(spans, ",")+`]}]}]}`)), "3 requests, 0 calls")
}
