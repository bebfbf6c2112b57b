package decode_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

type (
	spans = tracetest.SpanStubs
	// An object is marshalled with its keys in alphabetical order.
	object = map[string]any
)

// incident loads recorded spans without the code under test.
func incident(name string) (all spans) {
	for _, line := range bytes.Split(bytes.TrimSpace(recording(name, "traces.jsonl")), []byte("\n")) {
		var batch struct {
			ResourceSpans []struct {
				ScopeSpans []struct {
					Spans []struct {
						TraceID, SpanID, ParentSpanID, Name string
						StartTimeUnixNano, EndTimeUnixNano  int64 `json:",string"`
						Attributes                          []struct {
							Key   string
							Value object
						}
					}
				}
			}
		}
		must(0, json.Unmarshal(line, &batch))
		for _, resource := range batch.ResourceSpans {
			for _, s := range resource.ScopeSpans[0].Spans {
				stub := tracetest.SpanStub{Name: s.Name, StartTime: time.Unix(0, s.StartTimeUnixNano), EndTime: time.Unix(0, s.EndTimeUnixNano)}
				stub.SpanContext = stub.SpanContext.WithTraceID(must(trace.TraceIDFromHex(s.TraceID))).WithSpanID(must(trace.SpanIDFromHex(s.SpanID)))
				if s.ParentSpanID != "" {
					stub.Parent = stub.SpanContext.WithSpanID(must(trace.SpanIDFromHex(s.ParentSpanID)))
				}
				for _, a := range s.Attributes {
					kv := attribute.String(a.Key, fmt.Sprint(a.Value["stringValue"]))
					if n, ok := a.Value["intValue"].(string); ok {
						kv = attribute.Int(a.Key, must(strconv.Atoi(n)))
					} else if b, ok := a.Value["boolValue"].(bool); ok {
						kv = attribute.Bool(a.Key, b)
					}
					stub.Attributes = append(stub.Attributes, kv)
				}
				all = append(all, stub)
			}
		}
	}
	return all
}

type capture struct {
	otlptrace.Client
	data tracepb.TracesData
}

func (c *capture) UploadTraces(_ context.Context, batch []*tracepb.ResourceSpans) error {
	c.data.ResourceSpans = batch
	return nil
}

func message(s spans) *tracepb.TracesData {
	var c capture
	must(0, otlptrace.NewUnstarted(&c).ExportSpans(context.Background(), s.Snapshots()))
	return &c.data
}

func protobuf(s spans) []byte { return must(proto.Marshal(message(s))) }
func otlpLine(s spans) []byte { return must(otlpfile.Line(message(s))) }

// tempo has base64 ids and named enums.
func tempo(s spans) []byte { return must(protojson.Marshal(message(s))) }

func snakeCase(s spans) []byte {
	return must(protojson.MarshalOptions{UseProtoNames: true}.Marshal(message(s)))
}

// reversed writes the members of every object backwards, so that a value comes before its key.
func reversed(text []byte) []byte {
	var members []string
	switch text[0] {
	case '{':
		for d := json.NewDecoder(bytes.NewReader(text)); len(members) == 0 && must(d.Token()) == nil || d.More(); {
			var value json.RawMessage
			key := must(d.Token())
			must(0, d.Decode(&value))
			members = slices.Insert(members, 0, fmt.Sprintf("%q:%s", key, reversed(value)))
		}
		return []byte("{" + strings.Join(members, ",") + "}")
	case '[':
		var items []json.RawMessage
		must(0, json.Unmarshal(text, &items))
		for i := range items {
			items[i] = reversed(items[i])
		}
		return must(json.Marshal(items))
	}
	return text
}

// grafana has the old names, and bare numbers.
func grafana(s spans) []byte {
	var list []object
	for _, span := range s {
		var attributes []object
		for _, a := range span.Attributes {
			kind := map[attribute.Type]string{attribute.STRING: "stringValue", attribute.INT64: "intValue", attribute.BOOL: "boolValue"}[a.Value.Type()]
			attributes = append(attributes, object{"key": a.Key, "value": object{kind: a.Value.AsInterface()}})
		}
		list = append(list, object{
			"traceId": span.SpanContext.TraceID(), "spanId": span.SpanContext.SpanID(), "parentSpanId": span.Parent.SpanID(), "attributes": attributes,
			"status": object{"code": "STATUS_CODE_" + strings.ToUpper(span.Status.Code.String())},
			"kind":   "SPAN_KIND_" + strings.ToUpper(span.SpanKind.String()), "startTimeUnixNano": span.StartTime.UnixNano(), "endTimeUnixNano": span.EndTime.UnixNano(),
		})
	}
	return must(json.Marshal(object{"batches": []object{{"instrumentationLibrarySpans": []object{{"spans": list}}}}}))
}

