package analyzer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Verdict is the gist of a report.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"      // the evidence could have shown a fault, and shows none
	Fault   Verdict = "fault"   // there is a finding of severity Error
	Unknown Verdict = "unknown" // no fault shows, but the evidence does not clear the system
)

// Conclude sets the diagnosis, the verdict and the headline from the rest of
// the report. [Analyze] does so. Call it again after changing the report.
func (r *Report) Conclude() {
	r.Diagnosis = nil
	lead := slices.IndexFunc(r.Findings, isFault)
	if lead >= 0 {
		r.Diagnosis = &Diagnosis{r.Findings[lead].Kind, r.Findings[lead].Confidence}
	}
	if r.NotChecked == nil {
		r.NotChecked = []NotChecked{}
	}
	r.Controls = max(0, r.Summary.Requests-r.Overall.Failed.Total-r.Overall.Unknown-r.Summary.Sample.outside())
	r.describeExperiments()
	r.Verdict, r.Headline = r.judge()
}

func isFault(f Finding) bool {
	e, _ := Explain(f.Kind)
	return e.IsCause && f.Severity == Error
}

// judge is the one place where a system is called healthy or broken. The findings are in order of urgency.
func (r *Report) judge() (Verdict, string) {
	unresolved := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Unresolved })
	misleading := r.reasonsNotChecked(func(n NotChecked) bool { return n.Misleading })
	switch {
	case r.Diagnosis != nil:
		return Fault, fmt.Sprintf("%s (%s): %s", r.Diagnosis.Cause, r.Diagnosis.Confidence, r.Findings[0].Message)
	case len(r.Errors()) > 0:
		return Fault, fmt.Sprintf("%s: %s", r.Findings[0].Kind, r.Findings[0].Message)
	case r.Summary.Damaged:
		return Unknown, "the input is damaged, and the part that could be read shows no fault"
	case r.Summary.Capped:
		return Unknown, "only part of the evidence was read, because of a limit, and that part shows no fault"
	case r.Summary.Unfinished:
		return Unknown, "the probe stopped early, and the requests that it made show no fault"
	case !r.Summary.HasEvidence():
		return Unknown, fmt.Sprintf("the input holds no MCP request and no store call (spans read: %d)", r.Summary.Spans)
	case unresolved >= 0 && misleading != "":
		return Unknown, fmt.Sprintf("%s is possible but not proven. Also, %s", r.Findings[unresolved].Kind, misleading)
	case unresolved >= 0:
		return Unknown, fmt.Sprintf("%s is possible but not proven: %s", r.Findings[unresolved].Kind, r.Findings[unresolved].Message)
	case misleading != "":
		return Unknown, "no fault was found, but one could be hidden: " + misleading
	case policy.Widespread(r.Overall.Failed):
		return Unknown, fmt.Sprintf("%d of %d requests failed, but the evidence does not show that the server is at fault", r.Overall.Failed.Count, r.Overall.Failed.Total)
	case r.Overall.Failed.Total == 0 && r.Summary.StoreOps == 0:
		return Unknown, "the evidence does not show how any request ended"
	}
	return OK, r.healthyHeadline()
}

func (r *Report) healthyHeadline() string {
	headline := "no fault found"
	if r.Summary.Sample != nil {
		headline += " in " + r.Summary.Sample.String()
	}
	if len(r.Findings) > 0 {
		headline += fmt.Sprintf(", but there is a warning: %s", r.Findings[0].Kind)
	}
	// The store and the requests are the two halves of a recording. A probe makes up for the first with its experiments.
	absent := r.reasonsNotChecked(func(n NotChecked) bool { return n.Kind == LostUpdate || n.Kind == ErrorResponse })
	if absent != "" && len(r.Experiments) == 0 {
		headline += "; some checks could not run, because " + absent
	}
	return headline
}

// reasonsNotChecked joins the distinct reasons of some of the kinds that were not checked.
func (r *Report) reasonsNotChecked(wanted func(NotChecked) bool) string {
	var reasons []string
	for _, n := range r.NotChecked {
		if wanted(n) && !slices.Contains(reasons, n.Reason) {
			reasons = append(reasons, n.Reason)
		}
	}
	return strings.Join(reasons, ", and ")
}
