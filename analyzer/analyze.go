// Package analyzer finds the symptoms and causes of failure in a [diag.History].
//
// It confirms a cause only where the evidence rules every other explanation
// out, and it calls a system healthy only where the evidence could have shown a fault.
package analyzer

import (
	"fmt"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// DefaultSkew is how far synchronised clocks commonly differ. Without
// [WithSkew], it decides what is worth reporting, and proves no order.
const DefaultSkew = policy.UsualSkew

// Option configures an analysis.
type Option func(*config)

type config struct {
	skew     *time.Duration
	session  diag.ID
	workload bool
}

// WithSkew states how far the clocks of two instances can differ. Without it,
// the clocks are bounded only by the values that pass between instances.
func WithSkew(skew time.Duration) Option {
	skew = max(skew, 0)
	return func(c *config) { c.skew = &skew }
}

// WithSession keeps only the findings in which one session has a part, as victim or as culprit, given
// its pseudonym, and adds that session's timeline. All of the history still serves as evidence.
func WithSession(session diag.ID) Option {
	return func(c *config) { c.session = session }
}

// Analyze runs every check. It does not change h.
func Analyze(h *diag.History, opts ...Option) *Report {
	var c config
	for _, opt := range opts {
		opt(&c)
	}
	f := facts.Establish(index.New(h), c.skew)
	found := newTallies(f, c.session)
	verdict.Rule(f, checks.All, found.add)

	r := &Report{FormatVersion: FormatVersion, Findings: found.findings()}
	r.Summary.Spans = max(h.Spans-f.RepeatedRequests-f.RepeatedCalls, 0)
	r.Summary.StoreOps, r.Summary.Missing = f.StoreCalls+f.HeaderCalls, f.Coverage.Missing
	addStats(f, r)
	r.NotChecked, r.Notices = notChecked(f, r.Findings), notices(f, r)
	addSample(f, r)
	if c.workload {
		r.Workload = found.workload()
	}
	if c.session != 0 {
		r.Timeline = timeline(f.Index, c.session, found.ofSession)
		r.Notices = append(r.Notices, "the findings are only those in which session "+c.session.String()+" has a part, but the totals and the rates cover the whole input")
	}
	r.Conclude()
	return r
}

// notChecked lists the kinds whose needs the evidence does not meet, unless they were found all the same.
func notChecked(f *facts.Facts, findings []Finding) []NotChecked {
	found := map[Kind]bool{}
	for _, finding := range findings {
		found[finding.Kind] = found[finding.Kind] || finding.Severity == Error
	}
	list := []NotChecked{}
	for _, check := range checks.All {
		var worst facts.Lack
		for _, need := range check.Needs {
			lack, lacking := f.Lacks(need)
			if lacking && (worst.Reason == "" || lack.Misleading && !worst.Misleading) {
				worst = lack
			}
		}
		if worst.Reason != "" && !found[check.Kind] {
			list = append(list, NotChecked{check.Kind, worst.Reason, worst.Misleading})
		}
	}
	return list
}

func notices(f *facts.Facts, r *Report) []string {
	var list []string
	add := func(holds bool, format string, args ...any) {
		if holds {
			list = append(list, fmt.Sprintf(format, args...))
		}
	}
	add(r.Summary.Missing > 0, "%d spans are missing, because they were sampled out, were lost or had not ended yet", r.Summary.Missing)
	add(f.Contextless > 0, "%d store calls were made without their request's context. mcpdiag found the request for %d of them from the key and the time",
		f.Contextless, f.Rejoined)
	add(f.Clocks.Spread() > 0, "the clocks of the instances differ by about %s. mcpdiag saw values that were read before they were written, and corrected the times",
		f.Clocks.Spread().Round(policy.ClockGrain))
	return list
}
