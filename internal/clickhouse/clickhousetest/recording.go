package clickhousetest

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
)

type otlpSpan struct {
	TraceID, SpanID, ParentSpanID      string
	Kind                               int
	StartTimeUnixNano, EndTimeUnixNano json.Number
	Status                             struct{ Code int }
	Attributes                         []struct {
		Key   string
		Value map[string]any // of one member, whose name gives the type
	}
}

// Recording returns the spans of a gzipped file of OTLP/JSON.
func Recording(t testing.TB, path string) []Row {
	t.Helper()
	file, err := os.Open(path)
	must(t, err)
	defer file.Close()
	text, err := gzip.NewReader(file)
	must(t, err)
	return FromOTLP(text)
}

// FromOTLP returns the spans of OTLP/JSON.
func FromOTLP(text io.Reader) (rows []Row) {
	lines := json.NewDecoder(text)
	lines.UseNumber()
	for lines.More() {
		var line struct {
			ResourceSpans []struct{ ScopeSpans []struct{ Spans []otlpSpan } }
		}
		if lines.Decode(&line) != nil {
			break // a recording may be cut short
		}
		for _, resource := range line.ResourceSpans {
			for _, scope := range resource.ScopeSpans {
				for _, span := range scope.Spans {
					rows = append(rows, span.row())
				}
			}
		}
	}
	return rows
}

func (s *otlpSpan) row() Row {
	start, _ := s.StartTimeUnixNano.Int64()
	end, _ := s.EndTimeUnixNano.Int64()
	row := Row{
		TraceID: s.TraceID, SpanID: s.SpanID, ParentSpanID: s.ParentSpanID, Timestamp: Timestamp(diag.Time(start)), Duration: end - start,
		SpanKind:   []string{"Unspecified", "Internal", "Server", "Client", "Producer", "Consumer"}[s.Kind],
		StatusCode: []string{"Unset", "Ok", "Error"}[s.Status.Code], SpanAttributes: map[string]string{},
	}
	for _, a := range s.Attributes {
		for _, value := range a.Value {
			row.SpanAttributes[a.Key] = fmt.Sprint(value)
		}
	}
	return row
}
