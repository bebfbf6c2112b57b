package httpmw

import (
	"bytes"
	"net/http"
	"strconv"
	"sync"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// maxBlank is how much white space is held while the first real byte is awaited.
const maxBlank = 1024

// cure is the outcome that JSONErrors hid from the client.
type cure struct {
	outcome diag.Outcome
	reason  diag.Reason
}

type guardState uint8

const (
	undecided guardState = iota
	pending              // the status is held until the body shows what it is
	replacing            // the body is swallowed
	passing
	ended
)

// guard holds back the responses that JSONErrors replaces.
type guard struct {
	r    *http.Request
	ctx  layer[guard]
	w    writer
	body body

	mu    sync.Mutex // guards the rest
	state guardState
	blank []byte // written while pending
	seen  wire.Exchange
}

// holding reports whether the headers are still unsent. It works on nil.
func (g *guard) holding() bool {
	if g == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state < passing
}

// decide sees the status, unless one came before.
func (g *guard) decide(status int) {
	if g.state != undecided {
		return
	}
	h := g.w.Header()
	g.seen.SetResponse(status, wire.First(h, "Content-Type"), h, false)
	if wire.Encoded(h) {
		g.seen.Blind = diag.Compressed
	}
	content, failed := g.seen.Response.Content(), status >= http.StatusBadRequest
	switch {
	case content == diag.EventStream && status != http.StatusAccepted:
		g.pass()
	case failed && content != diag.JSON:
		g.state = replacing
	case failed && g.r.Method != http.MethodHead:
		g.state = pending
	case g.seen.Verb != diag.POST || status >= http.StatusMultipleChoices || status < http.StatusOK:
		g.pass()
	default:
		g.state = pending
	}
}

// inspect settles a pending response by the start of its body.
func (g *guard) inspect(start []byte) {
	content, status := g.seen.Response.Content(), g.seen.Response.Status()
	var replace bool
	switch {
	case g.seen.Blind == diag.Compressed:
		replace = content == diag.HTML
	case start[0] == '{' || start[0] == '[':
		if content == diag.HTML {
			g.w.Header().Set("Content-Type", "application/json")
		}
	case status >= http.StatusBadRequest || content == diag.HTML:
		replace = true
	case content == diag.JSON && start[0] == '<', content == 0 && diag.ParseContent(http.DetectContentType(start)) == diag.HTML:
		replace = true
	case status == http.StatusAccepted: // with a body such as "Accepted"
		replace = g.body.message().HasID && !g.seen.OldTransport
	}
	if g.state = replacing; !replace {
		g.pass()
	}
}

func (g *guard) pass() {
	g.state = passing
	if g.w.next.WriteHeader(g.seen.Response.Status()); len(g.blank) > 0 {
		_, _ = g.w.next.Write(g.blank) // the next write reports a failure
	}
}

func (g *guard) writeHeader(status int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !informational(status) {
		g.decide(status)
	} else if g.state == undecided {
		g.w.next.WriteHeader(status)
	}
}

func (g *guard) Write(p []byte) (int, error) {
	if g.admit(p) {
		return g.w.next.Write(p)
	}
	return len(p), nil
}

// admit reports whether p goes to the client.
func (g *guard) admit(p []byte) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.decide(http.StatusOK); g.state == pending {
		switch start := bytes.TrimLeft(p, " \t\r\n\ufeff"); {
		case len(start) > 0:
			g.inspect(start)
		case len(g.blank)+len(p) > maxBlank:
			g.pass()
		default:
			g.blank = append(g.blank, p...)
		}
	}
	if g.state == replacing {
		_, _ = g.seen.Write(p)
	}
	return g.state == passing
}

func (g *guard) flush() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.decide(http.StatusOK); g.state != pending {
		return g.state == passing
	}
	length := wire.First(g.w.Header(), "Content-Length")
	switch status := g.seen.Response.Status(); {
	case status == http.StatusAccepted && (length == "" || length == "0"):
		// Nothing will follow, and the handler may run on for long.
		g.conclude()
		return true
	case status < http.StatusBadRequest && status != http.StatusAccepted && g.seen.Response.Content() != diag.HTML:
		g.pass()
	}
	return g.state == passing
}

func (g *guard) hijacked() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state = passing
}

// finish reports whether the response was still there to be written.
func (g *guard) finish(panicked bool) bool {
	holding := g.holding()
	if g.body.finish(holding); !holding {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if panicked {
		g.replace(http.StatusInternalServerError, cure{diag.Error, diag.Panic})
		return true
	}
	if g.decide(http.StatusOK); g.state != passing {
		g.conclude()
	}
	return true
}

// conclude sends a held response, or its replacement.
func (g *guard) conclude() {
	g.body.mu.Lock()
	outcome, reason := g.seen.Judge()
	g.body.mu.Unlock()
	switch status := g.seen.Response.Status(); {
	case status >= http.StatusBadRequest:
		g.replace(status, cure{outcome, reason})
	case outcome == diag.Dropped && g.r.Context().Err() == nil, outcome != diag.OK && g.state == replacing:
		g.replace(http.StatusOK, cure{outcome, reason})
	case g.state == replacing: // a page in answer to a notification
		g.dropBodyHeaders()
		g.blank = nil
		g.pass()
	default:
		if g.seen.Response.Content() == diag.HTML {
			g.w.Header().Del("Content-Type")
		}
		g.pass()
	}
}

func (g *guard) dropBodyHeaders() {
	for _, name := range []string{"Content-Type", "Content-Length", "Content-Encoding", "Content-Disposition",
		"Content-Range", "Etag", "Last-Modified", "Transfer-Encoding"} {
		g.w.Header().Del(name)
	}
}

func (g *guard) replace(status int, was cure) {
	g.state = ended
	if x := around[exchange](g.r.Context()); x != nil {
		x.update(func() { x.cured = was })
	}
	g.body.mu.Lock()
	// The official Go client starts a new session only after a 404 that echoes no id.
	ids := g.seen.Request.CallIDs()
	if was.outcome == diag.SessionNotFound || status == http.StatusNotFound && g.seen.Session != "" {
		ids = nil
	}
	batch := g.seen.Request.IsBatch() && len(ids) > 0
	g.body.mu.Unlock()

	body := errorBody(ids, batch, status, was)
	g.dropBodyHeaders()
	g.w.Header().Set("Content-Type", "application/json")
	g.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	g.w.next.WriteHeader(status)
	_, _ = g.w.next.Write(body) // the client may have gone
}
