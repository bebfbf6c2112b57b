// Package client holds the checks on how a real client keeps to the protocol.
// They need a recording that was made beside the client, and never look at a probe's requests.
package client

import (
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// JSON-RPC error codes. The last three came with revision 2026-07-28.
const (
	codeInvalidRequest     = -32600
	codeInvalidParams      = -32602
	codeHeaderMismatch     = -32020
	codeMissingCapability  = -32021
	codeUnsupportedVersion = -32022
)

var needs = []facts.Need{facts.ClientTraffic}

// recordAnew is the step that settles what a recording may have missed.
const recordAnew = "Start mcpdiag proxy, and then start this client alone. Let it try twice before you stop the proxy."

// unrecorded is the rival of a pattern that rests on a request being absent.
func unrecorded[T any](request string) verdict.Rival[T] {
	return verdict.Rival[T]{
		Nature: verdict.Innocent, Claim: "The client sent " + request + ", and sampling dropped it.",
		Weigh: func(f *facts.Facts, _ T) verdict.Weight {
			if f.Clients.SkipsIDs {
				return verdict.Open(recordAnew)
			}
			return verdict.RuledOut("A proxy or a browser records every request.").Assuming("Nothing was taken out of the recording afterwards.")
		},
	}
}

// show makes an exhibit of a request. One that is zero is left out of the witness.
func show(r index.Sent, note string) verdict.Exhibit {
	if r.Request == nil {
		return verdict.ShowRequest(index.None, "")
	}
	return verdict.ShowRequest(r.Actor, note)
}
