package wire

import (
	"strings"

	"github.com/mcpdiag/mcpdiag/diag"
)

// IsMCP reports whether the exchange is MCP: a POST of JSON-RPC, or a GET or
// DELETE with MCP's headers. It judges a POST by the bytes written to x.Request
// so far.
func (x *Exchange) IsMCP() bool {
	switch x.Verb {
	case diag.POST:
		return x.Request.isJSONRPC()
	case diag.GET, diag.DELETE:
		return x.HasMCPHeaders()
	default:
		return false
	}
}

// HasMCPHeaders reports whether the request or the response names a session or
// a protocol revision. It is the only sign where a recording lacks the body.
func (x *Exchange) HasMCPHeaders() bool {
	return x.Session != "" || x.Issued != "" || x.Version != ""
}

// IsMCPMethod reports whether a JSON-RPC method is in one of MCP's namespaces.
func IsMCPMethod(method string) bool {
	namespace, _, nested := strings.Cut(method, "/")
	switch namespace {
	case "initialize", "ping":
		return !nested
	case "completion", "elicitation", "logging", "notifications", "prompts", "resources",
		"roots", "sampling", "server", "subscriptions", "tasks", "tools":
		return nested
	}
	return false
}

// LooksLikeMCP is [Exchange.IsMCP] for a request that was recorded without its
// headers and body. One whose HTTP method is unknown gets the benefit of the doubt.
func LooksLikeMCP(r *diag.Request) bool {
	return r.Method != "" || r.Session != 0 || r.Verb == 0 || r.Step != 0 || r.Lost()
}
