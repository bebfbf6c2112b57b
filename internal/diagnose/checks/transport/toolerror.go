package transport

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks/settle"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/kind"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// ToolError is the check for tools that fail.
var ToolError = verdict.Check{
	Explanation: kind.Explanation{
		Kind:  kind.ToolError,
		Title: "Tool calls ended in isError",
		Meaning: "A tool returned a result with isError set. Tools reject bad input in this way, so a few such results are only a warning. " +
			"The finding is an error if most calls of one tool fail, or if a cause in the report explains the failures. " +
			"It is always an error in a probe, which takes your arguments to be valid.",
		Cure: "Look in the server's log for the tool's error. " +
			"If this was a probe, check the values of --tool and --args.",
	},
	Needs: []facts.Need{facts.Outcomes},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Tier:    verdict.Symptom,
		Observe: requestsThat(func(_ *facts.Facts, _ int32, r *diag.Request) bool { return r.Reason == diag.ToolError }),
		Rivals: []verdict.Rival[int32]{
			{Cause: kind.ToolError, Claim: "The tool is broken."},
			{Nature: verdict.Innocent, Claim: "The input was bad, and the tool was right to reject it.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
				r := f.Request(i)
				tool := f.FailuresOf(r).Tools[r.Tool]
				switch {
				case index.Has(r, index.Scripted):
					return verdict.RuledOut("You gave the probe these arguments, so it takes them to be valid.")
				case tool == nil:
					return verdict.Open(settle.ServerLog)
				case policy.Most(tool.Rate()):
					return verdict.Unlikely(settle.ServerLog)
				}
				return verdict.LikelyIf(!policy.Widespread(tool.Rate()), settle.ServerLog)
			}},
		},
		Tell: saying("got a result with isError"),
	}},
}
