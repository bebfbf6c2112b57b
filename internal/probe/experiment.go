package probe

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/internal/probe/mcpclient"
)

// experiment is a row of the plan. It runs once in each era that needs it. It
// only sends requests: the analyzer's checks say what the replies mean.
type experiment struct {
	name string
	// about says what it sends and why, as a sentence for the report.
	about string
	stage stage
	// needs reports whether to run it, by the configuration and the records so far.
	needs func(*era) bool
	// finds lists the kinds that go unchecked when there is no time left for it.
	finds []analyzer.Kind
	// lanes is how many sessions it holds at once. Zero means that nothing may run beside it.
	lanes int
	// trials is the most that it makes, and cost about how many requests each takes.
	trials func(*era) int
	cost   int
	// run asks [lab.next] before each trial.
	run func(context.Context, *lab)
	// decided reports whether more trials would teach nothing. It may be nil.
	decided func(*lab) bool
}

// stage orders the experiments. Within a stage they keep the order of their registration.
type stage uint8

const (
	requested  stage = iota // what the user asked for, which is not cut to the budget
	survey                  // looks for failures, with one request open on each session
	followUp                // looks for the cause of failures that were seen
	contention              // looks for failures that need overlap, or that end a session
	lasting                 // keeps calls or sessions open for as long as the user asked, outside the budget
)

// budgeted reports whether the stage's experiments have to fit the budget.
func (s stage) budgeted() bool { return s != requested && s != lasting }

// table holds every experiment.
var table []*experiment

// register adds experiments to the table. Each exp_*.go calls it from init.
func register(experiments ...*experiment) {
	table = append(table, experiments...)
	slices.SortStableFunc(table, func(a, b *experiment) int { return int(a.stage) - int(b.stage) })
}

// atMost is the trials of an experiment whose size is fixed.
func atMost(n int) func(*era) int { return func(*era) int { return n } }

// byDefault is the need of the experiments that run when the user does not say what to send.
func byDefault(e *era) bool { return e.explores() && e.Scenario == nil }

// enoughFailures decides an experiment that looks for failures. A few give the
// rate and a witness. More give the checks a pattern, where they come cheap.
func enoughFailures(l *lab) bool {
	const few, many = 12, 40
	n := l.failures.Load()
	return n >= many || n >= few && l.pressed
}

// lab is what an experiment works with in one era.
type lab struct {
	*era
	*tally
	experiment *experiment
	most       int       // trials
	deadline   time.Time // zero if there is none
	// pressed says that the plan would not fit its budget with one request at a time.
	pressed bool
	// detecting says that the server's revisions are not known yet.
	detecting bool
}

// tally is how far an experiment has come.
type tally struct {
	begun, failures atomic.Int64
	outOfTime       atomic.Bool
}

func (e *era) newLab(x *experiment) *lab { return &lab{era: e, tally: new(tally), experiment: x} }

// in returns the same lab in another era.
func (l *lab) in(e *era) *lab {
	other := *l
	other.era = e
	return &other
}

// goesOn reports whether there is reason and time for another trial. There is always time for the first.
func (l *lab) goesOn(ctx context.Context) bool {
	begun := int(l.begun.Load())
	switch {
	case ctx.Err() != nil || begun >= l.most:
		return false
	case begun == 0:
		return true
	case l.experiment.decided != nil && l.experiment.decided(l):
		return false
	}
	return l.hasTime(0)
}

// next begins a trial, if the experiment goes on.
func (l *lab) next(ctx context.Context) bool {
	if !l.goesOn(ctx) || int(l.begun.Add(1)) > l.most {
		return false
	}
	l.advance(l.experiment.cost)
	return true
}

func (l *lab) hasTime(d time.Duration) bool {
	if !l.deadline.IsZero() && time.Until(l.deadline) < d {
		l.outOfTime.Store(true)
		return false
	}
	return true
}

// wait pauses for d, unless the experiment lacks the time.
func (l *lab) wait(ctx context.Context, d time.Duration) bool {
	return l.hasTime(d) && mcpclient.Pause(ctx, d)
}

// workers returns how many of n independent things to do at once: one, unless time presses.
func (l *lab) workers(n int) int {
	if !l.pressed {
		return 1
	}
	return l.width(n)
}

// width returns how many of n requests may be open at once, such that a server
// with a single worker still answers the last well within the timeout.
func (r *runner) width(n int) int {
	return max(1, min(n, int(r.Timeout*2/3/max(r.latency(), time.Microsecond))))
}
