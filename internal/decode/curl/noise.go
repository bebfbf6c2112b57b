package curl

import (
	"bytes"
	"regexp"
)

// A body that ends without a newline runs into whatever curl prints next. So
// curl's own text is looked for in this many bytes at the end of each line.
const tailSize = 1024

// ending is text of curl's that ends a line.
type ending struct {
	// hint is the last place where a match can begin, after at most lead other bytes.
	hint    string
	lead    int
	pattern *regexp.Regexp
}

var (
	statusLine  = ending{"HTTP/", len("< "), regexp.MustCompile(`(< )?HTTP/(?:1\.[01]|[23](?:\.0)?) (\d{3})(?: [A-Za-z][\w '-]*)? *$`)}
	requestLine = ending{"> ", 0, regexp.MustCompile(`^> ([A-Z]+) (\S+) HTTP/[\d.]+$`)}
	dataNote    = ending{" [", 1, regexp.MustCompile(`^[{}] \[\d+ bytes data\]$`)}
	remark      = ending{"* ", 0, regexp.MustCompile(`^\* +(?:Trying|Clos|Connect|Established|Host |Re-?using|using|shutting|Leftovers|HTTP/|Failure|transfer|Excess|we are|TLS|Note|upload|Request)[^"{}]*$`)}
	lateHeader  = ending{")", tailSize, regexp.MustCompile(`(?i)x-mcp-diag: *[^"]*$`)}
)

// cutEnding returns the line without the ending, then the match and its groups, or nil.
func (t *transcript) cutEnding(line []byte, e *ending) (before []byte, groups [][]byte) {
	tail := line[max(0, len(line)-tailSize):]
	if !bytes.Contains(tail, []byte(e.hint)) { // much faster than LastIndex
		return line, nil
	}
	tail = tail[max(0, bytes.LastIndex(tail, []byte(e.hint))-e.lead):]
	t.Scanned(len(tail))
	groups = t.match(e, tail)
	if groups == nil {
		return line, nil
	}
	return line[:len(line)-len(groups[0])], groups
}

// endingMatch is the result of an ending's pattern on some text.
type endingMatch struct {
	of     *ending
	groups [][]byte
}

func (t *transcript) match(e *ending, text []byte) (groups [][]byte) {
	known := t.endings[string(text)]
	if known.of == e {
		return known.groups
	}
	groups = e.pattern.FindSubmatch(bytes.Clone(text)) // the groups outlive the line
	t.endings.add(text, endingMatch{e, groups})
	return groups
}

// withoutColour removes the escape sequences that style a header on a terminal.
func (t *transcript) withoutColour(line []byte) []byte {
	if bytes.IndexByte(line, 0x1b) < 0 || len(line) > maxStyledLine {
		return line
	}
	t.Scanned(4 * len(line)) // a replacement costs more than a match
	return colour.ReplaceAll(line, nil)
}

const maxStyledLine = 1 << 20

var colour = regexp.MustCompile("\x1b\\[[\\d;]*m")

// The time of --trace-time, and the ids of --trace-ids. From curl 8.10, -vv prints both.
const traceTime, traceIDs = `\d\d:\d\d:\d\d\.\d{6} `, `\[(?:\d+|x)-(?:\d+|x)\] `

var tracePrefix = regexp.MustCompile(`(?:` + traceTime + `(?:` + traceIDs + `)?|` + traceIDs + `)$`)

// cutTracePrefix splits a line around the prefix of one of curl's own lines, if it has one.
func (t *transcript) cutTracePrefix(line []byte) (before, own []byte) {
	const shortest, longest = len("[0-0] "), 40
	for i := max(shortest, len(line)-tailSize); i+1 < len(line); i++ {
		if line[i+1] != ' ' || line[i-1] != ' ' || bytes.IndexByte([]byte("*<>{}"), line[i]) < 0 {
			continue
		}
		t.Scanned(longest)
		prefix := tracePrefix.Find(line[max(0, i-longest):i])
		if prefix != nil {
			return line[:i-len(prefix)], line[i:]
		}
	}
	return nil, line
}

// A row of the progress meter has eight numbers, three times and a speed. From
// curl 8.18, a time of zero is left blank.
const meterNumber, meterTime = ` +[\d.]+[kMGTP]?`, ` +(?:[-\d]+:[-\d]{2}(?::[-\d]{2})?|\d+[dh](?: \d+[hm])?)`

var (
	meterRow     = regexp.MustCompile(`^\r? *\d+(?:` + meterNumber + `){7}(?:` + meterTime + `){0,3}` + meterNumber)
	meterHeading = regexp.MustCompile(`^ +(?:% Total|Dload) `)
)

// withoutMeter removes the progress meter. Each of its rows follows a carriage
// return, or begins the line in text that was copied from a terminal.
func (t *transcript) withoutMeter(line []byte) []byte {
	const rowSize = 100
	if bytes.HasPrefix(line, []byte("  ")) && meterHeading.Match(line[:min(len(line), rowSize)]) {
		return nil
	}
	kept := line[:0]
	for len(line) > 0 && t.Step() == nil {
		row := line[:min(len(line), rowSize)]
		if mayBeMeterRow(row) {
			t.Scanned(len(row))
			n := len(meterRow.Find(row))
			if n > 0 {
				line = line[n:]
				continue
			}
		}
		next := 1 + bytes.IndexByte(line[1:], '\r')
		switch {
		case next == 0 && len(kept) == 0:
			return line
		case next == 0:
			return append(kept, line...)
		}
		kept, line = append(kept, line[:next]...), line[next:]
	}
	return kept
}

func mayBeMeterRow(text []byte) bool {
	text = bytes.TrimLeft(bytes.TrimPrefix(text, []byte("\r")), " ")
	return len(text) > 0 && '0' <= text[0] && text[0] <= '9'
}
