package transport

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
)

// clue is an error that says more than that a request failed, and so has a cure of its own. Zero means none.
type clue int

// The clues, from the least telling to the most. The most telling becomes the witness.
const (
	clientGaveUp clue = iota + 1
	wrongPath
	neverStarted
	tooLarge
	notAcceptable
)

var cures = map[clue]string{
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

// clues returns a function that finds the clue in a request's error.
func clues(f *facts.Facts) func(*diag.Request) clue {
	initializes, crashes := f.Totals["initialize"], 0
	for _, r := range f.Notable() {
		if r.Method == "initialize" && isCrash(r) {
			crashes++
		}
	}
	return func(r *diag.Request) clue {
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
