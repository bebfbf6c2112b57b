package probe

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// message is a request that the probe can send. One with no method is a DELETE.
type message struct {
	method  string
	params  string // members of the params object
	capture bool   // the plan needs the reply's body
}

const clientInfo = `{"name":"mcpdiag","version":"1"}`

var (
	initialize  = &message{method: "initialize", capture: true}
	initialized = &message{method: "notifications/initialized"}
	discover    = &message{method: "server/discover"}
	ping        = &message{method: "ping"}
	listTools   = &message{method: "tools/list"}
	terminate   = &message{}
)

func (m *message) captured() *message { return &message{m.method, m.params, true} }

func (m *message) verb() string {
	if m.method == "" {
		return http.MethodDelete
	}
	return http.MethodPost
}

func (c *client) callTool() *message {
	args := bytes.NewBufferString("{}")
	if len(c.Args) > 0 {
		args.Reset()
		_ = json.Compact(args, c.Args) // Config.check has parsed it
	}
	return toolCall(c.Tool, args.String())
}

func toolCall(tool, args string) *message {
	name, _ := json.Marshal(tool)
	return &message{method: "tools/call", params: `"name":` + string(name) + `,"arguments":` + args}
}

func (m *message) encode(id, revision, traceparent string) []byte {
	if m.method == "" {
		return nil
	}
	b := append(make([]byte, 0, 128+len(m.params)), `{"jsonrpc":"2.0",`...)
	if !strings.HasPrefix(m.method, "notifications/") {
		b = append(append(append(b, `"id":`...), id...), ',')
	}
	b = append(append(append(b, `"method":"`...), m.method...), '"')
	params := m.params
	switch {
	case m.method == initialize.method:
		params = `"protocolVersion":"` + revision + `","capabilities":{},"clientInfo":` + clientInfo
	case revision == wire.Sessionless:
		if params != "" {
			params += ","
		}
		const prefix = `"io.modelcontextprotocol/`
		params += `"_meta":{` + prefix + `protocolVersion":"` + revision + `",` + prefix + `clientCapabilities":{},` + prefix + `clientInfo":` + clientInfo
		if traceparent != "" {
			params += `,"traceparent":"` + traceparent + `"`
		}
		params += "}"
	}
	if params != "" {
		b = append(append(append(b, `,"params":{`...), params...), '}')
	}
	return append(b, '}')
}

// mcpHeader returns the header fields that the protocol asks for.
func (c *client) mcpHeader(s *session, m *message) http.Header {
	h := make(http.Header, 8)
	h["Accept"] = []string{"application/json, text/event-stream"}
	if m.method != "" {
		h["Content-Type"] = []string{"application/json"}
	}
	if s.id != "" {
		h[wire.SessionHeader] = []string{s.id}
	}
	if m.method != initialize.method && s.revision > Revisions[0] {
		h[wire.VersionHeader] = []string{s.revision}
	}
	if s.revision == wire.Sessionless {
		if h["Mcp-Method"] = []string{m.method}; m.method == "tools/call" {
			h["Mcp-Name"] = []string{headerValue(c.Tool)}
			for name, values := range c.toolHeader {
				h[name] = values
			}
		}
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

// answer is what the plan reads from a response.
type answer struct {
	Result *struct {
		ProtocolVersion   string
		SupportedVersions []string
		Capabilities      map[string]json.RawMessage
		Tools             []struct {
			Name        string
			InputSchema schema
		}
	}
}

type schema struct {
	Header     string `json:"x-mcp-header"`
	Properties map[string]schema
}

// parseAnswer finds the result in a JSON body or an event stream.
func parseAnswer(body []byte) answer {
	for _, text := range append([][]byte{body}, wire.EventData(body)...) {
		// A member of an unexpected type is left out, and the rest is decoded.
		var a answer
		if _ = json.Unmarshal(text, &a); a.Result != nil {
			return a
		}
	}
	return answer{}
}

// addHeaders adds the Mcp-Param fields that the schema demands for the arguments.
func (s schema) addHeaders(h http.Header, value json.RawMessage) {
	if text := string(value); s.Header != "" && text != "" && text != "null" {
		_ = json.Unmarshal(value, &text) // a number or a boolean stands as it is written
		h.Set("Mcp-Param-"+s.Header, headerValue(text))
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) == nil {
		for name, property := range s.Properties {
			property.addHeaders(h, members[name])
		}
	}
}