func byTrace(s spans) (traces []spans) {
	position := map[trace.TraceID]int{}
	for _, span := range s {
		i, ok := position[span.SpanContext.TraceID()]
		if !ok {
			i, position[span.SpanContext.TraceID()], traces = len(traces), len(traces), append(traces, nil)
		}
		traces[i] = append(traces[i], span)
	}
	return traces
}

func jaeger(s spans) []byte {
	data := []object{}
	for _, members := range byTrace(s) {
		var list []object
		id := strings.TrimLeft(members[0].SpanContext.TraceID().String(), "0")
		for _, span := range members {
			var tags, references []object
			for _, a := range span.Attributes {
				tags = append(tags, object{"key": a.Key, "type": strings.ToLower(a.Value.Type().String()), "value": a.Value.AsInterface()})
			}
			tags = append(tags, object{"key": "span.kind", "type": "string", "value": span.SpanKind.String()})
			if span.Status.Code == codes.Error {
				tags = append(tags, object{"key": "error", "type": "bool", "value": true})
			}
			if span.Parent.IsValid() {
				references = []object{
					{"refType": "FOLLOWS_FROM", "traceID": id, "spanID": "1"},
					{"refType": "CHILD_OF", "traceID": id, "spanID": span.Parent.SpanID(), "span": object{"spanID": span.Parent.SpanID()}},
				}
			}
			list = append(list, object{
				"traceID": id, "spanID": span.SpanContext.SpanID(), "references": references, "tags": tags, "logs": nil,
				"startTime": span.StartTime.UnixMicro(), "duration": span.EndTime.Sub(span.StartTime).Microseconds(), "processID": "p1",
			})
		}
		data = append(data, object{"traceID": id, "spans": list, "processes": object{"p1": object{"serviceName": "mcp", "tags": []object{}}}})
	}
	return must(json.Marshal(object{"data": data, "errors": nil}))
}

func texts(span *tracetest.SpanStub) map[attribute.Key]string {
	tags := map[attribute.Key]string{}
	for _, a := range span.Attributes {
		tags[a.Key] = fmt.Sprint(a.Value.AsInterface())
	}
	return tags
}

func zipkin(s spans) []byte {
	var list []object
	for _, span := range s {
		tags := texts(&span)
		if span.Status.Code == codes.Error {
			tags["error"] = ""
		}
		o := object{
			"kind":    strings.ToUpper(span.SpanKind.String()),
			"traceId": span.SpanContext.TraceID(), "id": span.SpanContext.SpanID(), "tags": tags, "localEndpoint": object{"serviceName": "mcp"},
			"timestamp": span.StartTime.UnixMicro(), "duration": span.EndTime.Sub(span.StartTime).Microseconds(),
		}
		if span.Parent.IsValid() {
			o["parentId"] = span.Parent.SpanID()
		}
		list = append(list, o)
	}
	return must(json.Marshal(list))
}

func pythonConsole(s spans) []byte {
	return pretty(must(json.Marshal(object{
		"context": object{"trace_id": "0x" + s[0].SpanContext.TraceID().String(), "span_id": "0x" + s[0].SpanContext.SpanID().String()},
		"kind":    "SpanKind." + strings.ToUpper(s[0].SpanKind.String()), "status": object{"status_code": strings.ToUpper(s[0].Status.Code.String())},
		"parent_id": "0x" + s[0].Parent.SpanID().String(), "start_time": s[0].StartTime.UTC(), "end_time": s[0].EndTime.UTC(), "attributes": texts(&s[0]),
	})))
}

func clickHouse(s spans) []byte {
	return append(must(json.Marshal(object{
		"TraceId": s[0].SpanContext.TraceID(), "SpanId": s[0].SpanContext.SpanID(), "ParentSpanId": s[0].Parent.SpanID(), "SpanAttributes": texts(&s[0]),
		"SpanKind": s[0].SpanKind.String(), "StatusCode": s[0].Status.Code.String(),
		"Timestamp": s[0].StartTime.UTC().Format("2006-01-02 15:04:05.000000000"), "Duration": s[0].EndTime.Sub(s[0].StartTime),
	})), '\n')
}

// stdout runs the real exporter.
func stdout(opts ...stdouttrace.Option) encoder {
	return func(s spans) []byte {
		var out bytes.Buffer
		exporter := must(stdouttrace.New(append(opts, stdouttrace.WithWriter(&out))...))
		must(0, exporter.ExportSpans(context.Background(), s.Snapshots()))
		return out.Bytes()
	}
}

// oldStdout is the output of stdouttrace before version 1.48, which was that of its span stubs.
func oldStdout(s spans) []byte { return append(must(json.Marshal(&s[0])), '\n') }

