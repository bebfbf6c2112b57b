package live

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// tally adds up the occurrences of one finding.
type tally struct {
	count, explains int
	gravity         verdict.Gravity // the greatest
}

// outcome is what one ruling adds to a tally.
type outcome struct {
	Series
	tally
	place place
}

func (b *book) add(o outcome) {
	t := b.settled[o.Series]
	if t == nil {
		t = new(tally)
		b.settled[o.Series] = t
	}
	t.count, t.explains, t.gravity = t.count+o.count, t.explains+o.explains, max(t.gravity, o.gravity)
}

// settle makes the last round's rulings final, up to a place. The next round replaces the others.
func (b *book) settle(until place) {
	for _, o := range b.unsettled {
		if o.place <= until {
			b.add(o)
		}
	}
	for _, w := range b.withheld {
		if w.place <= until {
			b.unjudged[w.doubt]++
		}
	}
	b.unsettled, b.withheld = b.unsettled[:0], b.withheld[:0]
}

// rule takes note of a round's rulings. A request counts once in each finding, and so does a victim.
func (b *book) rule(due []occurrence) {
	type member struct {
		Series
		anchor *record
		victim int32
	}
	seen := map[member]bool{}
	once := func(m member) int {
		defer func() { seen[m] = true }()
		return verdict.Points(!seen[m])
	}
	for _, o := range due {
		if o.Kind == analyzer.SessionGrowth || o.anchor.has(func(k mark) bool { return k.settled && k.Kind == o.Kind }) {
			continue
		}
		s := labelOf(o.Ruling).series()
		result := outcome{s, tally{count: once(member{s, o.anchor, 0}) * o.size(), gravity: o.Gravity}, o.anchor.place}
		for _, victim := range o.Victims {
			if o.Gravity == verdict.Broken {
				result.explains += once(member{s, nil, victim})
			}
		}
		if o.lasting {
			b.add(result)
		} else {
			b.unsettled = append(b.unsettled, result)
		}
	}
}

// totals counts what has arrived.
type totals struct {
	spans, repeats, calls, late, hurried int
	// These cover the requests up to a place.
	counted  place
	requests int
	overall  analyzer.Stats
	sample   analyzer.Sample
}

// countRequests adds up the requests that have settled, since only then is it known which failures had an excuse.
func (m *Monitor) countRequests(w *window) {
	t, until := &m.totals, m.stages.settled
	if m.stages.final {
		until = m.arrivals.newest
	}
	if until == t.counted {
		return
	}
	isNext := func(i int32) bool { return t.counted < w.requests[i].place && w.requests[i].place <= until }
	for _, i := range w.facts.Outside {
		t.sample.Outside += verdict.Points(isNext(i))
		t.sample.FailedOutside += verdict.Points(isNext(i) && w.facts.Suffered(i))
	}
	share := w.facts.Sample.Share
	if share != 0 {
		t.sample.Share = min(cmp.Or(t.sample.Share, 1), share.Fraction())
	}
	for i, r := range w.facts.All() {
		if !isNext(i) {
			continue
		}
		t.requests++
		switch {
		case r.Outcome == 0:
			t.overall.Unknown++
		case !facts.Failed(r) || !w.facts.Suffered(i):
		case r.Outcome == diag.Dropped:
			t.overall.Dropped++
		case r.Outcome == diag.Misrouted:
			t.overall.Misrouted++
		case w.facts.Refused(i):
			t.overall.SessionNotFound++
		case r.Reason == diag.ToolError:
			t.overall.ToolErrors++
		default:
			t.overall.Errors++
		}
	}
	t.counted = until
}

