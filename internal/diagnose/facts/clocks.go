package facts

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// Clocks knows how far the instances' clocks can differ. A value cannot be read
// before it is written, so each value that passes between two instances bounds
// how far the reader's clock is ahead.
//
//	A write v1  begins at 100 ms on A's clock
//	B read  v1  ends   at 103 ms on B's clock, so B is at most 3 ms ahead
type Clocks struct {
	// Stated says that the user gave the skew. Usual and Most are then that
	// skew, and otherwise [policy.UsualSkew] and [policy.LikelySkew].
	Stated      bool
	Usual, Most diag.Time
	// Ahead is the estimated offset of each clock that the evidence proves wrong, or nil.
	Ahead map[diag.Instance]diag.Time

	proven   map[direction]*bound
	unsteady map[direction]bool // the bounds contradict each other
	steps    map[diag.Instance]stretches
	refuted  map[direction]bool // the stated skew is too small
}

// direction is an ordered pair of instances.
type direction struct{ from, to diag.Instance }

func (d direction) reversed() direction { return direction{d.to, d.from} }

func newClocks(skew *time.Duration) *Clocks {
	c := &Clocks{
		Usual: diag.Time(policy.UsualSkew), Most: diag.Time(policy.LikelySkew), proven: map[direction]*bound{},
		unsteady: map[direction]bool{}, steps: map[diag.Instance]stretches{}, refuted: map[direction]bool{},
	}
	if skew != nil {
		c.Stated, c.Usual, c.Most = true, diag.Time(*skew), diag.Time(*skew)
	}
	return c
}

// Large returns how far a badly kept clock may be off.
func (c *Clocks) Large() time.Duration { return max(policy.LargeSkew, time.Duration(c.Most)) }

// position places a call in its instance's life, even if its clock was stepped.
func position(op *diag.Op) int64 { return cmp.Or(int64(op.Seq), int64(op.Start)) }

// addExchange takes note that a read returned a value that only the write produced.
func (c *Clocks) addExchange(write, read *diag.Op) {
	if write.Instance != 0 && read.Instance != 0 {
		entry(c.proven, direction{write.Instance, read.Instance}).add(position(read), read.End-write.Start)
	}
}

func (c *Clocks) addSteps(steps []index.Step) {
	for _, step := range steps {
		c.steps[step.Instance] = append(c.steps[step.Instance], stretch{step.From, step.To})
	}
}

// stepped reports whether a call's clock may have gone through its time twice.
func (c *Clocks) stepped(op *diag.Op) bool { return c.steps[op.Instance].overlap(op.Start, op.End) }

// settle drops the bounds that cannot be trusted, and estimates the offsets.
func (c *Clocks) settle(coverage *Coverage) {
	var doubtful []direction
	for d, b := range c.proven {
		// In a sample, a missing span may have written the value earlier. Bounds
		// that contradict each other show a clock that was stepped.
		back := c.proven[d.reversed()]
		c.unsteady[d] = back != nil && b.least()+back.least() < 0
		if coverage.Sampled(d.from) || c.unsteady[d] {
			doubtful = append(doubtful, d)
		}
		if b.least() < -c.Usual && !coverage.Sampled(d.from) {
			c.refuted[d], c.refuted[d.reversed()] = true, true
		}
	}
	for _, d := range doubtful {
		delete(c.proven, d)
	}
	for _, steps := range c.steps {
		steps.prepare()
	}
	c.estimate()
}

// estimate spreads offsets outwards from the lowest instance of each group, by the tightest pairs first.
func (c *Clocks) estimate() {
	neighbours, wrong := map[diag.Instance][]diag.Instance{}, false
	for d, b := range c.proven {
		neighbours[d.from], neighbours[d.to] = append(neighbours[d.from], d.to), append(neighbours[d.to], d.from)
		wrong = wrong || b.least() < 0
	}
	if !wrong {
		return
	}
	c.Ahead = map[diag.Instance]diag.Time{}
	placed := map[diag.Instance]bool{}
	for _, first := range slices.Sorted(maps.Keys(neighbours)) {
		if placed[first] {
			continue
		}
		placed[first] = true
		for queue := []diag.Instance{first}; len(queue) > 0; queue = queue[1:] {
			from := queue[0]
			for _, to := range slices.Sorted(slices.Values(neighbours[from])) {
				if !placed[to] {
					placed[to], queue = true, append(queue, to)
					c.Ahead[to] = c.Ahead[from] + c.offset(direction{from, to})
				}
			}
		}
	}
}

// Spread returns the distance between the estimated offsets that lie furthest apart.
func (c *Clocks) Spread() time.Duration {
	var least, most diag.Time
	for _, ahead := range c.Ahead {
		least, most = min(least, ahead), max(most, ahead)
	}
	return most.Sub(least)
}

// offset returns how far the second clock is likely ahead: not at all, unless the bounds rule that out.
func (c *Clocks) offset(d direction) diag.Time {
	most, least := c.proven[d].least(), -c.proven[d.reversed()].least()
	switch {
	case least <= 0 && most >= 0:
		return 0
	case most == unbounded:
		return least
	case least == -unbounded:
		return most
	}
	return least + (most-least)/2
}

// Order is the evidence that one moment came before another.
type Order uint8

// The orders.
const (
	Unordered   Order = iota // the clocks cannot say
	ByOneClock               // one clock timed both
	ByStatement              // they are further apart than the skew that the user stated
	ByExchange               // they are further apart than the values that the instances exchanged allow
)

// Before tells whether call a ended before call b began.
func (c *Clocks) Before(a, b index.Call) Order { return c.order(a, a.End, b, b.Start) }

// BeganBeforeEnd tells whether call a began before call b ended.
func (c *Clocks) BeganBeforeEnd(a, b index.Call) Order { return c.order(a, a.Start, b, b.End) }

func (c *Clocks) order(a index.Call, early diag.Time, b index.Call, late diag.Time) Order {
	d, gap := direction{a.Instance, b.Instance}, late-early
	switch {
	case a.Instance == b.Instance && (a.Instance != 0 || a.Actor == b.Actor && a.Actor != index.None):
		// Numbers are given as calls end, so a lower one vouches for the order.
		if gap >= 0 && (a.Seq <= b.Seq || !c.stepped(a.Op) && !c.stepped(b.Op)) {
			return ByOneClock
		}
	case c.stepped(a.Op) || c.stepped(b.Op):
	case c.Stated && !c.refuted[d] && gap > c.Usual:
		return ByStatement
	case gap > c.proven[d].around(position(b.Op)):
		return ByExchange
	}
	return Unordered
}

// SurelyWithin reports whether call b came less than some time after call a.
func (c *Clocks) SurelyWithin(a, b index.Call, limit time.Duration) bool {
	if a.Instance != b.Instance || c.stepped(a.Op) || c.stepped(b.Op) {
		limit -= time.Duration(c.Most)
	}
	return (b.End - c.Ahead[b.Instance]).Sub(a.Start-c.Ahead[a.Instance]) < limit
}

// Near reports whether two calls on different instances lie within the usual skew of each other.
func (c *Clocks) Near(a, b index.Call) bool {
	ahead := c.Ahead[b.Instance] - c.Ahead[a.Instance]
	return b.Start-ahead-a.End <= c.Usual && a.Start-(b.End-ahead) <= c.Usual
}
