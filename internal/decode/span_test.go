package decode_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

// stub returns a server span with attributes, given as pairs of name and value.
func stub(id, parent byte, pairs ...any) tracetest.SpanStub {
	s := tracetest.SpanStub{SpanKind: trace.SpanKindServer, StartTime: time.Unix(1.8e9, 0), EndTime: time.Unix(1.8e9, 1e6)}
	s.SpanContext = s.SpanContext.WithTraceID(trace.TraceID{1}).WithSpanID(trace.SpanID{id})
	s.Parent = s.SpanContext.WithSpanID(trace.SpanID{parent})
	for i := 0; i < len(pairs); i += 2 {
		key := attribute.Key(pairs[i].(string))
		switch value := pairs[i+1].(type) {
		case int:
			s.Attributes = append(s.Attributes, key.Int(value))
		case bool:
			s.Attributes = append(s.Attributes, key.Bool(value))
		case string:
			s.Attributes = append(s.Attributes, key.String(value))
		}
	}
	return s
}

func failed(s tracetest.SpanStub) tracetest.SpanStub {
	s.Status.Code = codes.Error
	return s
}

func atClient(s tracetest.SpanStub) tracetest.SpanStub {
	s.SpanKind = trace.SpanKindClient
	return s
}

func spellRequest(r *diag.Request) string {
	words := []string{r.Method, r.Tool, r.Outcome.String(), r.Reason.String()}
	if r.Is(diag.HandlerOnly) {
		words = append(words, "handler")
	}
	if r.Is(diag.ClientView) {
		words = append(words, "client")
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestOtherToolsSpansInEveryFormat(t *testing.T) {
	const method, call = "mcp.method.name", "tools/call"
	snooped := func(status string, toolError bool) tracetest.SpanStub {
		return atClient(stub(1, 0, "rpc.system", "mcp", "rpc.method", call, "mcpsnoop.call.status", status, "mcpsnoop.call.tool_error", toolError, "mcpsnoop.call.tool_name", "t"))
	}
	for want, span := range map[string]tracetest.SpanStub{
		"tools/call t ok handler":              stub(1, 0, method, call, "gen_ai.tool.name", "t"),
		"tools/call bad ok tool-error handler": failed(stub(1, 0, method, call, "fastmcp.component.key", "tool:bad@")),
		"tools/call ok tool-error handler":     stub(1, 0, method, call, "error.type", "tool_error"),
		"tools/call error internal handler":    failed(stub(1, 0, method, call, "error.type", "-32603")),
		"tools/call client-left handler":       failed(stub(1, 0, method, call, "error.type", "asyncio.CancelledError")),
		"tools/list error handler":             failed(stub(1, 0, method, "tools/list", "gen_ai.tool.name", "t")),
		"tools/list error unsupported handler": stub(1, 0, method, "tools/list", "error.type", "-32601"),
		"ping ok client":                       atClient(stub(1, 0, method, "ping")),
		"ping error":                           stub(1, 0, method, "ping", "http.status", 500),
		"tools/call error internal":            stub(1, 0, method, call, "http.status", 200, "mcp.error.code", -32603),
		"tools/call t ok tool-error client":    failed(snooped("error", true)),
		"tools/call t error client":            failed(snooped("error", false)),
		"tools/call t client":                  snooped("pending", false),
		"":                                     stub(1, 0, "rpc.system", "grpc", "rpc.method", "Export"),
	} {
		for name, encode := range formats {
			got := ""
			for _, r := range read(encode(spans{span})).History().Requests.All() {
				got += spellRequest(r)
			}
			if got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	}
}

func TestStoreSpansInEveryFormat(t *testing.T) {
	session := diag.Pseudonym(canary)
	call := []any{"mcpdiag.op", "write", "mcpdiag.key", "k", "mcp.session.id", session.String(), "mcpdiag.store", 2, "mcpdiag.local_key", true, "error.type", "timeout"}
	for name, encode := range formats {
		h := read(encode(spans{stub(1, 0, call...), stub(2, 9, call...)})).History()
		got := fmt.Sprint(h.Ops.At(0).Store, h.Ops.At(0).Flags, h.Owners.Len(), *h.Owners.At(0))
		if want := fmt.Sprint(2, diag.Failed|diag.TimedOut|diag.LocalKey, 1, diag.Owner{Key: diag.Pseudonym("k"), Session: session}); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestClientAndServerNameTheSessionDifferently(t *testing.T) {
	side := func(id, parent byte, call, session string) tracetest.SpanStub {
		return stub(id, parent, "mcp.method.name", "ping", "jsonrpc.request.id", call, "mcp.session.id", session)
	}
	h := read(otlpLine(spans{
		side(2, 1, "1", "server"), side(1, 0, "1", "client"),
		side(3, 0, "2", "client"), // it never reached the server's handler
		side(4, 2, "7", "upstream"),
	})).History()
	var got []string
	for _, r := range h.Requests.All() {
		got = append(got, fmt.Sprint(spellRequest(r), " ", r.Session == diag.Pseudonym("server")))
	}
	if want := "[ping ok handler true ping ok client true ping ok client true ping ok handler false]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestCompactSpanThatIsSentTwiceCountsOnce(t *testing.T) {
	var history diag.History
	for range 2 {
		history.Spans++
		history.AddRequest(diag.Request{Method: "ping", Outcome: diag.OK, Span: [8]byte{1}, Instance: 1, Seq: 1, Start: 1, End: 9},
			diag.Line{{Op: diag.Op{Kind: diag.Read, Key: 1, Seq: 1, Start: 1, End: 2}}})
	}
	if got := analyzer.Analyze(&history).Summary; got.Spans != 1 || got.StoreOps != 1 {
		t.Errorf("%d spans with %d calls", got.Spans, got.StoreOps)
	}
}
