package live

import (
	"sort"
	"time"
)

// place is a record's position in the order of arrival: the number of records
// that had arrived with it or before it.
type place uint64

// arrival is the newest place at some time.
type arrival struct {
	at    time.Time
	place place
}

// arrivals turns times into places.
type arrivals struct {
	newest place
	recent []arrival
}

// grain is how close in time two arrivals must be to share an entry.
const grain = 50 * time.Millisecond

func (a *arrivals) add(now time.Time, records int) place {
	a.newest += place(records)
	n := len(a.recent)
	if n > 0 && now.Sub(a.recent[n-1].at) < grain {
		a.recent[n-1].place = a.newest
		return a.newest
	}
	for len(a.recent) > 1 && now.Sub(a.recent[1].at) > oldAge {
		a.recent = a.recent[1:]
	}
	a.recent = append(a.recent, arrival{now, a.newest})
	return a.newest
}

// by returns the newest place at a time, which is at most oldAge ago.
func (a *arrivals) by(t time.Time) place {
	n := sort.Search(len(a.recent), func(i int) bool { return a.recent[i].at.After(t) })
	if n == 0 {
		return 0
	}
	return a.recent[n-1].place
}

// when returns about when a place arrived, or some time over oldAge ago if it was earlier.
func (a *arrivals) when(p place) time.Time {
	n := sort.Search(len(a.recent), func(i int) bool { return a.recent[i].place >= p })
	if p == 0 {
		return time.Time{}
	}
	return a.recent[n].at
}

// before returns the place that some number of records have followed.
func (a *arrivals) before(records uint64) place { return a.newest - min(a.newest, place(records)) }

// stages holds the newest place that has reached each stage.
type stages struct {
	mature, due, settled, old place
	// complete is the newest place before which no span is still on its way. It
	// lies before due only if the traffic is too heavy for records to wait that long.
	complete place
	// held is how long records stay whole.
	held  time.Duration
	final bool
}

// volume is how many records may arrive within an age.
func (l Limits) volume(age time.Duration) uint64 { return recordsWithin(l.Most, age) }

// recordsWithin returns how many of some records, spread evenly over oldAge, are younger than age.
func recordsWithin(records uint64, age time.Duration) uint64 {
	return uint64(float64(records) * float64(age) / float64(oldAge))
}

func (m *Monitor) currentStages() stages {
	a, limits, last := &m.arrivals, m.config.Limits, m.stages
	reached := func(age time.Duration) place { return max(a.by(m.now.Add(-age)), a.before(limits.volume(age))) }
	// Nothing is settled before one round has judged it, and nothing is dropped before it is settled.
	// Heavy traffic shortens the stages after due first, since those before it keep the rulings right.
	next := stages{complete: a.by(m.now.Add(-matureAge)), due: max(a.by(m.now.Add(-dueAge)), a.before(limits.volume(3*batchDelay)))}
	next.mature = max(next.complete, next.due)
	next.settled = max(last.settled, min(reached(settledAge), a.before(recordsWithin(limits.Least, 3*batchDelay)), last.due))
	next.old = max(last.old, min(reached(oldAge), a.before(limits.Least), next.settled))
	next.held = min(oldAge, m.now.Sub(a.when(next.old)))
	return next
}
