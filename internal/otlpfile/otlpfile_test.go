package otlpfile_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

// everyKind has a field of every type that OTLP uses.
const everyKind = `{"resourceSpans":[{"resource":{"attributes":[{"key":"a","value":{"stringValue":"é\n\"\u0001"}}]},"schemaUrl":"u",
"scopeSpans":[{"scope":{"name":"s"},"spans":[{},{"traceId":"TRACE","spanId":"SPAN","parentSpanId":"SPAN","flags":257,"name":"n","kind":2,
"startTimeUnixNano":"1800000000123456789","droppedEventsCount":3,"status":{"code":2},"links":[{"traceId":"TRACE","spanId":"SPAN"}],
"attributes":[{"key":"b","value":{"arrayValue":{"values":[{"boolValue":false},{"intValue":"-9007199254740993"},{"doubleValue":0.5},{},
{"doubleValue":"NaN"},{"doubleValue":"Infinity"},{"doubleValue":"-Infinity"},{"bytesValue":"AQI="},{"bytesValue":""},{"kvlistValue":{}}]}}}]}]}]}]}`

func batch(t testing.TB) *tracepb.TracesData {
	var data tracepb.TracesData
	if err := protojson.Unmarshal([]byte(strings.NewReplacer("TRACE", "AAECAwQFBgcICQoLDA0ODw==", "SPAN", "AAECAwQFBgc=").Replace(everyKind)), &data); err != nil {
		t.Fatal(err)
	}
	return &data
}

func TestLineIsOTLPJSON(t *testing.T) {
	line, err := otlpfile.Line(batch(t))
	var got, want any
	if err != nil || json.Unmarshal(line, &got) != nil || bytes.IndexByte(line, '\n') != len(line)-1 {
		t.Fatalf("%v: %s", err, line)
	}
	text := strings.NewReplacer("TRACE", "000102030405060708090a0b0c0d0e0f", "SPAN", "0001020304050607").Replace(everyKind)
	if err := json.Unmarshal([]byte(text), &want); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v\ngot  %swant %s", err, line, text)
	}
}

func TestLineRefusesDeepNesting(t *testing.T) {
	value := &commonpb.AnyValue{Value: &commonpb.AnyValue_DoubleValue{DoubleValue: math.Pi}}
	for range 200 {
		value = &commonpb.AnyValue{Value: &commonpb.AnyValue_ArrayValue{ArrayValue: &commonpb.ArrayValue{Values: []*commonpb.AnyValue{value}}}}
	}
	data := batch(t)
	data.ResourceSpans[0].Resource.Attributes[0].Value = value
	if _, err := otlpfile.Line(data); err == nil {
		t.Error("no error")
	}
}

func FuzzTranscode(f *testing.F) {
	seed, err := proto.Marshal(batch(f))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, message []byte) {
		if line, err := otlpfile.Transcode(message); err == nil && line != nil && (!json.Valid(line) || bytes.Count(line, []byte("\n")) != 1) {
			t.Errorf("not a line of JSON: %q", line)
		}
	})
}

func TestOpenMendsTheFile(t *testing.T) {
	const line = `{"resourceSpans":[]}` + "\n"
	long := `{"resourceSpans":["` + strings.Repeat("x", 300<<10)
	for before, want := range map[string]string{
		"": "", line: line, line[:3]: "", line + line[:9]: line, line + long: line, long: "", line[:len(line)-1]: line,
	} {
		path := filepath.Join(t.TempDir(), "traces.jsonl")
		if err := os.WriteFile(path, []byte(before), 0o644); err != nil {
			t.Fatal(err)
		}
		file, err := otlpfile.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := file.Write([]byte(line)); err != nil || file.Close() != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(path); string(got) != want+line {
			t.Errorf("from %.40q: got %.80q", before, got)
		}
		if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("mode %v", info.Mode())
		}
	}
}

func TestOpenLeavesOtherFilesAlone(t *testing.T) {
	for _, content := range []string{"notes", `{"result":1}` + "\nmore", "{\n \"resourceSpans\": []\n}"} {
		path := filepath.Join(t.TempDir(), "other")
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := otlpfile.Open(path)
		if got, _ := os.ReadFile(path); err == nil || string(got) != content {
			t.Errorf("%q became %q, error %v", content, got, err)
		}
	}
}

func TestSecondOpenLeavesALiveFileAlone(t *testing.T) {
	const line, half = `{"resourceSpans":[]}` + "\n", `{"resourceSp`
	path := filepath.Join(t.TempDir(), "traces.jsonl")
	live, err := otlpfile.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := live.Write([]byte(line + half)); err != nil { // as in the middle of a write
		t.Fatal(err)
	}
	_, err = otlpfile.Open(path)
	if got, _ := os.ReadFile(path); !errors.Is(err, otlpfile.ErrInUse) || string(got) != line+half {
		t.Errorf("the file became %q, error %v", got, err)
	}
	_ = live.Close()

	next, err := otlpfile.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer next.Close()
	const added = `{"resourceSpans":[{}]}` + "\n"
	_, _ = next.Write([]byte(added))
	appended, err := next.Appended()
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := io.ReadAll(appended); string(got) != added || next.Earlier() != int64(len(line)) {
		t.Errorf("appended %q after %d bytes", got, next.Earlier())
	}
}
