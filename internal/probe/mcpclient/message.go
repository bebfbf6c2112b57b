package mcpclient

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// Revisions lists the protocol revisions that the client speaks, oldest first.
var Revisions = []string{"2025-03-26", "2025-06-18", NewestLegacy, wire.Sessionless}

// NewestLegacy is the last revision with a handshake.
const NewestLegacy = "2025-11-25"

const (
	clientInfo = `{"name":"mcpdiag","version":"1"}`
	jsonType   = "application/json"
)

// Message is a request or a notification. One with no method is a DELETE.
type Message struct {
	Method string
	Params string // the members of the params object, as JSON
	// Extra holds header fields beyond those that the protocol asks for.
	Extra http.Header
	// Name and Mirrored repeat parts of Params in the header, as 2026-07-28 demands.
	Name     string
	Mirrored http.Header
	Capture  bool // the caller needs the reply's body
	// Timed asks the server for progress, and notes when the parts of the reply arrive.
	Timed bool
	// Uncompressed asks for a reply without gzip, which the client accepts otherwise.
	Uncompressed bool
	// ID and Timeout, if set, replace the client's next number and its time limit.
	ID      string
	Timeout time.Duration
}

// The messages without parameters.
var (
	Initialize  = Message{Method: "initialize", Capture: true}
	Initialized = Message{Method: "notifications/initialized"}
	Discover    = Message{Method: "server/discover"}
	Ping        = Message{Method: "ping"}
	ListTools   = Message{Method: "tools/list"}
	Terminate   = Message{}
)

// NewMessage makes a message with the members of params.
func NewMessage(method string, params map[string]any) Message {
	m := Message{Method: method}
	if len(params) > 0 {
		object := encode(params)
		m.Params = object[1 : len(object)-1]
	}
	named := map[string]string{"prompts/get": "name", "resources/read": "uri", "tasks/get": "taskId", "tasks/update": "taskId", "tasks/cancel": "taskId"}
	m.Name, _ = params[named[method]].(string)
	return m
}

// CallTool makes a call of a tool with that schema. The arguments are a JSON object.
func CallTool(tool, args string, schema Schema) Message {
	m := Message{Method: wire.CallTool, Params: `"name":` + encode(tool) + `,"arguments":` + cmp.Or(args, "{}"), Name: tool, Mirrored: http.Header{}}
	schema.mirror(m.Mirrored, json.RawMessage(args))
	return m
}

// encode takes only values that came from JSON, which cannot fail.
func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// Captured returns the message with Capture set.
func (m Message) Captured() Message {
	m.Capture = true
	return m
}

// With returns the message with one more member in its params.
func (m Message) With(name string, value any) Message {
	m.Params = members(m.Params, encode(name)+":"+encode(value))
	return m
}

func members(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "," + b
}

func (m Message) verb() string {
	if m.Method == "" {
		return http.MethodDelete
	}
	return http.MethodPost
}

// Encode returns the request's body. The traceparent may be empty.
func (m Message) Encode(id, revision, traceparent string) []byte {
	if m.Method == "" {
		return nil
	}
	params, meta := m.Params, ""
	switch {
	case m.Method == Initialize.Method:
		params = `"protocolVersion":"` + revision + `","capabilities":{},"clientInfo":` + clientInfo
	case revision == wire.Sessionless:
		const prefix = `"io.modelcontextprotocol/`
		meta = prefix + `protocolVersion":"` + revision + `",` + prefix + `clientCapabilities":{},` + prefix + `clientInfo":` + clientInfo
	}
	if m.Timed {
		meta = members(meta, `"progressToken":`+id)
	}
	if traceparent != "" {
		meta = members(meta, `"traceparent":"`+traceparent+`"`)
	}
	if meta != "" {
		params = members(params, `"_meta":{`+meta+`}`)
	}
	b := append(make([]byte, 0, 128+len(params)), `{"jsonrpc":"2.0",`...)
	if !strings.HasPrefix(m.Method, "notifications/") {
		b = append(append(append(b, `"id":`...), id...), ',')
	}
	b = append(append(append(b, `"method":"`...), m.Method...), '"')
	if params != "" {
		b = append(append(append(b, `,"params":{`...), params...), '}')
	}
	return append(b, '}')
}

// Fields returns the header fields that the protocol asks for.
func (m Message) Fields(s Session) http.Header {
	h := make(http.Header, 8)
	maps.Copy(h, m.Extra)
	h["Accept"] = []string{"application/json, text/event-stream"}
	if m.Method != "" {
		h["Content-Type"] = []string{jsonType}
	}
	if m.Uncompressed {
		h["Accept-Encoding"] = []string{"identity"}
	}
	if s.ID != "" {
		h[wire.SessionHeader] = []string{s.ID}
	}
	if m.Method != Initialize.Method && s.Revision > Revisions[0] {
		h[wire.VersionHeader] = []string{s.Revision}
	}
	if s.Revision == wire.Sessionless {
		h["Mcp-Method"] = []string{m.Method}
		if m.Name != "" {
			h["Mcp-Name"] = []string{headerValue(m.Name)}
		}
		maps.Copy(h, m.Mirrored)
	}
	return h
}

// headerValue encodes what cannot stand in a header as it is.
func headerValue(s string) string {
	if strings.TrimSpace(s) != s || strings.HasPrefix(s, "=?base64?") || strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(s)) + "?="
	}
	return s
}

// Schema is the part of a tool's input schema that asks for arguments in the header.
type Schema struct {
	Header     string `json:"x-mcp-header"`
	Properties map[string]Schema
}

// mirror adds the Mcp-Param fields that the schema demands for a value.
func (s Schema) mirror(h http.Header, value json.RawMessage) {
	text := string(value)
	if s.Header != "" && text != "" && text != "null" {
		_ = json.Unmarshal(value, &text) // a number or a boolean stands as it is written
		h.Set("Mcp-Param-"+s.Header, headerValue(text))
	}
	var members map[string]json.RawMessage
	if len(s.Properties) > 0 && json.Unmarshal(value, &members) == nil {
		for name, property := range s.Properties {
			property.mirror(h, members[name])
		}
	}
}
