package report

import (
	"fmt"
	"strings"

	"github.com/mitchellh/go-wordwrap"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

// Manual returns the explanation of every kind as Markdown.
func Manual() string {
	var b strings.Builder
	b.WriteString("# Findings\n\n<!-- Generated from the checks: go run ./cmd/mcpdiag explain --markdown > docs/findings.md -->\n\n")
	b.WriteString("A cause is something to fix; a symptom is what clients suffer. `mcpdiag explain KIND` prints these sections.\n\n")
	b.WriteString("| Kind | Type | In short |\n|---|---|---|\n")
	for _, e := range analyzer.Explanations() {
		fmt.Fprintf(&b, "| [`%s`](#%[1]s) | %s | %s |\n", e.Kind, map[bool]string{true: "cause", false: "symptom"}[e.IsCause], e.Title)
	}
	for _, e := range analyzer.Explanations() {
		fmt.Fprintf(&b, "\n## %s\n\n%s\n", e.Kind, wordwrap.WrapString(e.Meaning, width))
		for _, part := range adviceParts(e) {
			fmt.Fprintf(&b, "\n%s\n", wordwrap.WrapString("**"+part[0]+".** "+part[1], width))
		}
	}
	return b.String()
}
