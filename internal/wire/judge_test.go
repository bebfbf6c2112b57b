package wire_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const (
	jsonType = "application/json"
	sseType  = "text/event-stream"
	textType = "text/plain; charset=utf-8"

	call         = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}`
	notification = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	reply        = `{"jsonrpc":"2.0","id":1,"result":{}}`
	otherReply   = `{"jsonrpc":"2.0","id":2,"result":{}}`
	progress     = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progress":1}}`
)

func rpcError(id string, code int, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, message)
}

func event(data string) string { return "event: message\ndata: " + data + "\n\n" }

// scene is an exchange. By default it posts call with a session id.
type scene struct {
	name             string
	status           int
	content, body    string
	verb, request    string
	version, query   string
	noSession        bool
	blind            diag.Reason
	outcome          diag.Outcome
	reason           diag.Reason
	onlyWhenReadDeep bool
}

func (s scene) play(deep bool, chunk int) *wire.Exchange {
	h := http.Header{wire.VersionHeader: {s.version}}
	if !s.noSession {
		h.Set(wire.SessionHeader, "abc")
	}
	x := &wire.Exchange{Blind: s.blind}
	x.SetRequest(cmp.Or(s.verb, http.MethodPost), &url.URL{RawQuery: s.query}, h)
	if s.verb == "" {
		writeChunks(&x.Request, cmp.Or(s.request, call), func() int { return chunk })
	}
	x.SetResponse(s.status, s.content, nil, deep)
	writeChunks(x, s.body, func() int { return chunk })
	return x
}

func judge(t *testing.T, scenes []scene, accept func(s scene, outcome diag.Outcome, reason diag.Reason) bool) {
	t.Helper()
	for _, s := range scenes {
		for _, deep := range []bool{true, s.onlyWhenReadDeep} {
			for _, chunk := range []int{1, 7, 1 << 20} {
				if outcome, reason := s.play(deep, chunk).Judge(); !accept(s, outcome, reason) {
					t.Errorf("%s (deep %v, chunks of %d): got %q, %q", s.name, deep, chunk, outcome, reason)
				}
			}
		}
	}
}

func exactly(s scene, outcome diag.Outcome, reason diag.Reason) bool {
	return outcome == s.outcome && reason == s.reason
}

func TestEachSDKsAnswerToAnUnknownSession(t *testing.T) {
	judge(t, []scene{
		{name: "go-sdk", status: 404, content: textType, body: "session not found\n"},
		{name: "mcp-go", status: 404, content: textType, body: "Invalid session ID\n"},
		{name: "mcp-go after DELETE", status: 404, content: textType, body: "Session terminated\n"},
		{name: "TypeScript", status: 404, content: jsonType, body: rpcError("null", -32001, "Session not found")},
		{name: "TypeScript, new transport", status: 400, content: jsonType, body: rpcError("null", -32000, "Bad Request: Server not initialized")},
		{name: "TypeScript router", status: 400, content: jsonType, body: rpcError("null", -32000, "Bad Request: No valid session ID provided")},
		{name: "TypeScript router, GET", verb: "GET", status: 400, content: "text/html", body: "Invalid or missing session ID"},
		{name: "TypeScript router, DELETE", verb: "DELETE", status: 400, content: "text/html", body: "Invalid or missing session ID"},
		{name: "Python 1.25", status: 400, body: "Bad Request: No valid session ID provided"},
		{name: "Python 1.26", status: 404, content: jsonType, body: rpcError(`"server-error"`, -32600, "Session not found")},
		{name: "Python 2.0", status: 404, content: jsonType, body: rpcError("null", -32600, "Session not found")},
		{name: "Python, terminated", status: 404, content: jsonType, body: rpcError("null", -32600, "Not Found: Session has been terminated")},
		{name: "Python, expired", status: 404, content: jsonType, body: rpcError("null", -32600, "Not Found: Invalid or expired session ID")},
		{name: "PHP 0.7", status: 404, content: jsonType, body: rpcError(`""`, -32600, "Session not found or has expired.")},
		{name: "PHP", status: 404, content: jsonType, body: `{"jsonrpc":"2.0","error":{"code":-32600,"message":"Session not found or has expired."}}`},
		{name: "Java", status: 404, content: jsonType, body: `{"stackTrace":[` + strings.Repeat(`{"lineNumber":1},`, 99) + `{}],"message":"Session not found: abc"}`},
		{name: "C#", status: 404, content: jsonType, body: rpcError("1", -32001, "Session not found")},
		{name: "Rust", status: 404, body: "Not Found: Session not found"},
		{name: "Rust 0.8", status: 401, body: "Unauthorized: Session not found"},
		{name: "gateway, 200", status: 200, content: jsonType, body: rpcError("1", -32000, "Session not found")},
		{name: "gateway, event", status: 200, content: sseType, body: event(rpcError("null", -32000, "MCP error -32001: Session not found"))},
		{name: "go-mcp", status: 400, content: jsonType, body: rpcError("null", -32603, "Failed to receive: lack session")},
		{name: "bare 404", status: 404},
	}, func(_ scene, outcome diag.Outcome, _ diag.Reason) bool { return outcome == diag.SessionNotFound })
}

