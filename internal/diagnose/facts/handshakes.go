package facts

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Admission is how the handshakes of one scripted run fared.
type Admission struct {
	// Admitted and Refused hold the initialize requests that worked and failed, in order.
	Admitted, Refused []int32
	// Failed holds every request that failed.
	Failed []int32
	// Later is a call that worked after the last refusal, or None.
	Later int32
}

// Admissions returns the handshakes of each scripted run. It leaves out redirects, and the requests that asked for a refusal.
func (f *Facts) Admissions() []Admission {
	var all []Admission
	for run := range f.scriptedRuns() {
		a := Admission{Later: index.None}
		for i, r := range f.Each(run) {
			switch {
			case index.Has(r, index.Control) || r.Status/100 == 3:
				continue
			case r.Method == "initialize" && r.Outcome == diag.OK:
				a.Admitted = append(a.Admitted, i)
			case r.Method == "initialize" && r.Outcome == diag.Error:
				a.Refused, a.Later = append(a.Refused, i), index.None
			case r.ID != "" && Accepted(r):
				a.Later = i
			}
			if r.Failed() {
				a.Failed = append(a.Failed, i)
			}
		}
		all = append(all, a)
	}
	return all
}

// Succession is a run in which each session worked until the next one began, and never afterwards.
type Succession struct {
	// Worked, Next and Ended are a request of one session, the initialize of the next, and a request of the first again.
	Worked, Next, Ended int32
	// Failed holds the requests that came after their session's successor.
	Failed []int32
}

// Successions returns the scripted runs in which only the newest session works.
func (f *Facts) Successions() []Succession {
	var all []Succession
	for run := range f.scriptedRuns() {
		s, found := f.succession(run)
		if found {
			all = append(all, s)
		}
	}
	return all
}

func (f *Facts) succession(run []int32) (s Succession, found bool) {
	newest := index.None
	worked, ended := map[diag.ID]int32{}, map[diag.ID]bool{}
	var handshakes stretches
	for _, r := range f.Each(run) {
		if r.Method == "initialize" && r.Outcome == diag.OK {
			handshakes = append(handshakes, stretch{r.Start, r.End})
		}
	}
	handshakes.prepare()
	for i, r := range f.Each(run) {
		if r.Method == "initialize" && r.Outcome == diag.OK {
			newest = i
			continue
		}
		latest := f.Request(newest)
		before, hadWorked := worked[r.Session]
		switch {
		case latest == nil || r.Session == 0 || index.Has(r, index.Control):
		case handshakes.overlap(r.Start+1, r.End-1): // either of the two may have come first
			if f.Refused(i) {
				s.Failed = append(s.Failed, i)
			}
		case r.Session == latest.Session && f.Refused(i), r.Session != latest.Session && Accepted(r):
			return s, false
		case Accepted(r):
			worked[r.Session] = i
		case f.Refused(i):
			if hadWorked && len(ended) == 0 {
				s.Worked, s.Next, s.Ended = before, newest, i
			}
			if hadWorked {
				ended[r.Session] = true
			}
			s.Failed = append(s.Failed, i)
		}
	}
	return s, len(ended) >= policy.Several
}
