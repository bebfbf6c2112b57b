package httpmw

import (
	"net/http"
	"strconv"
	"sync"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

const (
	// maxBlank is how much white space is held while the first real byte is awaited.
	maxBlank = 1024
	// maxHeld is how much of a body is kept in case it has to be sent after all.
	maxHeld = 1 << 20
)

// cure is the outcome that JSONErrors hid from the client.
type cure struct {
	outcome diag.Outcome
	reason  diag.Reason
}

type guardState uint8

const (
	undecided guardState = iota
	unsure               // the response is held until the request shows whether it is MCP
	pending              // the status is held until the body shows what it is
	suspect              // the body is held, in case it is JSON-RPC under another label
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
	held  []byte // written by the handler, and not yet sent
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
	g.state = g.stateByHeader()
	switch {
	case g.state == passing:
		g.pass()
	case !g.requestIsKnown():
		g.state = unsure
	case !g.isMCP():
		g.pass()
	}
}

// stateByHeader returns what the status and content type of an MCP response call for.
func (g *guard) stateByHeader() guardState {
	content, status := g.seen.Response.Content(), g.seen.Response.Status()
	failed := status >= http.StatusBadRequest
	switch {
	case content == diag.EventStream && status != http.StatusAccepted:
		return passing
	case failed && content != diag.JSON:
		return suspect
	case failed, g.seen.Verb == diag.POST && status >= http.StatusOK && status < http.StatusMultipleChoices:
		return pending
	}
	return passing
}

// requestIsKnown reports whether enough of the request has been read for isMCP to be certain.
func (g *guard) requestIsKnown() bool {
	g.body.mu.Lock()
	defer g.body.mu.Unlock()
	return g.body.next == nil || g.seen.IsMCP() || g.seen.Request.Ended()
}

// isMCP judges a request whose body could not be read by its headers.
func (g *guard) isMCP() bool {
	known := g.requestIsKnown()
	g.body.mu.Lock()
	defer g.body.mu.Unlock()
	return g.seen.IsMCP() || !known && g.seen.HasMCPHeaders()
}

// resolve ends the state unsure, with what is known of the request by now.
func (g *guard) resolve() {
	if g.state != unsure {
		return
	}
	if !g.isMCP() {
		g.pass()
		return
	}
	held := g.held
	g.state, g.held = g.stateByHeader(), nil
	if g.take(held) {
		_, _ = g.w.next.Write(held) // the next write reports a failure
	}
}

// inspect settles a pending response by the start of its body.
func (g *guard) inspect(start []byte) {
	content, status := g.seen.Response.Content(), g.seen.Response.Status()
	var replace bool
	switch {
	case g.seen.Blind == diag.Compressed:
		if content == diag.HTML && (status >= http.StatusBadRequest || gzipped(g.w.Header())) {
			g.state = suspect
			return
		}
	case opensJSON(start):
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
	if replace {
		g.state = replacing
	} else {
		g.pass()
	}
}

func (g *guard) pass() {
	g.state = passing
	g.w.next.WriteHeader(g.seen.Response.Status())
	if len(g.held) > 0 {
		_, _ = g.w.next.Write(g.held) // the next write reports a failure
	}
	g.held = nil
}

// settle ends the state suspect. It sends the held body as JSON if keep accepts its text.
func (g *guard) settle(keep func(text []byte) bool) {
	if keep(plainText(g.held, g.w.Header())) {
		g.w.Header().Set("Content-Type", "application/json")
		g.pass()
		return
	}
	_, _ = g.seen.Write(g.held)
	g.state, g.held = replacing, nil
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
	g.decide(http.StatusOK)
	if g.state == unsure && len(g.held)+len(p) > maxHeld {
		g.resolve()
	}
	return g.take(p)
}

// take holds or swallows p, or reports that it goes to the client.
func (g *guard) take(p []byte) bool {
	if g.state == pending {
		switch start := trimBlank(p); {
		case len(start) > 0:
			g.inspect(start)
		case len(g.held)+len(p) > maxBlank:
			g.pass()
		}
	}
	switch g.state {
	case passing:
		return true
	case replacing:
		_, _ = g.seen.Write(p)
	case unsure, pending, suspect:
		g.held = append(g.held, p...)
	case undecided, ended:
	}
	if g.state == suspect && len(g.held) > maxHeld {
		g.settle(opensJSON)
	}
	return false
}

func (g *guard) flush() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.decide(http.StatusOK)
	g.resolve()
	if g.state != pending {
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

// finish sends what is held, and reports whether it could answer for a panic.
func (g *guard) finish(panicked bool) bool {
	holding := g.holding()
	g.body.finish(holding)
	if !holding {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if panicked {
		if !g.isMCP() {
			return false
		}
		g.replace(http.StatusInternalServerError, cure{diag.Error, diag.Panic})
		return true
	}
	g.decide(http.StatusOK)
	g.resolve()
	if g.state == suspect {
		g.settle(isResponse)
	}
	if g.state != passing {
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
		g.held = nil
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
	x := around[exchange](g.r.Context())
	if x != nil {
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
