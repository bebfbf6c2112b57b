package probe

import (
	"context"
	"slices"
	"strings"
	"time"
)

// runPlan runs the table in each era. Before each experiment it divides what is
// left of the budget among those that are needed by then.
func (r *runner) runPlan(ctx context.Context, start time.Time) {
	var pending []*lab
	for stage := range lasting + 1 {
		for _, e := range r.eras {
			for _, x := range table {
				if x.stage == stage {
					l := e.newLab(x)
					l.most = x.trials(e)
					pending = append(pending, l)
				}
			}
		}
	}
	for ctx.Err() == nil {
		needed := slices.DeleteFunc(slices.Clone(pending), func(l *lab) bool { return !l.experiment.needs(l.era) })
		r.total = r.done + work(needed)
		r.advance(0)
		if len(needed) == 0 {
			return
		}
		// A last trial and its DELETE may follow the deadline.
		left := r.Budget - time.Since(start) - 3*r.latency()
		group := r.schedule(needed, left)
		pending = pending[slices.Index(pending, group[len(group)-1])+1:]
		inTime := left > 0 || r.done == 0 || !group[0].experiment.stage.budgeted()
		together(len(group), len(group), func(i int) { group[i].conduct(ctx, inTime) })
		if group[0].experiment.stage == requested {
			start = time.Now()
		}
	}
}

// work returns about how many requests some experiments take at most.
func work(labs []*lab) int {
	n := 0
	for _, l := range labs {
		n += l.most * l.experiment.cost
	}
	return n
}

// schedule returns the experiments to run next, side by side, and gives them
// their deadline. It runs one at a time for as long as that fits the budget,
// because a failure that happens alone rules out more causes.
func (r *runner) schedule(needed []*lab, left time.Duration) []*lab {
	first := needed[0].experiment
	if !first.stage.budgeted() {
		return needed[:1]
	}
	needed = slices.DeleteFunc(slices.Clone(needed), func(l *lab) bool { return !l.experiment.stage.budgeted() })
	pressed := time.Duration(work(needed))*r.latency() > left
	n, lanes := 1, first.lanes
	for ; pressed && first.lanes > 0 && n < len(needed); n++ {
		next := needed[n].experiment
		lanes += next.lanes
		if next.stage != first.stage || next.lanes == 0 || lanes > r.width(maxLive) {
			break
		}
	}
	share := float64(work(needed[:n])) / float64(work(needed))
	if first.stage == followUp {
		share = max(share, followUpShare)
	}
	// What a small experiment needs besides its requests is mostly pauses.
	allowed := min(left, max(time.Duration(share*float64(left)), 2*handshakeTime))
	for _, l := range needed[:n] {
		l.pressed, l.deadline = pressed, time.Now().Add(allowed)
	}
	return needed[:n]
}

// followUpShare is the least part of the remaining time that a follow-up may
// take. The cause of a known failure matters more than the search for another.
const followUpShare = 0.75

// conduct runs an experiment if there is time, and tells the user what was out of the ordinary.
func (l *lab) conduct(ctx context.Context, inTime bool) {
	x := l.experiment
	described := x.name + ". " + strings.TrimSuffix(x.about, ".") // a notice gets its full stop from the renderer
	if inTime {
		x.run(ctx, l)
	}
	begun := min(int(l.begun.Load()), l.most)
	l.advance((l.most - begun) * x.cost)
	switch {
	case !inTime:
		l.leaveInDoubt("the budget left no time for some experiments; raise --budget", x.finds...)
		l.notice("the budget of %s left no time for the experiment %s", l.Budget, described)
	case l.outOfTime.Load():
		l.notice("the budget of %s cut some experiments short. To find rarer faults, raise --budget", l.Budget)
	}
	if inTime && x.stage == followUp {
		l.notice("because of the failures, the probe also ran the experiment %s", described)
	}
}

// advance reports that some work is done.
func (r *runner) advance(work int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done += work
	if r.Progress != nil && r.total > 0 {
		r.Progress(r.done, r.total)
	}
}
