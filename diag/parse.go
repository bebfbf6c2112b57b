package diag

import (
	"bytes"
	"cmp"
	"math"
	"strconv"

	"github.com/zeebo/xxh3"
)

const maxAlias = 64

// ParseLine finds the operations in text, and ignores whatever stands between
// them. It reads the header, the compact form, and what hand-written
// decorators emit: a space before the parenthesis, no flags, unknown flags.
//
// An entry from a header has the flag [Untimed] and a key derived from its
// alias. One in the compact form has times and a sequence number counted from
// its request's.
func ParseLine(text []byte) Line {
	var line Line
	var named map[ID]ID // alias to pseudonym
	for {
		open := bytes.IndexByte(text, '(')
		if open < 0 {
			return line
		}
		before := bytes.TrimRight(text[:open], " ")
		text = text[open+1:]
		word := len(before)
		for word > 0 && isWord(before[word-1]) {
			word--
		}
		end := aliasEnd(text)
		e := Entry{Op: Op{Kind: ParseOpKind(before[word:]), Size: NoSize, Flags: Untimed}}
		if e.Kind == 0 || end < 1 {
			continue
		}
		if string(text[:end]) == "id" {
			e.Flags |= Own
		}
		alias := ID(xxh3.Hash(text[:end]))
		e.Omitted = omitted(before[:word])
		text = e.parseFlags(e.parseSize(text[end+1:]))
		if e.Key != 0 {
			if named == nil {
				named = map[ID]ID{}
			}
			named[alias] = e.Key
		} else {
			e.Key = cmp.Or(named[alias], alias)
		}
		if line == nil {
			line = make(Line, 0, 1+min(bytes.Count(text, []byte("(")), maxEntries))
		}
		line = append(line, e)
	}
}

// aliasEnd returns the index of the parenthesis that closes an alias, or -1.
func aliasEnd(text []byte) int {
	for i, c := range text[:min(len(text), maxAlias)] {
		switch c {
		case ')':
			return i
		case ' ', ',', '(', '"':
			return -1
		}
	}
	return -1
}

func isWord(c byte) bool {
	return c == '_' || c == '.' || isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// cutAt is bytes.Cut for the few bytes of a flag, where a loop is faster.
func cutAt(text []byte, separator byte) (before, after []byte) {
	for i, c := range text {
		if c == separator {
			return text[:i], text[i+1:]
		}
	}
	return text, nil
}

// omitted reads a closing "+N-more".
func omitted(text []byte) int {
	text, ok := bytes.CutSuffix(bytes.TrimRight(text, " "), []byte("-more"))
	if !ok {
		return 0
	}
	return int(bounded(text[bytes.LastIndexByte(text, '+')+1:], math.MaxInt32))
}

func bounded(text []byte, limit int64) int64 { return min(max(0, number(text)), limit) }

func number(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}

func (e *Entry) parseSize(text []byte) (rest []byte) {
	if len(text) == 0 || text[0] != '=' {
		return text
	}
	end := 1
	for end < len(text) && isDigit(text[end]) {
		end++
	}
	if end == 1 || end == len(text) || text[end] != 'B' {
		return text
	}
	e.Size = SizeOf(number(text[1:end]))
	return text[end+1:]
}

func (e *Entry) parseFlags(text []byte) (rest []byte) {
	rest = bytes.TrimPrefix(text, []byte(" "))
	open := rest
	if len(open) == 0 || open[0] != '[' {
		return text
	}
	next := bytes.IndexByte(open, '(')
	if next >= 0 {
		open = open[:next]
	}
	end := bytes.IndexByte(open, ']')
	if end < 0 {
		return text
	}
	var took Time
	for flags := open[1:end]; len(flags) > 0; {
		var flag []byte
		flag, flags = cutAt(flags, ',')
		name, value := cutAt(bytes.TrimSpace(flag), ':')
		switch string(name) {
		case "wait":
			e.Wait = Millis(bounded(bytes.TrimSuffix(value, []byte("ms")), math.MaxUint32)).Duration()
		case "k":
			e.Key, _ = ParseID(value)
		case "field":
			e.Field, _ = ParseID(value)
			if e.Field == 0 { // a header's alias
				e.Field = ID(xxh3.Hash(value))
			}
		case "timeout":
			e.Flags |= TimedOut
		case "local":
			e.Flags |= LocalKey
		case "s":
			e.Store = Store(bounded(value, math.MaxUint16))
		case "f":
			e.Value, _ = ParseID(value)
		case "ttl":
			e.TTL = Millis(bounded(value, math.MaxUint32))
		case "t":
			e.Start = Time(number(value))
			e.Flags &^= Untimed
		case "d":
			took = Time(max(0, number(value)))
		case "n":
			e.Seq = uint64(number(value))
		default:
			for bit, known := range flagNames {
				if known == string(name) {
					e.Flags |= 1 << bit
				}
			}
		}
	}
	e.End = e.Start + took
	return rest[end+1:]
}
