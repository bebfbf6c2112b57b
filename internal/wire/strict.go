package wire

import (
	"net/http"

	"github.com/mcpdiag/mcpdiag/diag"
)

// judgeAnswer judges a 2xx that holds a result for each call, as strictly as the official clients read it.
func (x *Exchange) judgeAnswer() (diag.Outcome, diag.Reason) {
	flaw := x.flaw()
	switch {
	case flaw == diag.UnfinishedEvent && x.resumable():
		return 0, diag.Resumable
	case flaw != 0:
		return diag.Error, flaw
	case x.Response.Failure.ToolError:
		return diag.OK, diag.ToolError
	}
	return diag.OK, 0
}

// flaw returns why a client would not take the results, or zero.
func (x *Exchange) flaw() diag.Reason {
	m, b := &x.Request.Message, &x.Response
	switch {
	case b.status == http.StatusAccepted:
		return diag.AnsweredAs202
	case b.undelivered == diag.ForeignEvent, b.undelivered != 0 && x.Blind == 0:
		return b.undelivered
	case b.content == 0 && x.Blind == 0 && !b.scanner.shallow:
		return diag.NoContentType
	case b.nullError:
		return diag.NullError
	// A server of an earlier revision may answer server/discover, to say which ones it has.
	case x.Version != m.Version || m.Version < Sessionless || m.Method == "initialize" || m.Method == "server/discover":
		return 0
	case b.untyped:
		return diag.NoResultType
	case b.uncacheable && isCacheable(m.Method):
		return diag.NoCacheHints
	}
	return 0
}

// resumable reports whether the response is a stream that the client may ask the server to continue.
func (x *Exchange) resumable() bool {
	return x.Response.events.sawID && max(x.Version, x.Request.Message.Version) < Sessionless
}

// isCacheable reports whether 2026-07-28 demands ttlMs and cacheScope in a method's result.
func isCacheable(method string) bool {
	switch method {
	case "tools/list", "prompts/list", "resources/list", "resources/templates/list", "resources/read":
		return true
	}
	return false
}
