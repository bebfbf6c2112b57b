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
		Meaning: "A tool's result has isError. That is how a tool rejects bad input, so a few are a warning. " +
			"It is an error if a cause in the report accounts for them, if most calls of one tool fail, or in a probe.",
		Cure: "Fix the cause. If none is named, look in the server's log for the tool's error. In a probe, check --tool and --args.",
	},
	Needs: []facts.Need{facts.Outcomes},
	Patterns: []verdict.AnyPattern{verdict.Pattern[int32]{
		Tier:    verdict.Symptom,
		Observe: requestsThat(func(_ *facts.Facts, _ int32, r *diag.Request) bool { return r.Reason == diag.ToolError }),
		Rivals: []verdict.Rival[int32]{
			{Cause: kind.ToolError, Claim: "The tool is broken."},
			{Nature: verdict.Innocent, Claim: "The tool rightly rejected its input.", Weigh: func(f *facts.Facts, i int32) verdict.Weight {
				r := f.Request(i)
				tool := f.FailuresOf(r).Tools[r.Tool]
				switch {
				case index.Has(r, index.Scripted):
					return verdict.RuledOut("The probe was given the arguments as valid ones.")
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
