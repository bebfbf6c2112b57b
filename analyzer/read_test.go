package analyzer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/storewrap"
)

func ExampleRead() {
	file, err := os.Open("../testdata/incidents/replica-lag/traces.jsonl.gz")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()

	history, err := analyzer.Read(file)
	if err != nil {
		log.Print(err)
		return
	}
	report := analyzer.Analyze(history)
	fmt.Println(report.Verdict, report.Diagnosis.Cause, report.Diagnosis.Confidence)
	// Output: fault stale-read confirmed
}

func ExampleReadSpans() {
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	observer := storewrap.NewObserver(storewrap.WithTracerProvider(provider))
	call := observer.Begin(context.Background(), diag.Write, "cart")
	call.End(errors.New("the store is full"))

	history, err := analyzer.ReadSpans(recorder.Ended())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(analyzer.Analyze(history).Findings[0].Kind)
	// Output: failed-write
}

func TestReadSaysWhatItCouldNotRead(t *testing.T) {
	const good = "X-Mcp-Diag: read(id)=142B\n"
	for bad, want := range map[string]string{
		"\x1f\x8bnot gzip": "input 2",
		`{"format_version":1,"verdict":"ok","findings":[]}`: "input 2 is a JSON report",
	} {
		history, err := analyzer.Read(strings.NewReader(good), strings.NewReader(bad))
		if err == nil || !strings.Contains(err.Error(), want) || history.Ops.Len() != 1 {
			t.Errorf("%q: %v, with %d calls", bad, err, history.Ops.Len())
		}
	}
	if _, err := analyzer.Read(strings.NewReader("a shopping list\n")); !errors.Is(err, analyzer.ErrNoEvidence) {
		t.Errorf("no evidence: %v", err)
	}
	if _, err := analyzer.ReadSpans(nil); !errors.Is(err, analyzer.ErrNoEvidence) {
		t.Errorf("no spans: %v", err)
	}
}
