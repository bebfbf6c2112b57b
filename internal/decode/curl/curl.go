// Package curl reads the output of curl -i and curl -v, one call or many run
// together. Any other text in it is searched for headers, log records and spans.
package curl

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"regexp"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/decode/jsontext"
	"github.com/mcpdiag/mcpdiag/internal/decode/logs"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

var format = &intake.Format{
	Name:   "curl output",
	Notice: "curl does not show a request's body, so a lost reply looks like the 202 to a notification; mcpdiag probe can tell them apart",
}

var responseStart = regexp.MustCompile(`(?m)^((` + traceTime + `)?(` + traceIDs + `)?< )?HTTP/[\d.]+ \d{3}\b`)

// Sniff reports whether a text has a response's status line.
func Sniff(head []byte) bool {
	return bytes.Contains(head, []byte("HTTP/")) && responseStart.Match(head)
}

// maxPasted bounds a header that was spread over lines.
const maxPasted = 64 << 10

// transcript is the state of reading one input.
type transcript struct {
	*jsontext.Decoder
	open   *call
	cut    bool   // no newline ends the line in hand
	pasted []byte // a header that was spread over lines
	// pastedCalls are the calls of pasted, while it is a single line.
	pastedCalls diag.Line

	// Call after call prints much the same, so what a line has turned out to be is remembered.
	lines   memo[knownLine]
	endings memo[endingMatch]
	spare   call // lends its memory to each call in turn

	// One sign of MCP makes all the calls count. Those before it wait in undecided.
	isMCP     bool
	undecided diag.List[diag.Request]
	session   diag.ID // the one last named by a response
	issued    map[diag.ID]bool
	clock     diag.Time
	date      string // the last that has moved the clock
}

// Read reads a text.
func Read(in *intake.Input, r *bufio.Reader, json *jsontext.Dialects) error {
	t := &transcript{Decoder: json.NewDecoder(in), issued: map[diag.ID]bool{}}
	t.spare.request, t.spare.header = http.Header{}, http.Header{}
	err := t.EachLine(r, t.readLine)
	t.finishCall()
	t.flushPasted()
	return cmp.Or(err, t.Flush())
}

func (t *transcript) readLine(line []byte, whole bool) {
	t.cut = !whole
	if t.repeatsLine(line) {
		return
	}
	if t.endsLinesInCR(line) {
		t.Input.Problem(intake.Place{}, errCarriageReturns)
		t.Input.Stop()
		return
	}
	written := line
	line = t.withoutColour(line)
	if t.open == nil && !bytes.Contains(line, []byte("HTTP/")) {
		t.otherText(line)
		return
	}
	before, line := t.cutTracePrefix(line)
	if len(before) > 0 {
		t.content(t.withoutMeter(before), false)
	}
	if len(line) > 0 {
		line = t.withoutMeter(line)
		if len(line) == 0 {
			return
		}
	}
	if len(line) < len(written) {
		written = nil // it held more than one thing
	}
	line = trailingSpace.TrimRight(line)
	switch c := t.open; {
	case t.beginsRequest(line), t.beginsResponse(line):
	case c == nil:
		t.otherText(line)
	case c.verbose && isRemark(line):
		t.remember(written, intake.HeaderField{})
	case c.state == inBody:
		t.bodyLine(line)
	case c.state != inEcho:
		t.readHeader(line, written)
	case len(line) == 0:
		c.state = inBody
	}
}

var trailingSpace = intake.NewByteSet("\r \t")

var errCarriageReturns = errors.New(`its lines end in a carriage return alone; convert it with tr '\r' '\n'`)

// headerAfterCR matches a header, or a line with store calls, that a carriage return
// alone parts from the line before. The progress meter's rows match neither.
var headerAfterCR = regexp.MustCompile(`HTTP/[\d.]+(?: \d{3}[^\r]*)?\r+(?:[^\r<>]{0,40}[<>] )?[\w-]+: |\(\w+\)(?:=\d+B|\[)[^\r]*\r[^\r]*(?:read|write) ?\(\w+\)`)

func (t *transcript) endsLinesInCR(line []byte) bool {
	if bytes.IndexByte(line, '\r') < 0 {
		return false
	}
	const head = 64 << 10 // a file of such lines shows it early
	line = line[:min(len(line), head)]
	t.Scanned(len(line))
	return headerAfterCR.Match(line)
}

func (t *transcript) beginsRequest(line []byte) bool {
	if !bytes.Contains(line[max(0, len(line)-len(" HTTP/1.1")):], []byte(" HTTP/")) {
		return false
	}
	before, groups := t.cutEnding(line, &requestLine)
	if groups == nil {
		return false
	}
	t.content(before, false)
	t.finishCall()
	_, query, _ := bytes.Cut(groups[2], []byte("?"))
	c := t.beginCall(true)
	c.method, c.target, c.hasRequest = string(groups[1]), url.URL{RawQuery: string(query)}, true
	return true
}

