package transport

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/wire"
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
	clientGaveUp: "Raise the client's read timeout above the time that the tool needs. " +
		"Or make the tool faster, and have it report progress while it runs. " +
		"If the tool should have finished by then, look for the call in the server's log.",
	wrongPath: "Check the path in the URL. " + wire.PathAdvice,
	neverStarted: "Look in the server's log for the error. " +
		"If a Python server logs \"Task group is not initialized\", the MCP app is mounted in another app that never started it. " +
		"Make the outer app's lifespan enter session_manager.run(). With FastMCP, create the outer app with lifespan=mcp_app.lifespan.",
	tooLarge: "Raise the limit on the size of a request's body, or send smaller arguments. " +
		"In nginx, the setting is client_max_body_size, and its default is 1 MB. " +
		"In Express, it is the limit option of express.json, and its default is 100 kB.",
	notAcceptable: "The client must send Accept: application/json, text/event-stream on every POST, notifications included. " +
		"If it already does, make every gateway pass that header on unchanged.",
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
