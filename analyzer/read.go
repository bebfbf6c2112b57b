package analyzer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode"
	"github.com/mcpdiag/mcpdiag/internal/otlpfile"
)

// ErrNoEvidence says that the inputs hold no MCP request and no store call.
var ErrNoEvidence = errors.New("the input holds no MCP request and no store call")

// Read gathers inputs into one history for [Analyze]. It reads every format
// that "mcpdiag analyze" reads, plain or compressed, and tells them apart by content.
//
// The error names each place that could not be read. The history is never nil,
// and holds everything else. Its findings stand, but it cannot clear a system.
func Read(inputs ...io.Reader) (*diag.History, error) {
	reader := decode.Reader{Skew: DefaultSkew}
	for i, input := range inputs {
		name := fmt.Sprint("input ", i+1)
		if file, ok := input.(interface{ Name() string }); ok {
			name = file.Name()
		}
		reader.Read(name, input)
	}
	history := reader.History()
	problems := reader.Damage
	for _, report := range reader.Saved {
		problems = append(problems, fmt.Errorf("%s is a JSON report and not evidence; open it with encoding/json", report.Input))
	}
	if problems == nil && history.Requests.Len() == 0 && history.Ops.Len() == 0 {
		return history, ErrNoEvidence
	}
	return history, errors.Join(problems...)
}

// ReadSpans is [Read] for spans that are still in memory, such as those of a
// tracetest.SpanRecorder. They are read together with any other inputs.
func ReadSpans(spans []sdktrace.ReadOnlySpan, others ...io.Reader) (*diag.History, error) {
	const spansPerLine = 512
	var lines bytes.Buffer
	exporter := otlpfile.NewExporter(&lines)
	for batch := range slices.Chunk(spans, spansPerLine) {
		if err := exporter.ExportSpans(context.Background(), batch); err != nil {
			return new(diag.History), err
		}
	}
	return Read(append([]io.Reader{&lines}, others...)...)
}