func TestEachSDKsAnswerToAMissingSessionID(t *testing.T) {
	scenes := []scene{
		{name: "go-sdk", status: 200, content: sseType, reason: diag.NotInitialized,
			body: event(rpcError("1", 0, `method "tools/call" is invalid during session initialization`))},
		{name: "mcp-go", status: 404, content: textType, body: "Invalid session ID\n"},
		{name: "TypeScript", status: 400, content: jsonType, body: rpcError("null", -32000, "Bad Request: Mcp-Session-Id header is required")},
		{name: "TypeScript router", status: 400, content: jsonType, body: rpcError("null", -32000, "Bad Request: No valid session ID provided")},
		{name: "Python", status: 400, content: jsonType, body: rpcError("null", -32600, "Bad Request: Missing session ID")},
		{name: "PHP", status: 400, content: jsonType, body: rpcError(`""`, -32600, "A valid session id is REQUIRED for non-initialize requests.")},
		{name: "Java", status: 400, body: "Session ID required in mcp-session-id header"},
		{name: "C#", status: 400, content: jsonType, body: rpcError("1", -32000, "Bad Request: A new session can only be created by an initialize request.")},
		{name: "go-mcp", status: 400, content: jsonType, body: rpcError("null", -32603, "lack session")},
		{name: "agentgateway", status: 400, body: "session header is required for non-initialize requests"},
		{name: "Rust", status: 422, body: "Unexpected message, expect initialize request"},
	}
	for _, s := range scenes {
		s.noSession, s.outcome, s.reason = true, diag.Error, cmp.Or(s.reason, diag.SessionRequired)
		judge(t, []scene{s}, exactly)
	}
	// The id was sent, and a gateway dropped it.
	judge(t, []scene{{name: "stripped", status: 400, body: "Bad Request: Missing session ID", outcome: diag.Error, reason: diag.SessionRequired}}, exactly)
}

