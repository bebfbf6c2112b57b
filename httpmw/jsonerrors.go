package httpmw

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// JSONErrors makes failures reach an MCP client as JSON-RPC errors. It acts on a
// POST of JSON-RPC, and on a GET or DELETE with MCP's headers. All other traffic
// passes untouched, so it may wrap a whole mux.
//
//   - An error that is not JSON, whatever its label, keeps its status and
//     headers, and gets a JSON-RPC body with none of the page's text.
//   - A panic before the first byte becomes a 500, and is logged.
//   - A request answered with an empty 202 or 200, or a POST answered with an
//     HTML page, gets a 200 with an error, so that the client fails at once.
//   - JSON-RPC that is labelled as HTML, as PHP does by default, keeps its body
//     and is labelled as JSON. So is a JSON-RPC error under any other label.
//
// JSON, event streams, redirects and the 202 to a notification pass untouched.
// [NewHandler] records the original outcome, inside or outside. Of the options,
// only [WithLogger] and [WithFilter] apply.
func JSONErrors(next http.Handler, opts ...Option) http.Handler {
	c := guardConfig(opts)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g := &guard{r: r}
		g.w, g.ctx = writer{next: w, in: g, body: &g.body}, layer[guard]{r.Context(), g}
		g.seen.SetRequest(r.Method, r.URL, r.Header)
		if r.Method != http.MethodPost && !g.seen.IsMCP() || c.filtersOut(r) {
			next.ServeHTTP(w, r)
			return
		}
		inner := r.WithContext(&g.ctx)
		g.body.seen = &g.seen.Request
		g.body.tap(w, inner)
		defer func() {
			handBack(r, inner)
			cause := recover()
			if cause == nil {
				g.finish(false)
				return
			}
			if cause == http.ErrAbortHandler || !g.finish(true) { //nolint:errorlint // net/http compares it the same way
				panic(cause)
			}
			// The value may quote a key or a session, so only its type is logged.
			cmp.Or(c.logger, slog.Default()).ErrorContext(r.Context(), "MCP handler panicked",
				"type", fmt.Sprintf("%T", cause), "stack", string(debug.Stack()))
		}()
		next.ServeHTTP(g.w.expose(), inner)
	})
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
		responses[i] = response{Version: "2.0", Error: f}
		if i < len(ids) {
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