// report covers the whole run. What the evidence could not show is taken from its last window.
func (m *Monitor) report(last *window) *analyzer.Report {
	m.book.settle(m.arrivals.newest)
	if m.book.growing > 0 {
		m.book.add(outcome{Series: Series{analyzer.SessionGrowth, analyzer.Confirmed}, tally: tally{count: m.book.growing}})
	}
	t, recent := &m.totals, m.analyze(&last.History)
	r := &analyzer.Report{FormatVersion: analyzer.FormatVersion, Findings: m.findings(), Overall: t.overall, Summary: recent.Summary}
	r.Summary.Spans, r.Summary.Requests, r.Summary.StoreOps = t.spans, t.requests+t.sample.Outside, max(t.calls, recent.Summary.StoreOps)
	r.Summary.Instances, r.Summary.Missing = 0, 0
	for instance, s := range m.census {
		r.Summary.Instances += verdict.Points(instance != 0)
		r.Summary.Missing += s.missed + s.missing(len(s.runs))
	}
	o := &r.Overall
	o.Name, o.Failed = "all", analyzer.NewRate(o.Dropped+o.Misrouted+o.SessionNotFound+o.Errors+o.ToolErrors, t.requests-o.Unknown)
	r.NotChecked = slices.DeleteFunc(recent.NotChecked, func(n analyzer.NotChecked) bool {
		return slices.ContainsFunc(r.Errors(), func(f analyzer.Finding) bool { return f.Kind == n.Kind })
	})
	r.Notices = []string{"this report adds up the live analysis of the whole run, so it has no latencies and no figures by method"}
	if t.sample.Share != 0 {
		r.Summary.Sample = &t.sample
		r.Notices = append(r.Notices, fmt.Sprintf("the rates come from %s of the keys and sessions", r.Summary.Sample))
	}
	if r.Summary.Missing > 0 {
		r.Notices = append(r.Notices, fmt.Sprintf("%d spans are missing, because they were sampled out, were lost or had not ended yet", r.Summary.Missing))
	}
	if t.hurried > 0 {
		r.Notices = append(r.Notices, fmt.Sprintf("%d spans came too fast to wait for slower instances' batches, so mcpdiag analyze may confirm more", t.hurried))
	}
	for _, why := range slices.Sorted(maps.Keys(m.book.unjudged)) {
		reason := fmt.Sprintf("%d calls or requests looked wrong while %s, so the live analysis did not count them", m.book.unjudged[why], why)
		r.NotChecked = append(r.NotChecked, analyzer.NotChecked{Kind: analyzer.StaleRead, Reason: reason, Misleading: true})
	}
	if t.late > 0 {
		reason := fmt.Sprintf("%d spans arrived too late for the live analysis, and only mcpdiag analyze can judge them", t.late)
		r.NotChecked = append(r.NotChecked, analyzer.NotChecked{Kind: analyzer.StaleRead, Reason: reason, Misleading: true})
	}
	r.Conclude()
	return r
}

// findings gives each tally the witness that was announced, and puts the most urgent first.
func (m *Monitor) findings() []analyzer.Finding {
	findings, explained := []analyzer.Finding{}, map[analyzer.Kind]int{}
	for _, check := range checks.All {
		for _, confidence := range []analyzer.Confidence{analyzer.Confirmed, analyzer.Suspected} {
			t := m.book.settled[Series{check.Kind, confidence}]
			if t == nil {
				continue
			}
			l := Label{check.Kind, confidence, analyzer.Warning}
			if t.gravity == verdict.Broken {
				l.Severity = analyzer.Error
			}
			f := m.book.news[l].finding
			f.Severity, f.Count, f.Unresolved, f.Explains = l.Severity, t.count, t.gravity == verdict.Unresolved, t.explains*verdict.Points(check.IsCause)
			f.Rates, f.Tools, f.Sizes, f.Shared, f.OutsideSample = nil, nil, nil, nil, 0 // they covered only the excerpt
			findings, explained[f.Kind] = append(findings, f), explained[f.Kind]+t.explains
		}
	}
	urgency := func(f analyzer.Finding) []int {
		e, _ := analyzer.Explain(f.Kind)
		isError := f.Severity == analyzer.Error
		return []int{
			verdict.Points(isError, isError && e.IsCause), verdict.Points(f.Unresolved),
			explained[f.Kind], verdict.Points(f.Confidence == analyzer.Confirmed), f.Count,
		}
	}
	slices.SortStableFunc(findings, func(a, b analyzer.Finding) int { return slices.Compare(urgency(b), urgency(a)) })
	return findings
}
