package httpmw

import (
	"bytes"
	"net/http"
	"path"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/wire"
)

// route is what is known of a request's path. A client can send a session id and
// a JSON-RPC body anywhere, so only the server's side shows the MCP endpoint.
type route uint8

const (
	unproven  route = iota // the reply will have to show it
	endpoint               // an initialize was served here
	elsewhere              // initialize is served on other paths
)

func (x *exchange) enterRoute(r *http.Request) {
	if r.URL != nil {
		x.path = r.URL.Path
	}
	anywhere, here := x.layouts.IssuesIDs(x.path)
	switch {
	case here:
		x.route = endpoint
	case anywhere && wire.First(r.Header, wire.SessionHeader) != "": // the older SSE transport has paths of its own
		x.route = elsewhere
		x.recorder.LeaveRoute()
	}
}

// settleRoute judges an unproven route by a reply that issues no id. It needs x.mu.
func (x *exchange) settleRoute(method string, status int, body []byte) {
	switch {
	case x.route != unproven:
	case !x.repliesLikeMCP(status, body):
		x.recorder.LeaveRoute()
	case method == "initialize" && status == http.StatusOK && x.seen.Session == "":
		x.layouts.SawStateless()
	}
}

func (x *exchange) repliesLikeMCP(status int, body []byte) bool {
	content := x.seen.Response.Content()
	switch {
	case bytes.HasPrefix(body, []byte(`{"jsonrpc"`)), x.seen.Verb == diag.POST && content == diag.EventStream:
		return true
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status/100 == 3:
		return false
	case x.path == "/" || x.path == "":
		return status != http.StatusOK || content != diag.HTML
	}
	switch path.Base(x.path) {
	case "mcp", "sse", "message", "messages":
		return true
	}
	return x.recorder.Reloaded() // as a session is, and a user's record is not
}
