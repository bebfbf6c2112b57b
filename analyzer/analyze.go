// Package analyzer finds the symptoms and causes of failure in a [diag.History].
//
// It claims an order between two calls only where their intervals prove it,
// and confirms a cause only where the evidence rules the others out.
package analyzer

import (
	"fmt"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// DefaultSkew is how far the clocks of two instances are taken to differ.
const DefaultSkew = 50 * time.Millisecond

// Option configures an analysis.
type Option func(*pass)

// WithSkew replaces [DefaultSkew].
func WithSkew(skew time.Duration) Option {
	return func(p *pass) { p.skew = diag.Time(max(skew, 0)) }
}

// WithSession keeps only the findings that the requests of one session show,
// given its pseudonym. All of the history still serves as evidence.
func WithSession(session diag.ID) Option {
	return func(p *pass) { p.only = session }
}

// pass is one analysis: the groundwork that checks share, and what they found.
type pass struct {
	*index
	skew diag.Time
	only diag.ID

	gaps     gaps
	reads    readFacts
	sessions *sessions // made on first use

	found     map[findingKey]*tally
	confirmed map[Kind]bool
	// excused holds requests whose failure is no fault, or belongs to a finding of its own.
	excused map[int32]excuse
	// explained holds failed requests for which a check has named a cause.
	explained set
}

type excuse uint8

const (
	harmless excuse = iota + 1
	claimed
)

// Analyze runs every check. It does not change h.
func Analyze(h *diag.History, opts ...Option) *Report {
	p := &pass{
		index: newIndex(h), skew: diag.Time(DefaultSkew),
		found: map[findingKey]*tally{}, confirmed: map[Kind]bool{}, excused: map[int32]excuse{},
	}
	for _, opt := range opts {
		opt(p)
	}
	p.gaps = findGaps(p.index)
	for reg := range p.registers() {
		p.judgeReads(reg)
		for _, c := range checks {
			if c.key != nil {
				c.key(p, reg)
			}
		}
	}
	for _, c := range checks {
		if c.run != nil {
			c.run(p)
		}
	}
	p.inferFromOutside()
	return p.report()
}

func (p *pass) report() *Report {
	r := &Report{FormatVersion: FormatVersion}
	p.addStats(r)
	r.Summary.Spans = max(p.history.Spans-p.duplicates, 0)
	r.Summary.StoreOps, r.Summary.Missing = p.opCount, p.gaps.missing
	r.Findings = p.findings()
	r.diagnose()
	if p.gaps.missing > 0 {
		r.Notices = append(r.Notices, fmt.Sprintf(
			"%d spans are missing (sampled out, dropped or still open), and no stale read is confirmed near a gap", p.gaps.missing))
	}
	if p.unnumbered {
		r.Notices = append(r.Notices, "store calls lack mcpdiag.seq, so missing spans cannot be seen, and their stale reads are not confirmed")
	}
	if p.only != 0 {
		r.Notices = append(r.Notices, "the findings are those of session "+p.only.String()+" alone, and the totals those of all the evidence")
	}
	if n := r.Overall.Unknown; n > 0 {
		r.Notices = append(r.Notices, fmt.Sprintf("the evidence does not show how %d of %d requests ended", n, r.Summary.Requests))
	}
	return r
}

func isFault(f Finding) bool {
	e, _ := Explain(f.Kind)
	return e.IsCause && f.Severity == Error
}
