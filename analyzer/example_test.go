package analyzer_test

import (
	"fmt"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

func ExampleAnalyze() {
	var history diag.History
	request := diag.Request{Method: "tools/list", ID: "2", Status: 202, Outcome: diag.Dropped, Span: [8]byte{1}}
	history.AddRequest(request, diag.ParseLine([]byte("read(id)=142B write(id)=42533B read(id)=142B")))

	for _, f := range analyzer.Analyze(&history).Findings {
		fmt.Println(f.Kind, f.Confidence, f.Alternatives, f.Message)
	}
	// Output:
	// stale-read suspected [concurrent-overwrite failed-write] write 42533B then read 142B
	// dropped-response confirmed [] tools/list got no response (HTTP 202)
}
