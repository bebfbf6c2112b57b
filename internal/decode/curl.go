package decode

import (
	"bufio"
	"bytes"
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

var curl = &format{name: "curl output", notice: "curl does not show a request's body, so a lost reply looks like the 202 to a notification; mcpdiag probe can tell them apart"}

// A body that ends without a newline runs into whatever curl prints next, so
// these are matched at the end of a line.
var (
	statusLine  = regexp.MustCompile(`(< )?HTTP/(1\.[01]|[23](?:\.0)?) (\d{3})((?: [A-Za-z][\w '-]*)?) *$`)
	requestLine = regexp.MustCompile(`> ([A-Z]+) (\S+) HTTP/[\d.]+$`)
	curlNoise   = regexp.MustCompile(`([{}] \[\d+ bytes data\]|\* +(Trying|Clos|Connect|Host |Re-using|shutting|Leftovers|HTTP/|Failure|transfer|Excess|we are|TLS|Note)[^"{}]*)$`)
	curlMeter   = regexp.MustCompile(`\r? *\d+ +[\d.]+[kMG]? +(\d+ +[\d.]+[kMG]? +){2}([\d.]+[kMG]? +){2}([-\d]+:[-\d]+:[-\d]+ +){3}[\d.]+[kMG]?|^ +(% Total|Dload) .*`)
	lateHeader  = regexp.MustCompile(`(?i)x-mcp-diag: *[^"]*$`)
	traceTime   = regexp.MustCompile(`\d\d:\d\d:\d\d\.\d{6} ([*<>{}] )`)
	colour      = regexp.MustCompile("\x1b\\[[\\d;]*m")
)

// transcript reads curl -i and curl -v output, one call or many run together,
// and header lines in any other text.
type transcript struct {
	*decoder
	open    *call
	done    []doneCall
	isMCP   bool
	cut     bool    // no newline ends the line in hand
	session diag.ID // the one last named by a response
	issued  map[diag.ID]bool
	clock   diag.Time
	pasted  []byte // a header that was spread over lines
}

// maxFields is how many header fields of one call are kept.
const maxFields = 1000

type callState uint8

const (
	inRequest callState = iota
	inHeader
	inBody
	inEcho // the header again, as -i prints it beside -v
)

// call is the exchange in hand.
type call struct {
	state           callState
	verbose, echoed bool
	method          string
	target          *url.URL
	request, header http.Header
	status, fields  int
	seen            wire.Exchange
	late            diag.Line
}

type doneCall struct {
	request diag.Request
	calls   diag.Line
}

func (in *input) readTranscript(r *bufio.Reader) error {
	t := &transcript{decoder: in.newDecoder(), issued: map[diag.ID]bool{}}
	err := t.eachLine(r, t.read)
	t.finish()
	t.flushPasted()
	for _, c := range t.done {
		if t.pending -= 1 + len(c.calls); t.isMCP {
			t.saw(curl)
			t.addExchange(c.request, c.calls)
		}
	}
	in.keep(t.decoder)
	return err
}

// tail matches a pattern against the end of a line that has the hint there,
// and returns what stands before the match, then its groups.
func tail(pattern *regexp.Regexp, hint string, line []byte) (before []byte, groups []string) {
	from := max(0, len(line)-1024)
	if !bytes.Contains(line[from:], []byte(hint)) {
		return line, nil
	}
	if groups = pattern.FindStringSubmatch(string(line[from:])); groups == nil {
		return line, nil
	}
	return line[:len(line)-len(groups[0])], groups
}

// plain removes colours.
func plain(line []byte) []byte {
	if bytes.IndexByte(line, 0x1b) < 0 {
		return line
	}
	return colour.ReplaceAll(line, nil)
}

// hasTraceTime spares most lines the search for the stamp of --trace-time.
func hasTraceTime(line []byte) bool {
	const stamp = len("15:04:05.000000")
	for i := max(stamp, len(line)-1024); i+2 < len(line); i++ {
		if line[i] == ' ' && line[i+2] == ' ' && line[i-7] == '.' && line[i-10] == ':' {
			return true
		}
	}
	return false
}

func (t *transcript) read(line []byte, whole bool) {
	t.cut = !whole
	if line = plain(line); t.open == nil && !bytes.Contains(line, []byte("HTTP/")) {
		t.loose(line)
		return
	}
	if bytes.Contains(line, []byte("--:--")) || bytes.Contains(line, []byte("0:00:")) || bytes.Contains(line, []byte("load  ")) || bytes.Contains(line, []byte("% Total")) {
		if line = curlMeter.ReplaceAll(line, nil); len(line) == 0 {
			return
		}
	}
	if hasTraceTime(line) {
		line = traceTime.ReplaceAll(line, []byte("$1"))
	}
	line = bytes.TrimRight(line, "\r \t")
	if before, m := tail(requestLine, " HTTP/", line); m != nil {
		t.content(before, false)
		t.finish()
		target, _ := url.Parse(m[2])
		t.open = &call{verbose: true, method: m[1], target: target, request: http.Header{}}
		return
	}
	if before, m := tail(statusLine, "HTTP/", line); m != nil && (t.open != nil || len(bytes.TrimSpace(before)) == 0 || m[1] != "") {
		t.content(before, false)
		status, _ := strconv.Atoi(m[3])
		t.beginResponse(status, m[1] != "")
		return
	}
	c := t.open
	switch {
	case c == nil:
		t.loose(line)
		return
	case c.verbose && bytes.HasPrefix(line, []byte("* ")):
		return
	case c.state == inBody:
		hint := "* "
		if bytes.HasSuffix(line, []byte("]")) {
			hint = " bytes data]"
		}
		before, noise := tail(curlNoise, hint, line)
		t.content(before, noise == nil)
		return
	}
	if c.state == inEcho {
		if len(line) == 0 {
			c.state = inBody
		}
		return
	}
	text, fields := line, c.header
	if c.verbose {
		marker := byte('<')
		if c.state == inRequest {
			marker, fields = '>', c.request
		}
		if len(line) == 0 || line[0] != marker {
			return
		}
		text = line[1:]
	}
	if name, value, ok := bytes.Cut(bytes.TrimSpace(text), []byte(":")); ok && !bytes.ContainsAny(name, ` "{<`) {
		if c.fields++; c.fields <= maxFields {
			fields.Add(string(name), string(bytes.TrimSpace(value)))
		}
	} else if c.state == inHeader {
		c.beginBody()
		t.content(bytes.TrimSpace(text), false)
	}
}

func (t *transcript) beginResponse(status int, verbose bool) {
	c := t.open
	// With -i, curl repeats what -v has shown: line by line on a terminal, and later into a pipe.
	if c != nil && c.verbose && !verbose && !c.echoed && (c.state == inHeader || c.seen.Response.Size == 0 && (status == c.status || status < http.StatusOK)) {
		if c.echoed = status >= http.StatusOK; c.state == inBody {
			c.state = inEcho
		}
		return
	}
	if c == nil || c.status >= http.StatusOK || c.verbose != verbose {
		t.finish()
		c = &call{verbose: verbose}
		t.open = c
	}
	c.state, c.status, c.header = inHeader, status, http.Header{}
}

func (c *call) beginBody() {
	c.state, c.seen = inBody, wire.Exchange{}
	c.seen.SetRequest(c.method, c.target, c.request)
	c.seen.SetResponse(c.status, c.header.Get("Content-Type"), c.header, true)
	c.seen.Blind = diag.Unseen // the body may have gone to a file, or be mixed with other output
}

// content takes text that is neither a header nor curl's own.
func (t *transcript) content(text []byte, endsLine bool) {
	c := t.open
	if c == nil {
		t.loose(text)
		return
	}
	if c.state != inBody {
		return
	}
	before, late := tail(lateHeader, ")", text)
	switch {
	case late != nil && c.late == nil && c.header.Get("Content-Length") == "":
		c.late, text = parseCalls([]byte(late[0])), before // a trailer or a closing comment
	case late != nil:
		t.loose([]byte(late[0]))
		text = before
	case len(text) > 0 && len(text) < 4096 && !bytes.Contains(text, []byte(`"jsonrpc"`)):
		t.loose(text)
	}
	if len(text) > 0 || endsLine && c.seen.Response.Size > 0 {
		_, _ = c.seen.Write(text)
		if endsLine {
			_, _ = c.seen.Write(newline)
		}
	}
}

// loose takes a line outside any exchange. One that starts with its only call
// continues the line before.
func (t *transcript) loose(line []byte) {
	calls := headerCalls(line)
	if len(calls) == 0 || bytes.Contains(line, stdouttraceKey) {
		t.flushPasted()
		t.otherOutput(line, t.cut)
		return
	}
	continues := len(calls) == 1 && bytes.HasPrefix(bytes.TrimSpace(line), []byte(calls[0].Kind.String()))
	if !continues || len(t.pasted) > headSize {
		t.flushPasted()
	}
	t.pasted = append(append(t.pasted, line...), ' ')
}

func (t *transcript) flushPasted() {
	if len(t.pasted) > 0 {
		t.logLine(t.pasted)
		t.pasted = t.pasted[:0]
	}
}

func (t *transcript) finish() {
	c := t.open
	if t.open = nil; c == nil || c.status < http.StatusOK || c.method == http.MethodConnect {
		return
	}
	if c.state < inBody {
		c.beginBody()
	}
	x := &c.seen
	calls := c.late
	if calls == nil {
		calls = wire.Calls(c.header[diag.HeaderName])
	}
	t.isMCP = t.isMCP || isMCP(x) || x.Response.Answered() || len(calls) > 0 || c.header[diag.InstanceHeaderName] != nil ||
		strings.Contains(c.request.Get("Accept"), "text/event-stream")

	t.clock = t.clock.Add(time.Microsecond)
	if date, err := http.ParseTime(c.header.Get("Date")); err == nil {
		t.clock = max(t.clock, diag.TimeOf(date))
	}
	r := diag.Request{Start: t.clock, End: t.clock, Flags: diag.Transcript}
	r.Instance = diag.ParseInstance([]byte(c.header.Get(diag.InstanceHeaderName)))
	x.Describe(&r)
	if length, err := strconv.ParseInt(c.header.Get("Content-Length"), 10, 64); err == nil {
		r.BodySize = diag.SizeOf(length)
	}
	t.isMCP = t.isMCP || r.Outcome == diag.SessionNotFound
	if issued := diag.Pseudonym(x.Issued); issued != 0 && x.Session == "" && !t.issued[issued] {
		r.Method, t.issued[issued] = "initialize", true
	}
	if t.session = cmp.Or(r.Session, t.session); r.Session == 0 && c.request == nil && t.session != 0 {
		r.Session, r.Flags = t.session, r.Flags|diag.GuessedSession
	}
	t.done, t.pending = append(t.done, doneCall{r, calls}), t.pending+1+len(calls)
}
