// Package wire reads MCP's JSON-RPC messages as their bytes pass, in bounded
// memory, and judges how an exchange ended. The middleware, the probe and the
// transcript decoders share it, so that all of them call the same thing a drop.
package wire

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

// maxToken bounds a captured key or scalar.
const maxToken = 256

// Message is the envelope of one JSON-RPC message.
type Message struct {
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
	IsError   bool
	Code      int
	Text      string // error.message; it may quote secrets, so it is only matched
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
	atMethod
	atID
	atName
	atVersion
	atTraceparent
	atTracestate
	atToolError
	atCode
	atText
)

// member returns the place of the value under key.
func (p place) member(key []byte) place {
	switch p {
	case inMessage:
		switch string(key) {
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
		if string(key) == "isError" {
			return atToolError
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

// scanner is a push parser that keeps only envelopes. It checks structure as
// far as it needs to find them, and is not a validator.
type scanner struct {
	// shallow stops at the start of a lone result whose id is already known.
	shallow bool

	stack    [4]place
	depth    int
	next     place // of the value that comes next
	wantKey  bool
	skip     int // depth inside a container of no interest
	inString bool
	inScalar bool
	escaped  bool
	started  bool
	stopped  bool
	invalid  bool
	token    []byte
	overlong bool
	message  Message
}

// complete reports whether the input so far is whole JSON values.
func (s *scanner) complete() bool { return s.started && !s.invalid && (s.stopped || s.depth == 0) }

// reset prepares for another body, and keeps the memory.
func (s *scanner) reset() { *s = scanner{shallow: s.shallow, token: s.token[:0]} }

// scan consumes p, and calls emit for each message.
func (s *scanner) scan(p []byte, emit func(*Message)) {
	for len(p) > 0 && !s.stopped && !s.invalid {
		switch {
		case s.inString:
			p = s.scanString(p)
		case s.skip > 0:
			p = s.skipContainer(p)
		default:
			s.scanByte(p[0], emit)
			p = p[1:]
		}
		if s.shallow && s.message.IsResult && s.message.HasID && s.stack[0] == inMessage && s.depth > 0 {
			s.stopped = true
			emit(&s.message)
		}
	}
}

func (s *scanner) scanByte(c byte, emit func(*Message)) {
	switch c {
	case ' ', '\t', '\r', '\n', ',', ':', '}', ']':
		if s.inScalar {
			s.inScalar = false
			s.value(false)
		}
	}
	switch {
	case c == ' ' || c == '\t' || c == '\r' || c == '\n':
	case c == '{' || c == '[':
		s.open(c)
	case s.depth == 0:
		byteOrderMark := !s.started && (c == 0xef || c == 0xbb || c == 0xbf)
		s.invalid = !byteOrderMark
	case c == '}' || c == ']':
		if s.depth--; s.stack[s.depth] == inMessage {
			emit(&s.message)
			s.message = Message{}
		}
		s.next, s.wantKey = elsewhere, false
	case c == ',':
		s.next, s.wantKey = elsewhere, s.stack[s.depth-1] != inBatch
	case c == ':':
	case c == '"':
		s.inString, s.token, s.overlong = true, s.token[:0], false
	default:
		if !s.inScalar {
			s.inScalar, s.token, s.overlong = true, s.token[:0], false
		}
		s.invalid = s.wantKey
		s.capture([]byte{c})
	}
}

func (s *scanner) open(c byte) {
	p := s.next
	switch {
	case s.depth == 0 && c == '[':
		p = inBatch
	case c == '{' && (s.depth == 0 || s.stack[s.depth-1] == inBatch):
		p = inMessage
	case p == atID:
		s.message.HasID, s.message.OddID = true, true
		fallthrough
	case c == '[' || p < inParams || p > inError:
		s.skip = 1
		return
	}
	s.message.IsError = s.message.IsError || p == inError
	s.stack[s.depth] = p
	s.depth++
	s.started, s.next, s.wantKey = true, elsewhere, c == '{'
}

var structural = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true}

func (s *scanner) skipContainer(p []byte) []byte {
	for i := 0; i < len(p); i++ {
		if !structural[p[i]] {
			continue
		}
		switch p[i] {
		case '"':
			end := s.stringEnd(p[i+1:])
			if end < 0 {
				s.inString = true
				return nil
			}
			i += end + 1
		case '{', '[':
			s.skip++
		default:
			if s.skip--; s.skip == 0 {
				return p[i+1:]
			}
		}
	}
	return nil
}

// stringEnd returns the index of the closing quote in p, or -1.
func (s *scanner) stringEnd(p []byte) int {
	from := 0
	if s.escaped && len(p) > 0 {
		s.escaped, from = false, 1
	}
	for {
		end := len(p)
		quote := bytes.IndexByte(p[from:], '"')
		if quote >= 0 {
			end = from + quote
		}
		odd := false
		for i := end - 1; i >= from && p[i] == '\\'; i-- {
			odd = !odd
		}
		switch {
		case quote < 0:
			s.escaped = s.escaped || odd
			return -1
		case !odd:
			return end
		}
		from = end + 1
	}
}

func (s *scanner) scanString(p []byte) []byte {
	end := s.stringEnd(p)
	if end < 0 {
		s.capture(p)
		return nil
	}
	s.capture(p[:end])
	s.inString = false
	switch {
	case s.skip > 0:
	case s.wantKey:
		s.wantKey, s.next = false, s.stack[s.depth-1].member(s.token)
		s.message.IsResult = s.message.IsResult || s.next == inResult
	default:
		s.value(true)
	}
	return p[end+1:]
}

func (s *scanner) capture(p []byte) {
	if s.skip > 0 || !s.wantKey && s.next == elsewhere {
		return
	}
	if s.token == nil {
		s.token = make([]byte, 0, 32)
	}
	if room := maxToken - len(s.token); len(p) > room {
		p, s.overlong = p[:room], true
	}
	s.token = append(s.token, p...)
}

// value files the scalar that just ended.
func (s *scanner) value(quoted bool) {
	at, m := s.next, &s.message
	if s.next = elsewhere; at == elsewhere || !quoted && string(s.token) == "null" {
		return
	}
	text := string(s.token)
	if quoted && strings.Contains(text, `\`) {
		var plain string
		if json.Unmarshal([]byte(`"`+text+`"`), &plain) == nil {
			text = plain
		}
	}
	switch at {
	case atMethod:
		m.Method = text
	case atID:
		if quoted {
			m.RawID = `"` + string(s.token) + `"`
		} else if len(text) > 15 || strings.ContainsAny(text, ".eE") {
			m.RawID = text
		}
		if !quoted && strings.ContainsAny(text, ".eE") {
			number, _ := strconv.ParseFloat(text, 64)
			text = strconv.FormatFloat(number, 'f', -1, 64)
		}
		m.ID, m.HasID, m.OddID = text, true, s.overlong
	case atName:
		m.Name = text
	case atVersion:
		m.Version = text
	case atTraceparent:
		m.Traceparent = text
	case atTracestate:
		m.Tracestate = text
	case atToolError:
		m.ToolError = text == "true"
	case atCode:
		m.Code, _ = strconv.Atoi(text)
	case atText, inError:
		m.IsError, m.Text = true, text
	default:
	}
}
