package curl

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/decode/intake"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

type callState uint8

const (
	inRequest callState = iota
	inHeader
	inBody
	inEcho // the header again, as -i prints it beside -v
)

const (
	// callWork is the cost of judging a call, in the terms of Batch.Scanned.
	callWork = 128
	// issuedBytes is the memory of an entry in transcript.issued.
	issuedBytes = 48
)

// call is the exchange in hand.
type call struct {
	state           callState
	verbose, echoed bool
	hasRequest      bool // -v has shown it
	method          string
	target          url.URL
	request, header http.Header
	status          int
	seen            wire.Exchange
	late            diag.Line // from a trailer or a closing comment
}

func (t *transcript) beginCall(verbose bool) *call {
	c := &t.spare
	clear(c.request)
	clear(c.header)
	*c = call{verbose: verbose, request: c.request, header: c.header}
	t.open = c
	return c
}

// fields returns the header that is being read.
func (c *call) fields() http.Header {
	if c.state == inRequest {
		return c.request
	}
	return c.header
}

// isEcho reports whether a plain status line repeats what -v has shown. With
// -i, curl does so line by line on a terminal, and later into a pipe.
func (c *call) isEcho(status int) bool {
	beforeBody := c.seen.Response.Size == 0 && (status == c.status || status < http.StatusOK)
	return c.verbose && !c.echoed && (c.state == inHeader || beforeBody)
}

func (c *call) beginBody() {
	c.state, c.seen = inBody, wire.Exchange{}
	var target *url.URL
	if c.hasRequest {
		target = &c.target
	}
	c.seen.SetRequest(c.method, target, c.request)
	c.seen.SetResponse(c.status, wire.First(c.header, "Content-Type"), c.header, true)
	c.seen.Blind = diag.Unseen // the body may have gone to a file, or be mixed with other output
}

// suggestsMCP stands in for wire's test, which needs the request's body.
func (c *call) suggestsMCP(r *diag.Request) bool {
	return c.seen.HasMCPHeaders() || c.seen.Response.Answered() || r.Instance != 0 || r.Outcome == diag.SessionNotFound ||
		strings.Contains(wire.First(c.request, "Accept"), "text/event-stream")
}

// isErrorPage reports whether an HTML error answered what may have been an MCP
// request. A gateway that sends one adds no sign of MCP, so the page counts
// without any. It is no such sign for the other calls.
func isErrorPage(r *diag.Request) bool {
	return r.Status >= http.StatusBadRequest && r.Content == diag.HTML && r.Verb <= diag.POST
}

// finishCall files the exchange in hand, if it got a response.
func (t *transcript) finishCall() {
	c := t.open
	t.open = nil
	if c == nil || c.status < http.StatusOK || c.method == http.MethodConnect {
		return
	}
	t.Scanned(callWork)
	if c.state < inBody {
		c.beginBody()
	}
	calls := c.late
	if calls == nil {
		calls = t.ParseCalls([]byte(wire.First(c.header, diag.HeaderName)))
	}
	r := t.describe(c)
	t.isMCP = t.isMCP || len(calls) > 0 || c.suggestsMCP(&r)
	if !t.isMCP && isErrorPage(&r) {
		t.Saw(format)
		t.AddRequest(r, nil)
		return
	}
	if !t.isMCP {
		t.undecided.Append(r)
		t.Hold(intake.RequestBytes)
		return
	}
	t.Saw(format)
	for _, earlier := range t.undecided.All() {
		t.AddRequest(*earlier, nil)
		if t.Step() != nil {
			break
		}
	}
	t.undecided = diag.List[diag.Request]{}
	t.AddRequest(r, calls)
}

func (t *transcript) describe(c *call) diag.Request {
	t.clock = t.clock.Add(time.Microsecond)
	date := wire.First(c.header, "Date")
	if date != "" && date != t.date {
		t.date = date
		if sent, err := http.ParseTime(date); err == nil {
			t.clock = max(t.clock, diag.TimeOf(sent))
		}
	}
	r := diag.Request{Start: t.clock, End: t.clock, Flags: diag.Transcript}
	r.Instance = diag.ParseInstance([]byte(wire.First(c.header, diag.InstanceHeaderName)))
	c.seen.Describe(&r)
	if c.status >= http.StatusBadRequest {
		t.Scanned(4 * int(min(c.seen.Response.Size, 512))) // a refusal's wording is matched several times
	}
	if length, err := strconv.ParseInt(wire.First(c.header, "Content-Length"), 10, 64); err == nil {
		r.BodySize = diag.SizeOf(length)
	}
	issued := diag.Pseudonym(c.seen.Issued)
	if issued != 0 && c.seen.Session == "" && !t.issued[issued] {
		r.Method, t.issued[issued] = "initialize", true
		t.Hold(issuedBytes)
	}
	t.session = cmp.Or(r.Session, t.session)
	if r.Session == 0 && !c.hasRequest && t.session != 0 {
		r.Session, r.Flags = t.session, r.Flags|diag.GuessedSession
	}
	return r
}
