package httpmw

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// JSONErrors makes failures reach the client as JSON-RPC errors:
//
//   - An error that is not JSON keeps its status and headers, and gets a
//     JSON-RPC body with none of the page's text.
//   - A panic before the first byte becomes a 500, and is logged.
//   - A request answered with an empty 202 or 200, or a POST answered with an
//     HTML page, gets a 200 with an error, so that the client fails at once.
//
// JSON, event streams, redirects and the 202 to a notification pass untouched.
// [NewHandler] records the original outcome, inside or outside. Of the options,
// only [WithLogger] applies.
func JSONErrors(next http.Handler, opts ...Option) http.Handler {
	logger := newConfig(opts).logger
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g := &guard{w: w, r: r}
		g.seen.SetRequest(r.Method, r.URL, r.Header)
		inner := *r
		g.body.tap(&inner, &g.seen.Request)
		defer func() {
			r.MultipartForm, r.Pattern = inner.MultipartForm, inner.Pattern
			cause := recover()
			if cause == nil {
				g.finish(false)
				return
			}
			if cause == http.ErrAbortHandler || !g.finish(true) { //nolint:errorlint // net/http compares it the same way
				panic(cause)
			}
			// The value may quote a key or a session, so only its type is logged.
			cmp.Or(logger, slog.Default()).ErrorContext(r.Context(), "MCP handler panicked",
				"type", fmt.Sprintf("%T", cause), "stack", string(debug.Stack()))
		}()
		next.ServeHTTP(intercept(w, g), &inner)
	})
}

// cure is the outcome that JSONErrors hid from the client.
type cure struct {
	outcome diag.Outcome
	reason  diag.Reason
}

type guardState uint8

const (
	undecided guardState = iota
	pending              // the status is held until it shows whether a body follows
	replacing            // the body is swallowed
	passing
	ended
)

// guard holds back the responses that JSONErrors replaces.
type guard struct {
	w    http.ResponseWriter
	r    *http.Request
	body body

	mu    sync.Mutex
	state guardState
	seen  wire.Exchange
}

// decide sees the status, and the first bytes if it came with them. It needs g.mu.
func (g *guard) decide(status int, first []byte) {
	h := g.w.Header()
	contentType := wire.First(h, "Content-Type")
	if contentType == "" && len(first) > 0 {
		contentType = http.DetectContentType(first)
	}
	g.seen.SetResponse(status, contentType, h, false)
	content, post := g.seen.Response.Content(), g.seen.Verb == diag.POST
	switch {
	case status >= http.StatusBadRequest && (content == diag.JSON || content == diag.EventStream):
		g.pass()
	case status >= http.StatusBadRequest:
		g.state = replacing
	case !post || status >= http.StatusMultipleChoices || status < http.StatusOK:
		g.pass()
	case content == diag.EventStream && status != http.StatusAccepted:
		g.pass()
	default:
		g.state = pending
	}
}

func (g *guard) pass() {
	g.state = passing
	g.w.WriteHeader(g.seen.Response.Status())
}

func (g *guard) writeHeader(status int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.state != undecided:
	case informational(status):
		g.w.WriteHeader(status)
	default:
		g.decide(status, nil)
	}
}

func (g *guard) Write(p []byte) (int, error) {
	g.mu.Lock()
	if g.state == undecided {
		g.decide(http.StatusOK, p)
	}
	if g.state == pending && len(p) > 0 {
		content := g.seen.Response.Content()
		if content == 0 {
			content = diag.ParseContent(http.DetectContentType(p))
		}
		// PHP labels all output as HTML unless told otherwise, JSON included.
		if g.state = replacing; content != diag.HTML || p[0] == '{' || p[0] == '[' {
			g.pass()
		}
	}
	if g.state == passing {
		g.mu.Unlock()
		return g.w.Write(p)
	}
	defer g.mu.Unlock()
	if g.state == replacing && !wire.Encoded(g.w.Header()) {
		_, _ = g.seen.Write(p)
	}
	return len(p), nil
}

func (g *guard) flush() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state == undecided {
		g.decide(http.StatusOK, nil)
	}
	if g.state != pending {
		return g.state == passing
	}
	if g.seen.Response.Status() == http.StatusAccepted {
		// Nothing will follow, and the handler may run on for long.
		g.conclude()
		return true
	}
	if g.seen.Response.Content() != diag.HTML {
		g.pass()
	}
	return g.state == passing
}

func (g *guard) hijacked() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state = ended
}

// finish reports whether the response was still there to be written.
func (g *guard) finish(panicked bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state == undecided && !panicked {
		g.decide(http.StatusOK, nil)
	}
	switch {
	case g.state == passing || g.state == ended:
		return false
	case panicked:
		g.body.catchUp(g.w, g.r)
		g.replace(http.StatusInternalServerError, cure{diag.Error, diag.Panic})
	default:
		g.conclude()
	}
	return true
}

// conclude sends a held response, or its replacement.
func (g *guard) conclude() {
	g.body.catchUp(g.w, g.r)
	g.body.mu.Lock()
	outcome, reason := g.seen.Judge()
	g.body.mu.Unlock()
	switch status := g.seen.Response.Status(); {
	case status >= http.StatusBadRequest:
		g.replace(status, cure{outcome, reason})
	case outcome == diag.Dropped && g.r.Context().Err() == nil, outcome != diag.OK && g.state == replacing:
		g.replace(http.StatusOK, cure{outcome, reason})
	default:
		if h := g.w.Header(); g.seen.Response.Content() == diag.HTML || g.state == replacing {
			h.Del("Content-Type")
			h.Del("Content-Length")
		}
		swallowing := g.state == replacing
		if g.pass(); swallowing {
			g.state = ended
		}
	}
}

func (g *guard) replace(status int, was cure) {
	g.state = ended
	if x, ok := g.r.Context().Value(exchangeKey{}).(*exchange); ok {
		x.mu.Lock()
		x.cured = was
		x.mu.Unlock()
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
	h := g.w.Header()
	for _, name := range []string{"Content-Encoding", "Content-Disposition", "Content-Range", "Etag", "Last-Modified", "Transfer-Encoding"} {
		h.Del(name)
	}
	h.Set("Content-Type", "application/json")
	h.Set("Content-Length", strconv.Itoa(len(body)))
	g.w.WriteHeader(status)
	_, _ = g.w.Write(body) // the client may have gone
}

func errorBody(ids []json.RawMessage, batch bool, status int, was cure) []byte {
	type failure struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
	type response struct {
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   failure         `json:"error"`
	}
	f := failure{wire.CodeInternal, cmp.Or(http.StatusText(status), "Error")}
	switch {
	case was.outcome == diag.SessionNotFound:
		f.Message = "Session not found"
	case was.reason == diag.SessionRequired:
		f.Message = "Missing session ID"
	case status == http.StatusOK:
		f.Message = wire.DroppedMessage
		if was.outcome != diag.Dropped {
			f.Message = "The server answered with a web page"
		}
	}
	if status >= http.StatusBadRequest && status < http.StatusInternalServerError {
		f.Code = wire.CodeInvalidRequest
	}
	responses := make([]response, max(1, len(ids)))
	for i := range responses {
		if responses[i] = (response{Version: "2.0", Error: f}); i < len(ids) {
			responses[i].ID = ids[i]
		}
	}
	var value any = responses[0]
	if batch {
		value = responses
	}
	body, err := json.Marshal(value)
	if err != nil { // an id that is not valid JSON
		return errorBody(nil, false, status, was)
	}
	return body
}
