package transport

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// These errors say more than that a request failed. Each is the Clarity of its
// observations, so that the most telling becomes the witness, and picks the cure.
const (
	clientGaveUp = iota + 1
	wrongPath
	neverStarted
	tooLarge
	notAcceptable
)

var cures = map[int]string{
	clientGaveUp: "Raise the client's read timeout above the time that the tool needs. Or make the tool faster, and have it report progress meanwhile. " +
		"If the tool should have been done by then, look for the call in the server's log.",
	wrongPath: "Check the URL's path. Try / and /mcp. An app that is mounted under /mcp may serve /mcp/mcp.",
	neverStarted: "Look in the server's log for the error. A Python app that is mounted in another fails like this if its lifespan never ran. " +
		"The outer app's lifespan must then enter session_manager.run(). With FastMCP, pass it the MCP app's lifespan.",
	tooLarge: "Raise the limit on a request's body, or send smaller arguments. " +
		"It is client_max_body_size in nginx, 1 MB by default, and the limit option of express.json, 100 kB by default.",
	notAcceptable: "The client must send Accept: application/json, text/event-stream on every POST, notifications included. " +
		"If it does, have every gateway pass that header unchanged.",
}

// clarities returns a function that says which of the telling errors a request got, or zero.
func clarities(f *facts.Facts) func(*diag.Request) int {
	initializes, crashes := f.Totals["initialize"], 0
	for _, r := range f.Notable() {
		if r.Method == "initialize" && isCrash(r) {
			crashes++
		}
	}
	return func(r *diag.Request) int {
		switch {
		case r.Status == http.StatusNotAcceptable:
			return notAcceptable
		case r.Status == http.StatusRequestEntityTooLarge:
			return tooLarge
		case r.Method == "initialize" && isCrash(r) && crashes >= initializes:
			return neverStarted
		case r.Method == "initialize" && r.Status == http.StatusNotFound:
			return wrongPath
		case abandoned(r):
			return clientGaveUp
		}
		return 0
	}
}

// abandoned reports whether a real client stopped waiting for a tool that was still running.
func abandoned(r *diag.Request) bool {
	return r.Method == "tools/call" && r.Reason == diag.NoResponse && r.Stream != nil && r.Stream.Ending == diag.Left && !index.Has(r, index.Scripted)
}

// cureOr advises the cure of a telling error, and else the given one with its limits.
func cureOr(cure, limits string) func(verdict.Observation) (string, string) {
	return func(o verdict.Observation) (string, string) {
		if o.Clarity != 0 {
			return cures[o.Clarity], ""
		}
		return cure, limits
	}
}