type encoder func(spans) []byte

// then passes the encoder's output through filters.
func (e encoder) then(filters ...func([]byte) []byte) encoder {
	return func(s spans) []byte {
		b := e(s)
		for _, filter := range filters {
			b = filter(b)
		}
		return b
	}
}

// batches encodes n spans at a time.
func batches(n int, encode encoder, filters ...func([]byte) []byte) encoder {
	return func(s spans) (out []byte) {
		for batch := range slices.Chunk(s, n) {
			out = append(out, encode.then(filters...)(batch)...)
		}
		return out
	}
}

func whole(encode encoder, filters ...func([]byte) []byte) encoder { return encode.then(filters...) }

func around(before, after string) func([]byte) []byte {
	return func(b []byte) []byte { return slices.Concat([]byte(before), b, []byte(after)) }
}

func replace(old, with string) func([]byte) []byte {
	return func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(old), []byte(with)) }
}

func pretty(b []byte) []byte {
	var out bytes.Buffer
	must(0, json.Indent(&out, bytes.TrimSpace(b), "", "  "))
	return append(out.Bytes(), '\n')
}

func frame(b []byte) []byte { return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...) }

var zstdEncoder = must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)))

func zstded(b []byte) []byte { return zstdEncoder.EncodeAll(b, nil) }

func gzipped(b []byte) []byte {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must(w.Write(b))
	must(0, w.Close())
	return out.Bytes()
}

func utf16(order unicode.Endianness) func([]byte) []byte {
	return func(b []byte) []byte { return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(b)) }
}

func base64Text(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

const chatter = "2027/01/02 15:04:05 listening\n[INFO] ready\n[{a 1} {b 2}]\n{\"level\":\"info\",\"id\":7,\"timestamp\":\"now\"}\n{x y}\n"

// formats are all the ways to write spans.
var formats = map[string]encoder{
	"OTLP lines":          batches(100, otlpLine),
	"OTLP one document":   otlpLine,
	"OTLP pretty":         whole(otlpLine, pretty),
	"OTLP pretty batches": batches(100, otlpLine, pretty),
	"OTLP no newlines":    batches(100, otlpLine, bytes.TrimSpace),
	"OTLP reversed keys":  batches(100, otlpLine, reversed, around("", "\n")),
	"OTLP snake case":     snakeCase,
	"OTLP other signals":  batches(100, otlpLine, around(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"spanId":"01"}]}]}]}`+"\n\n", `{"resourceMetrics":[]}`+"\n")),
	"protobuf":            protobuf,
	"protobuf joined":     batches(100, protobuf),
	"framed protobuf":     batches(100, protobuf, frame),
	"framed zstd":         batches(100, protobuf, zstded, frame),
	"framed zstd JSON":    batches(100, otlpLine, zstded, frame),
	"zstd of framed":      batches(100, protobuf, frame, zstded),
	"Tempo":               whole(tempo, replace(`"resourceSpans"`, `"batches"`)),
	"Tempo v2":            whole(tempo, around(`{"trace":`, `,"metrics":{}}`)),
	"Grafana":             grafana,
	"Jaeger v3":           batches(100, otlpLine, bytes.TrimSpace, around(`{"result":`, "}\n")),
	"Jaeger":              jaeger,
	"Jaeger pretty":       whole(jaeger, reversed, pretty),
	"Zipkin":              zipkin,
	"Zipkin search":       whole(zipkin, around("[", "]"), pretty),
	"Python console":      batches(1, pythonConsole, around("INFO: 127.0.0.1 - \"POST /mcp HTTP/1.1\" 200\n", "")),
	"ClickHouse":          batches(1, clickHouse),
	"stdouttrace":         batches(20, stdout(), around(chatter, "")),
	"stdouttrace pretty":  batches(20, stdout(stdouttrace.WithPrettyPrint()), around(chatter, "")),
	"stdouttrace 1.47":    batches(1, oldStdout),
	"stdouttrace late":    whole(stdout(), around(strings.Repeat("starting up\n", 10_000), "")),
	"stdouttrace prefix":  batches(1, stdout(), around("web-1  | ", "")),
	"gzip":                batches(100, otlpLine, gzipped),
	"zstd":                whole(batches(100, otlpLine), zstded),
	"BOM and CRLF":        batches(100, otlpLine, around("\ufeff", "\n"), replace("\n", "\r\n")),
	"UTF-16LE":            whole(otlpLine, pretty, replace("\n", "\r\n"), utf16(unicode.LittleEndian)),
	"UTF-16BE in gzip":    whole(batches(100, otlpLine), utf16(unicode.BigEndian), gzipped),
}