func TestHealthyLookAlikes(t *testing.T) {
	scenes := []scene{
		{name: "a stateless server ignores the id", status: 200, content: jsonType, body: reply},
		{name: "charset", status: 200, content: "Application/JSON; charset=UTF-8", body: "\ufeff " + reply + "\n"},
		{name: "id last", status: 200, content: jsonType, body: `{"result":{"id":2,"x":["}\"",{"id":3}]},"id":1}`},
		{name: "false error", status: 200, content: jsonType, body: `{"error":false,"result":{},"id":1}`},
		{name: "id written otherwise", request: `{"id":1.0,"method":"m"}`, status: 200, content: jsonType, body: reply},
		{name: "id escaped otherwise", request: `{"id":"é/","method":"m"}`, status: 200, content: jsonType, body: `{"id":"\u00e9\/","result":{}}`},
		{name: "202 to a notification", request: notification, status: 202, content: "text/html"},
		{name: "202 to a null id", request: `{"id":null,"method":"m"}`, status: 202},
		{name: "202 to a response", request: reply, status: 202},
		{name: "batch", request: `[` + notification + `,` + call + `,{"id":2,"method":"m"}]`, status: 200, content: jsonType, body: "[" + otherReply + "," + reply + "]"},
		{name: "events ahead of the reply", status: 200, content: sseType + ";charset=utf-8",
			body: ": hello\n\nid: 0\nretry: 5\ndata:\n\n" + event(progress) + event(`{"id":7,"method":"elicitation/create"}`) + event(reply)},
		{name: "CRLF and split data", status: 200, content: sseType, body: "\ufeffdata:{\"id\":1,\r\ndata: \"result\":{}}\r\n\r\n"},
		{name: "CR", status: 200, content: sseType, body: "data:" + progress + "\r\rdata:" + reply + "\r\r"},
		{name: "error words in a tool's output", status: 200, content: jsonType,
			body: `{"id":1,"result":{"error":{"message":"Session not found"},"content":[{"isError":true,"text":"Session not found"}]}}`},
		{name: "a tool's own error", status: 200, content: jsonType, reason: diag.ToolError, onlyWhenReadDeep: true,
			body: `{"id":1,"result":{"content":[{"text":"Session not found"}],"isError":true}}`},
		{name: "405 to GET", verb: "GET", status: 405, reason: diag.Unsupported},
		{name: "405 to DELETE", verb: "DELETE", status: 405, reason: diag.Unsupported},
		{name: "resumed stream", verb: "GET", status: 200, content: sseType, body: event(otherReply)},
		{name: "an ended subscription", request: `{"id":1,"method":"subscriptions/listen"}`, version: wire.Sessionless, status: 200, content: sseType, body: event(progress)},
		{name: "DELETE", verb: "DELETE", status: 204},
		{name: "HTTP+SSE", noSession: true, query: "sessionId=abc", status: 202, body: "Accepted"},
	}
	for i := range scenes {
		scenes[i].outcome = diag.OK
	}
	judge(t, scenes, exactly)
}

func TestErrorsThatAreNoLostSessionOrReply(t *testing.T) {
	scenes := []scene{
		{name: "404 to an unknown method", version: wire.Sessionless, status: 404, content: jsonType, body: rpcError("1", -32601, "Method not found"), reason: diag.Unsupported},
		{name: "no tools", status: 200, content: jsonType, body: rpcError("1", -32601, "Method not found"), reason: diag.Unsupported},
		{name: "server/discover refused", noSession: true, request: `{"id":1,"method":"server/discover"}`, status: 400, content: jsonType, body: rpcError("1", -32022, "Unsupported protocol version"), reason: diag.Unsupported},
		{name: "a tool's own session", status: 200, content: jsonType, body: rpcError("1", -32000, "Session 1234 not found")},
		{name: "a login that expired", status: 401, content: "text/plain", body: "Session expired"},
		{name: "404 without sessions", version: wire.Sessionless, status: 404},
		{name: "404 to a resource", status: 404, content: jsonType, body: rpcError("1", -32002, "Resource not found")},
		{name: "no route for GET", verb: "GET", status: 404, content: "text/html", body: "Cannot GET /mcp"},
		{name: "wrong path", noSession: true, status: 404},
		{name: "credentials", status: 401, body: "invalid token"},
		{name: "a tool's own session", status: 200, content: jsonType, body: rpcError("1", -32603, "browser session not found"), reason: diag.Internal},
		{name: "null result beside the error", status: 200, content: jsonType, body: `{"id":1,"result":null,"error":{"code":1,"message":"no"}}`},
		{name: "a client's response is refused", request: reply, status: 200, content: jsonType, body: rpcError("1", -32600, "unexpected")},
		{name: "redirect", status: 307},
		{name: "503 to a client that left", status: 503, blind: diag.ClientLeft, reason: diag.ClientLeft},
		{name: "Slack", status: 400, body: "no Slack session"},
		{name: "error page", status: 500, content: "text/html", body: "<h1>Oops</h1>"},
		{name: "page in a 200", status: 200, content: "text/html", body: "<b>Warning</b>" + reply, reason: diag.NotJSON},
		{name: "cut-off JSON", status: 200, content: jsonType, body: reply[:len(reply)-2], reason: diag.NotJSON, onlyWhenReadDeep: true},
	}
	for i := range scenes {
		scenes[i].outcome = diag.Error
	}
	judge(t, scenes, exactly)
}