func (t *transcript) beginsResponse(line []byte) bool {
	before, groups := t.cutEnding(line, &statusLine)
	if groups == nil {
		return false
	}
	status, verbose := int(intake.Integer(groups[2])), len(groups[1]) > 0
	if t.open == nil && !verbose && len(bytes.TrimSpace(before)) > 0 { // a line of an access log
		return false
	}
	t.content(before, false)
	c := t.open
	if c != nil && !verbose && c.isEcho(status) {
		c.echoed = status >= http.StatusOK
		if c.state == inBody {
			c.state = inEcho
		}
		return true
	}
	if c == nil || c.status >= http.StatusOK || c.verbose != verbose {
		t.finishCall()
		c = t.beginCall(verbose)
	}
	c.state, c.status = inHeader, status
	clear(c.header)
	return true
}

// isRemark reports whether a line is a remark of curl -v.
func isRemark(line []byte) bool { return bytes.HasPrefix(line, []byte("* ")) }

// knownLine is a line that held one field of a header, or nothing of use.
type knownLine struct {
	intake.HeaderField
	state   callState
	verbose bool
}

// remember notes what a line means in this part of a call, unless the line is nil.
func (t *transcript) remember(line []byte, field intake.HeaderField) {
	if line != nil {
		t.lines.add(line, knownLine{field, t.open.state, t.open.verbose})
	}
}

// repeatsLine takes a line that is known from the same part of a call.
func (t *transcript) repeatsLine(line []byte) bool {
	c := t.open
	if c == nil || c.state > inHeader && !isRemark(line) {
		return false
	}
	known, ok := t.lines[string(line)]
	if !ok || known.state != c.state || known.verbose != c.verbose {
		return false
	}
	known.AddTo(c.fields())
	return true
}

var notInName = intake.NewByteSet(` "{<`)

// readHeader takes a line within a header. Written is the line as it stands in the input, or nil if that held more.
func (t *transcript) readHeader(line, written []byte) {
	c, text := t.open, line
	if c.verbose {
		marker := "<"
		if c.state == inRequest {
			marker = ">"
		}
		var marked bool
		text, marked = bytes.CutPrefix(line, []byte(marker))
		if !marked {
			t.remember(written, intake.HeaderField{})
			return
		}
	}
	text = bytes.TrimSpace(text)
	name, value, isField := bytes.Cut(text, []byte(":"))
	switch {
	case isField && notInName.Index(name) == len(name):
		field := intake.NewHeaderField(name, bytes.TrimSpace(value))
		field.AddTo(c.fields())
		t.remember(written, field)
	case c.state == inHeader:
		c.beginBody()
		t.content(text, false)
	default:
		t.remember(written, intake.HeaderField{})
	}
}

func (t *transcript) bodyLine(line []byte) {
	noise := &remark
	if bytes.HasSuffix(line, []byte("]")) {
		noise = &dataNote
	}
	before, match := t.cutEnding(line, noise)
	t.content(before, match == nil)
}

// content takes text that is neither a header nor curl's own.
func (t *transcript) content(text []byte, endsLine bool) {
	c := t.open
	if c == nil {
		t.otherText(text)
		return
	}
	if c.state != inBody {
		return
	}
	const shortLine = 4096 // a longer one is a body, and no log
	before, late := t.cutEnding(text, &lateHeader)
	switch {
	case late != nil && c.late == nil && wire.First(c.header, "Content-Length") == "":
		c.late, text = t.ParseCalls(late[0]), before // a trailer or a closing comment
	case late != nil:
		t.otherText(late[0])
		text = before
	case len(text) > 0 && len(text) < shortLine && !bytes.Contains(text, []byte(`"jsonrpc"`)):
		t.otherText(text)
	}
	if len(text) > 0 || endsLine && c.seen.Response.Size > 0 {
		_, _ = c.seen.Write(text)
		if endsLine {
			_, _ = c.seen.Write([]byte("\n"))
		}
	}
}

// otherText takes a line outside any exchange. One that starts with its only
// store call continues the line before.
func (t *transcript) otherText(line []byte) {
	calls := logs.Calls(&t.Builder, line)
	if len(calls) == 0 || len(line) > maxPasted || t.HasPrefixedRecord(line) {
		t.flushPasted()
		if !t.PrefixedRecord(line, t.cut) {
			logs.ReadWithCalls(&t.Builder, line, calls)
		}
		return
	}
	continues := len(calls) == 1 && bytes.HasPrefix(bytes.TrimSpace(line), []byte(calls[0].Kind.String()))
	if !continues || len(t.pasted) > maxPasted {
		t.flushPasted()
	}
	t.pastedCalls = calls
	if len(t.pasted) > 0 {
		t.pastedCalls = nil
	}
	t.pasted = append(append(t.pasted, line...), ' ')
}

func (t *transcript) flushPasted() {
	switch {
	case len(t.pasted) == 0:
	case t.pastedCalls == nil:
		logs.ReadLine(&t.Builder, t.pasted)
	default:
		logs.ReadWithCalls(&t.Builder, t.pasted, t.pastedCalls)
	}
	t.pasted = t.pasted[:0]
}
