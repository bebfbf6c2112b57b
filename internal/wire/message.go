// Package wire reads MCP's JSON-RPC messages as their bytes pass, in bounded
// memory, and judges how an exchange ended. The middleware, the probe and the
// transcript decoders share it, so that all of them call the same thing a drop.
package wire

import (
	"bytes"
	"encoding/json"
	"strconv"
)

// Methods that are judged by rules of their own.
const (
	CallTool = "tools/call"
	listen   = "subscriptions/listen"
	// Cancellation makes it right to leave a call unanswered.
	Cancellation = "notifications/cancelled"
)

// Message is the envelope of one JSON-RPC message.
type Message struct {
	Tagged bool // it has the member "jsonrpc"
	Method string
	ID     string
	HasID  bool   // an id other than null
	RawID  string // the id as JSON, if it is not a plain number
	OddID  bool   // an id too long or too strange to compare

	Name        string // params.name
	Version     string // the protocol revision that the message names
	Traceparent string
	Tracestate  string

	IsResult  bool
	ToolError bool // result.isError
	Typed     bool // the result has resultType
	Complete  bool // its resultType is "complete"
	HasTTL    bool // the result has ttlMs
	HasScope  bool // the result has cacheScope
	NullError bool // the member "error" is null
	IsError   bool
	Code      int
	Text      string // error.message; it may quote secrets, so it is only matched
}

// toolName returns the name of the tool that the message calls, if it calls one.
func (m *Message) toolName() string {
	if m.Method != CallTool {
		return ""
	}
	return Printable(m.Name)
}

// place is a position in a message that the scanner cares about.
type place uint8

const (
	elsewhere place = iota
	inBatch
	inMessage
	inParams
	inMeta
	inResult
	inError
	atTag
	atMethod
	atID
	atName
	atVersion
	atTraceparent
	atTracestate
	atToolError
	atResultType
	atTTL
	atScope
	atCode
	atText
)

// member returns the place of the value under key.
func (p place) member(key []byte) place {
	switch p {
	case inMessage:
		switch string(key) {
		case "jsonrpc":
			return atTag
		case "method":
			return atMethod
		case "id":
			return atID
		case "params":
			return inParams
		case "result":
			return inResult
		case "error":
			return inError
		}
	case inParams:
		switch string(key) {
		case "name":
			return atName
		case "protocolVersion":
			return atVersion
		case "_meta":
			return inMeta
		}
	case inMeta:
		switch string(key) {
		case "traceparent":
			return atTraceparent
		case "tracestate":
			return atTracestate
		case "io.modelcontextprotocol/protocolVersion":
			return atVersion
		}
	case inResult:
		switch string(key) {
		case "isError":
			return atToolError
		case "resultType":
			return atResultType
		case "ttlMs":
			return atTTL
		case "cacheScope":
			return atScope
		}
	case inError:
		switch string(key) {
		case "code":
			return atCode
		case "message":
			return atText
		}
	default:
	}
	return elsewhere
}

// set files the scalar at a place. Token is its JSON without the quotes, and
// cut says that its end is missing.
func (m *Message) set(at place, token []byte, quoted, cut bool) {
	if !quoted && string(token) == "null" {
		m.NullError = m.NullError || at == inError
		return
	}
	text := token
	if quoted && at != atTag {
		text = unescape(token)
	}
	switch at {
	case atTag:
		m.Tagged = true
	case atMethod:
		m.Method = methodName(text)
	case atID:
		m.ID, m.RawID, m.HasID, m.OddID = string(text), "", true, cut
		if quoted {
			m.RawID = `"` + string(token) + `"`
		} else if !isInteger(token) {
			// 1.0 is answered with 1.
			number, err := strconv.ParseFloat(m.ID, 64)
			m.RawID, m.ID, m.OddID = m.ID, strconv.FormatFloat(number, 'f', -1, 64), cut || err != nil
		}
	case atName:
		m.Name = string(text)
	case atVersion:
		m.Version = string(text)
	case atTraceparent:
		m.Traceparent = string(text)
	case atTracestate:
		if !cut {
			m.Tracestate = string(text)
		}
	case atToolError:
		m.ToolError = string(text) == "true"
	case atResultType:
		m.Typed, m.Complete = true, string(text) == "complete"
	case atTTL:
		m.HasTTL = true
	case atScope:
		m.HasScope = true
	case atCode:
		m.Code, _ = strconv.Atoi(string(text))
	case atText, inError:
		if quoted {
			m.IsError, m.Text = true, string(text)
		}
	default:
	}
}

// methodName spares the usual methods an allocation.
func methodName(text []byte) string {
	for _, name := range [...]string{CallTool, "tools/list", "ping", "initialize", "notifications/initialized"} {
		if name == string(text) {
			return name
		}
	}
	return string(text)
}

func isInteger(token []byte) bool {
	for i, c := range token {
		if (c < '0' || c > '9') && (c != '-' || i > 0) {
			return false
		}
	}
	return true
}

// unescape decodes the inside of a JSON string, or returns it as it is.
func unescape(token []byte) []byte {
	if bytes.IndexByte(token, '\\') < 0 {
		return token
	}
	var plain string
	if json.Unmarshal([]byte(`"`+string(token)+`"`), &plain) != nil {
		return token
	}
	return []byte(plain)
}