func TestLostReplies(t *testing.T) {
	judge(t, []scene{
		{name: "empty 202", status: 202, content: jsonType, outcome: diag.Dropped},
		{name: "202 with a word", status: 202, content: textType, body: "Accepted", outcome: diag.Dropped},
		{name: "empty 200", status: 200, outcome: diag.Dropped},
		{name: "empty array", status: 200, content: jsonType, body: "[]", outcome: diag.Dropped},
		{name: "empty stream", status: 200, content: sseType, outcome: diag.Dropped},
		{name: "only notifications", status: 200, content: sseType, body: event(progress) + ": " + reply + "\n\n", outcome: diag.Dropped},
		{name: "no resuming without sessions", status: 200, content: sseType, body: "id: 1\ndata:\n\n", outcome: diag.Dropped,
			request: `{"id":1,"method":"m","params":{"_meta":{"io.modelcontextprotocol\/protocolVersion":"2026-07-28"}}}`},
		{name: "the only id is in a cut event", status: 200, content: sseType, body: "id: 1\ndata: {", outcome: diag.Dropped},
		{name: "cured by JSONErrors", status: 200, content: jsonType, body: rpcError("1", -32603, wire.DroppedMessage), outcome: diag.Dropped},
		{name: "another's reply", status: 200, content: jsonType, body: otherReply, outcome: diag.Misrouted},
		{name: "with its own", status: 200, content: jsonType, body: "[" + reply + "," + otherReply + "]", outcome: diag.Misrouted},
		{name: "in a later event", status: 200, content: sseType, body: event(reply) + event(otherReply), outcome: diag.Misrouted},
		{name: "to a notification", request: notification, status: 200, content: jsonType, body: reply, outcome: diag.Misrouted},
	}, exactly)
}

func TestWhatCouldNotBeSeenHasNoOutcome(t *testing.T) {
	judge(t, []scene{
		{name: "compressed", status: 200, content: jsonType, body: "\x1f\x8b", blind: diag.Compressed, reason: diag.Compressed},
		{name: "client left", status: 200, content: sseType, blind: diag.ClientLeft, reason: diag.ClientLeft},
		{name: "resumable", status: 200, content: sseType, body: "id: 1\ndata:\n\n", reason: diag.Resumable},
		{name: "request not read to its end", request: call[:40], status: 202, reason: diag.Unseen},
		{name: "compressed request", request: "\x1f\x8b", status: 200, content: jsonType, body: reply, reason: diag.Unseen},
		{name: "a web form", request: "user=ann", status: 200, content: "text/html", body: "<p>Welcome", reason: diag.Unseen},
		{name: "endless id", request: `{"method":"m","id":"` + strings.Repeat("x", 999) + `"}`, status: 200, content: jsonType, body: reply, reason: diag.Unseen},
		{name: "id of no valid type", request: `{"method":"m","id":true}`, status: 200, content: jsonType, body: reply, reason: diag.Unseen},
		{name: "huge batch", request: "[" + strings.Repeat(call+",", 300) + call + "]", status: 202, reason: diag.Unseen},
	}, exactly)
}
