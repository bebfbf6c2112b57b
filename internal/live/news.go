package live

import (
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

const (
	// quietTime is how long a finding must have been absent to be news again.
	quietTime = 10 * time.Minute
	// maxAttempts is in how many rounds an excerpt of a finding is tried.
	maxAttempts = 3
)

// story is what has been told about a finding.
type story struct {
	finding  analyzer.Finding
	lastSeen time.Time
	// attempts counts the rounds that made no excerpt. It is maxAttempts once one has.
	attempts int
}

// announce tells of the findings that are new. Possible holds the labels of the window's recent rulings.
func (m *Monitor) announce(w *window, changed []occurrence, possible map[Label]bool) {
	var labels []Label
	byLabel := map[Label][]occurrence{}
	for _, o := range changed {
		l := labelOf(o.Ruling)
		if byLabel[l] == nil {
			labels = append(labels, l)
		}
		byLabel[l] = append(byLabel[l], o)
	}
	for l := range m.book.news {
		possible[l] = true
	}
	var whole *analyzer.Report
	for _, l := range labels {
		s := m.book.news[l]
		if s == nil || m.now.Sub(s.lastSeen) > quietTime {
			s = new(story)
			m.book.news[l] = s
		}
		s.lastSeen = m.now
		if s.attempts == maxAttempts {
			continue
		}
		news, proven := m.excerpt(w, l, byLabel[l], possible)
		if !proven {
			if whole == nil {
				whole = m.analyze(&w.History)
			}
			news.Finding, _ = findingOf(whole, l.series())
		}
		news.Again, s.finding = s.attempts > 0, news.Finding
		s.attempts++
		news.GivenUp = !proven && s.attempts == maxAttempts
		if proven {
			s.attempts = maxAttempts
		}
		m.config.Announce(news)
	}
}

func findingOf(r *analyzer.Report, s Series) (analyzer.Finding, bool) {
	i := slices.IndexFunc(r.Findings, func(f analyzer.Finding) bool { return f.Kind == s.Kind && f.Confidence == s.Confidence })
	if i < 0 {
		return analyzer.Finding{}, false
	}
	return r.Findings[i], true
}
