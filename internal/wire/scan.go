package wire

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// maxToken bounds a captured key or scalar.
const maxToken = 256

// scanner is a push parser that keeps only envelopes. It checks structure as
// far as it needs to find them, and is not a validator.
type scanner struct {
	// shallow stops at a lone message's result, once the id is known.
	shallow bool

	stack     [4]place
	next      place // of the value that comes next
	mode      mode
	wantKey   bool
	escaped   bool // the last byte was a backslash that escapes the next
	started   bool
	hasResult bool // an object; a null result may stand beside an error
	depth     uint8
	skip      int    // depth inside a container of no interest
	partial   []byte // the start of a token that the last chunk cut
	message   Message
}

type mode uint8

const (
	between mode = iota
	inString
	inScalar
	skipping
	stopped
	invalid
)

// complete reports whether the input so far is whole JSON values.
func (s *scanner) complete() bool {
	return s.mode == stopped || s.started && s.depth == 0 && s.mode != invalid
}

// reset prepares for another body, and keeps the memory.
func (s *scanner) reset() { *s = scanner{shallow: s.shallow, partial: s.partial[:0]} }

// scan consumes p, and calls emit for each message.
func (s *scanner) scan(p []byte, emit func(*Message)) {
	for len(p) > 0 {
		switch s.mode {
		case between:
			p = s.scanStructure(p, emit)
		case inString:
			p = s.scanString(p)
		case inScalar:
			p = s.scanScalar(p)
		case skipping:
			p = s.skipContainer(p)
		default:
			return
		}
		if s.hasResult && s.shallow && s.message.HasID && s.stack[0] == inMessage && s.mode != invalid {
			s.mode = stopped
			emit(&s.message)
			return
		}
	}
}

// scanStructure reads up to the next token or container.
func (s *scanner) scanStructure(p []byte, emit func(*Message)) []byte {
	for i := 0; i < len(p); i++ {
		switch c := p[i]; {
		case isSpace(c):
		case c == '{' || c == '[':
			s.open(c)
			return p[i+1:]
		case s.depth == 0:
			byteOrderMark := !s.started && (c == 0xef || c == 0xbb || c == 0xbf)
			if !byteOrderMark {
				s.mode = invalid
				return nil
			}
		case c == '"':
			length := plainLength(p[i+1:])
			switch {
			case length < 0 || !s.wantKey && s.next == atID: // after an id, scan may stop
				s.mode = inString
				return s.scanString(p[i+1:])
			case s.wantKey:
				s.takeKey(p[i+1 : i+1+length])
			case s.next != elsewhere:
				s.message.set(s.next, p[i+1:i+1+length], true, false)
				s.next = elsewhere
			}
			i += length + 1
			if i+1 < len(p) && p[i+1] == ':' {
				i++
			}
		case c == ':':
		case c == ',':
			s.next, s.wantKey = elsewhere, s.stack[s.depth-1] != inBatch
		case c == '}' || c == ']':
			if s.depth--; s.stack[s.depth] == inMessage {
				emit(&s.message)
				s.message, s.hasResult = Message{}, false
			}
			s.next, s.wantKey = elsewhere, false
		case s.wantKey:
			s.mode = invalid
			return nil
		default:
			s.mode = inScalar
			return p[i:]
		}
	}
	return nil
}

func (s *scanner) open(c byte) {
	p := s.next
	s.next = elsewhere
	switch {
	case s.depth == 0 && c == '[':
		p = inBatch
	case c == '{' && (s.depth == 0 || s.stack[s.depth-1] == inBatch):
		p = inMessage
	case p == atID:
		s.message.HasID, s.message.OddID = true, true
		fallthrough
	case c == '[' || p < inParams || p > inError:
		s.mode, s.skip = skipping, 1
		return
	}
	s.message.IsError = s.message.IsError || p == inError
	s.hasResult = s.hasResult || p == inResult
	s.stack[s.depth] = p
	s.depth++
	s.started, s.wantKey = true, c == '{'
}

// plainLength returns the length of the string that p begins inside, if it is short,
// whole and free of escapes. Most are. Otherwise it returns -1.
func plainLength(p []byte) int {
	const short, ones = 32, 0x0101010101010101
	for i := 0; i < short && i+8 <= len(p); i += 8 {
		word := binary.LittleEndian.Uint64(p[i:])
		quotes, escapes := word^'"'*ones, word^'\\'*ones
		// The lowest bit that this sets is in the first byte that is zero in either.
		found := ((quotes-ones)&^quotes | (escapes-ones)&^escapes) & (0x80 * ones)
		if found != 0 {
			end := i + bits.TrailingZeros64(found)/8
			if p[end] == '"' {
				return end
			}
			break
		}
	}
	return -1
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == '\n') }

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
				s.mode = inString
				return nil
			}
			i += end + 1
		case '{', '[':
			s.skip++
		default:
			if s.skip--; s.skip == 0 {
				s.mode = between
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
	} else if length := plainLength(p); length >= 0 {
		return length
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
	switch {
	case end < 0:
		s.keep(p)
		return nil
	case s.skip > 0:
		s.mode = skipping
	default:
		s.endToken(p[:end], true)
	}
	return p[end+1:]
}

func (s *scanner) scanScalar(p []byte) []byte {
	for i, c := range p {
		if isSpace(c) || c == ',' || structural[c] {
			s.endToken(p[:i], false)
			return p[i:]
		}
	}
	s.keep(p)
	return nil
}

// keep saves a piece of a token that matters, up to one byte past the limit.
func (s *scanner) keep(p []byte) {
	if s.skip == 0 && (s.wantKey || s.next != elsewhere) {
		s.partial = append(s.partial, p[:min(len(p), maxToken+1-len(s.partial))]...)
	}
}

func (s *scanner) takeKey(key []byte) {
	s.wantKey, s.next = false, s.stack[s.depth-1].member(key)
	s.message.IsResult = s.message.IsResult || s.next == inResult
}

// endToken takes the last piece of a key or scalar, which is normally all of it.
func (s *scanner) endToken(token []byte, quoted bool) {
	if len(s.partial) > 0 {
		s.keep(token)
		token, s.partial = s.partial, s.partial[:0]
	}
	cut := len(token) > maxToken
	token, s.mode = token[:min(len(token), maxToken)], between
	switch {
	case s.wantKey:
		s.takeKey(unescape(token))
	case s.next != elsewhere:
		s.message.set(s.next, token, quoted, cut)
		s.next = elsewhere
	}
}
