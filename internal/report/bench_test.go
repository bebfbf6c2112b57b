package report_test

import (
	"io"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/report"
)

// BenchmarkRender needs no large input, since a report's size is bounded.
func BenchmarkRender(b *testing.B) {
	before, after := incident(b, "parallel-calls"), incident(b, "healthy")
	for name, render := range map[string]func() error{
		"text": func() error {
			var t report.Terminal
			t.Report(before)
			return t.Flush(io.Discard)
		},
		"json":         func() error { return report.JSON(io.Discard, before) },
		"html":         func() error { return report.HTML(io.Discard, before) },
		"junit":        func() error { return report.JUnit(io.Discard, before, func(analyzer.Finding) bool { return true }) },
		"compare html": func() error { return report.ComparisonHTML(io.Discard, compared(before, after)) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ResetTimer()
			for range b.N {
				if err := render(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
