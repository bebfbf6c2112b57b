package transport

import (
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// VersionRefused is the check for a server that does not negotiate its revision.
var VersionRefused = verdict.Check{
	Explanation: kind.Explanation{
		Kind: kind.VersionRefused, IsCause: true,
		Title: "initialize is refused when it names a newer revision",
		Meaning: "A server that lacks a client's revision should offer its own. This one answers with an error, so clients fail once they are upgraded. " +
			"Some send Mcp-Protocol-Version with initialize, and some do not. It is a warning.",
		Cure:  "Do not check Mcp-Protocol-Version on initialize, in the server or in a gateway. Answer with the newest revision that the server has.",
		Ready: "In go-sdk, leave SupportedProtocolVersions unset.",
	},
	Needs: []facts.Need{facts.Probe},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Observe: func(f *facts.Facts, report func(int32, verdict.Observation)) {
			// A refusal shows nothing on a server that also fails other handshakes.
			if slices.ContainsFunc(f.Admissions(), func(a facts.Admission) bool { return len(a.Refused) > 0 }) {
				return
			}
			for i, r := range f.Scripted() {
				if index.Has(r, index.TooNew) && r.Outcome == diag.Error && facts.BlameOf(r) == facts.OnRequest {
					report(i, verdict.Observation{Actor: i, Mild: true})
				}
			}
		},
		Rivals: []verdict.Rival[int32]{{Cause: kind.VersionRefused, Claim: "The server refuses a revision that it should negotiate."}},
		Tell:   saying("was refused when it named a newer revision, and works otherwise"),
	}},
}
