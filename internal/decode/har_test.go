package decode_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

func reply(id, size int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":{"text":"%s%s"}}`, id, canary, strings.Repeat("x", size))
}

// harEntry is a call with id 1. Headers are pairs of name and value.
func harEntry(status int, content object, headers ...string) object {
	list := []object{{"name": ":status", "value": fmt.Sprint(status)}}
	for i := 0; i < len(headers); i += 2 {
		list = append(list, object{"name": headers[i], "value": headers[i+1]})
	}
	return object{
		"startedDateTime": "2027-01-02T15:04:05.123+01:00", "time": 12.5,
		"request": object{
			"method": "POST", "url": "http://localhost/mcp?token=" + canary, "headers": []object{{"name": "mcp-session-id", "value": canary}},
			"postData": object{"text": `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`},
		},
		"response": object{"status": status, "headers": list, "content": content},
	}
}

func harFile(entries ...object) []byte {
	return pretty(must(json.Marshal(object{"log": object{"version": "1.2", "entries": entries}})))
}

func TestHAR(t *testing.T) {
	page := object{"request": object{"method": "GET", "url": "http://localhost/"}, "response": object{"status": 404}}
	const contentType, jsonType = "content-type", "application/json"
	for name, c := range map[string]struct {
		entry   object
		want    analyzer.Kind
		unknown int
	}{
		"answered":    {entry: harEntry(200, object{"text": reply(1, 0)}, contentType, jsonType)},
		"base64":      {entry: harEntry(200, object{"text": base64Text(reply(1, 0)), "encoding": "base64"}, contentType, jsonType)},
		"stream":      {entry: harEntry(200, object{"text": "event: message\ndata: " + reply(1, 0) + "\n\n"}, contentType, "text/event-stream")},
		"unsaved":     {entry: harEntry(200, object{"size": 4000}, contentType, jsonType), unknown: 1},
		"no size":     {entry: harEntry(200, object{"size": 0, "text": ""}, contentType, "text/event-stream"), unknown: 1},
		"partly":      {entry: harEntry(200, object{"size": 4000, "text": `{"jsonrpc":"2.0",`}, contentType, jsonType), unknown: 1},
		"unsaved 202": {entry: harEntry(202, object{"size": -1}, "Content-Length", "90"), unknown: 1},
		"no response": {entry: harEntry(0, nil), unknown: 1},
		"unfinished":  {entry: harEntry(200, object{"text": "data: " + reply(1, 0) + "\n"}, contentType, "text/event-stream"), want: analyzer.MalformedReply},
		"empty 202":   {entry: harEntry(202, object{"size": 0}), want: analyzer.DroppedResponse},
		"empty 200":   {entry: harEntry(200, nil, "Content-Length", "0"), want: analyzer.DroppedResponse},
		"misrouted":   {entry: harEntry(200, object{"text": reply(2, 0)}, contentType, jsonType), want: analyzer.MisroutedResponse},
		"header":      {entry: harEntry(202, nil, "x-mcp-diag", "read(id)=142B write(id)=42533B read(id)=142B"), want: analyzer.StaleRead},
	} {
		t.Run(name, func(t *testing.T) {
			r := analyze(t, harFile(page, c.entry))
			if r.Summary.Requests != 1 || r.Overall.Unknown != c.unknown || c.want == "" && len(r.Findings) > 0 || c.want != "" && r.Count(c.want) != 1 {
				t.Errorf("%s, %d unknown; want %q, %d unknown", digest(r), r.Overall.Unknown, c.want, c.unknown)
			}
		})
	}
}

func TestHAREndings(t *testing.T) {
	const progress = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\"}\n\n"
	stream := func(status int, method, body string, failure any) object {
		e := harEntry(status, object{"text": body}, "content-type", "text/event-stream")
		e["request"].(object)["postData"] = object{"text": `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{"name":"t"}}`}
		e["response"].(object)["_error"] = failure
		return e
	}
	snooped := func(path string, status int, body string) object {
		return object{"request": object{"method": "POST", "url": "mcp://npx @a/b/" + path}, "response": object{"status": status, "content": object{"text": body}}}
	}
	for want, entry := range map[string]object{
		"subscriptions/listen  ok ":      stream(200, "subscriptions/listen", progress, nil),
		"tools/call t dropped ":          stream(200, "tools/call", progress, nil),
		"tools/call t  client-left":      stream(200, "tools/call", progress, "net::ERR_ABORTED"),
		"tools/call t error no-response": stream(200, "tools/call", progress, "net::ERR_INCOMPLETE_CHUNKED_ENCODING"),
		"tools/call t  resumable":        stream(200, "tools/call", "id: 1\n"+progress, "net::ERR_CONNECTION_RESET"),
		"ping  error no-response":        stream(0, "ping", "", "net::ERR_CONNECTION_REFUSED"),
		"ping  error ":                   stream(503, "ping", "", "net::ERR_ABORTED"),
		"initialize  ok ":                snooped("initialize", 200, `{}`),
		"tools/call a/b ok tool-error":   snooped("tools/call/a/b", 500, `{"isError":true}`),
		"tools/call x error internal":    snooped("tools/call/x", 500, `{"code":-32603}`),
		"tools/list   ":                  snooped("tools/list", 0, ""),
	} {
		h := read(harFile(entry)).History()
		if h.Requests.Len() != 1 {
			t.Fatalf("%s: %d requests", want, h.Requests.Len())
		}
		r := h.Requests.At(0)
		if got := fmt.Sprintf("%s %s %s %s", r.Method, r.Tool, r.Outcome, r.Reason); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
