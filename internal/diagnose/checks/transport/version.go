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
		Meaning: "A client names its revision of the protocol in initialize. " +
			"A server that does not speak that revision should offer one that it does speak. " +
			"This server answers with an error instead, so clients may start to fail when they are upgraded. " +
			"Only some clients send Mcp-Protocol-Version with initialize, so not all may be affected. The finding is a warning.",
		Cure: "Do not check the Mcp-Protocol-Version header on initialize, either in the server or in a gateway. " +
			"Answer with the newest revision that the server speaks.",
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
