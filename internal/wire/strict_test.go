package wire_test

import (
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

func modern(method string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`
}

func result(members string) string { return `{"jsonrpc":"2.0","id":1,"result":{` + members + `}}` }

func judgeInAnyChunks(t *testing.T, scenes []scene) {
	for _, s := range scenes {
		for _, chunk := range []int{1, 2, 7, 1 << 20} {
			outcome, reason := s.play(true, chunk).Judge()
			if outcome != s.outcome || reason != s.reason {
				t.Errorf("%s, in chunks of %d: %q %q, want %q %q", s.name, chunk, outcome, reason, s.outcome, s.reason)
			}
		}
	}
}

func TestRepliesAreReadAsClientsReadThem(t *testing.T) {
	stream := func(name, body string, outcome diag.Outcome, reason diag.Reason) scene {
		return scene{name: name, status: 200, content: sseType, body: body, outcome: outcome, reason: reason}
	}
	sessionless := func(name, method, members string, reason diag.Reason) scene {
		s := scene{name: name, status: 200, content: jsonType, version: wire.Sessionless, noSession: true, request: modern(method), body: result(members)}
		s.outcome, s.reason = diag.OK, reason
		if reason != 0 {
			s.outcome = diag.Error
		}
		return s
	}
	judgeInAnyChunks(t, []scene{
		stream("no blank line", "data: "+reply+"\n", diag.Error, diag.UnfinishedEvent),
		stream("no line end", "data: "+reply, diag.Error, diag.UnfinishedEvent),
		stream("no blank line, but resumable", "id: 1\n\ndata: "+reply+"\n", 0, diag.Resumable),
		stream("an unfinished comment afterwards", event(reply)+": bye", diag.OK, 0),
		stream("CRLF and no type", "data:"+reply+"\r\n\r\n", diag.OK, 0),
		stream("another type", "event: messages\ndata: "+reply+"\n\n", diag.Error, diag.ForeignEvent),
		stream("another type, named last", "data: "+reply+"\nevent:result\n\n", diag.Error, diag.ForeignEvent),
		stream("another type before the reply", "event: ping\ndata: 1\n\ndata: "+reply+"\n\n", diag.OK, 0),
		stream("a type that is replaced", "event: ping\n"+event(reply), diag.OK, 0),
		stream("bare JSON", event(progress)+reply+"\n", diag.Error, diag.BareJSON),
		stream("bare JSON beside the reply", progress+"\n\n"+event(reply), diag.OK, 0),
		{name: "a transcript that lost its last line", status: 200, content: sseType, body: "data: " + reply, blind: diag.Unseen, outcome: diag.OK},
		stream("a null error", event(`{"id":1,"result":{},"error":null,"jsonrpc":"2.0"}`), diag.Error, diag.NullError),
		{name: "no content type", status: 200, body: reply, outcome: diag.Error, reason: diag.NoContentType},
		{name: "a reply under 202", status: 202, content: jsonType, body: reply, outcome: diag.Error, reason: diag.AnsweredAs202},
		{name: "a 202 labelled as a stream", status: 202, content: sseType, request: notification, outcome: diag.OK, reason: diag.LabelledStream},
		sessionless("no resultType", "tools/call", `"content":[{"resultType":"complete"}]`, diag.NoResultType),
		sessionless("a call needs no cache hints", "tools/call", `"resultType":"complete"`, 0),
		sessionless("no cacheScope", "tools/list", `"resultType":"complete","ttlMs":0`, diag.NoCacheHints),
		sessionless("a whole list", "tools/list", `"ttlMs":0,"tools":[],"cacheScope":"private","resultType":"complete"`, 0),
		sessionless("an interim result", "resources/read", `"resultType":"input_required"`, 0),
		sessionless("an older server's discovery", "server/discover", `"supportedVersions":["2025-11-25"]`, 0),
	})
}

func TestRefusalsOfANewClient(t *testing.T) {
	refusal := func(status int, content, body string, reason diag.Reason) scene {
		request := strings.Replace(call, "tools/call", "initialize", 1)
		return scene{name: body, status: status, content: content, body: body, request: request, noSession: true, outcome: diag.Error, reason: reason}
	}
	judgeInAnyChunks(t, []scene{
		refusal(421, textType, "", diag.BadHost),
		refusal(400, textType, "Invalid host header", diag.BadHost),
		refusal(403, textType, `Blocked request. This host ("a.example") is not allowed.`, diag.BadHost),
		refusal(403, textType, "Origin http://localhost is forbidden", 0),
		refusal(403, "text/html", "<p>Contact the owner of this host", 0),
		refusal(500, textType, "dial: unknown host", 0),
		refusal(400, jsonType, rpcError("null", -32600, "Invalid Request: Server already initialized"), diag.TransportTaken),
		refusal(200, jsonType, rpcError("1", -32603, "already initialized"), diag.TransportTaken),
		refusal(400, textType, "Too many open sessions", diag.Full),
	})
}
