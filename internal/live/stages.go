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
	if n := len(a.recent); n > 0 && now.Sub(a.recent[n-1].at) < grain {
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

// before returns the place that some number of records have followed.
func (a *arrivals) before(records uint64) place { return a.newest - min(a.newest, place(records)) }

// stages holds the newest place that has reached each stage.
type stages struct {
	mature, due, settled, old place
	// hurried says that the traffic is too heavy for records to wait until they are due.
	hurried bool
	final   bool
}

// volume is how many records may arrive within an age.
func (l Limits) volume(age time.Duration) uint64 { return share(l.Most, age) }

func share(records uint64, age time.Duration) uint64 {
	return uint64(float64(records) * float64(age) / float64(oldAge))
}

func (m *Monitor) currentStages() stages {
	a, limits, last := &m.arrivals, m.config.Limits, m.stages
	reached := func(age time.Duration) place { return max(a.by(m.now.Add(-age)), a.before(limits.volume(age))) }
	// Nothing is settled before one round has judged it, and nothing is dropped before it is settled.
	next := stages{mature: reached(matureAge), due: reached(dueAge)}
	next.settled = max(last.settled, min(reached(settledAge), a.before(share(limits.Least, 3*batchDelay)), last.due))
	next.old = max(last.old, min(reached(oldAge), a.before(limits.Least), next.settled))
	next.hurried = next.due > max(last.due, a.by(m.now.Add(-dueAge)))
	return next
}
