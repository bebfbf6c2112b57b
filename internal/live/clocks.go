package live

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

// lagPeriod is how long an instance's promptest span sets its usual lag, at least.
const lagPeriod = time.Minute

// lag follows the time of arrival less a span's end, which includes the error of the sender's clock.
type lag struct {
	least, most [2]time.Duration // in this period and the one before
	began       time.Time
}

func (l *lag) add(now time.Time, end diag.Time) time.Duration {
	lag := diag.TimeOf(now).Sub(end)
	if l.began.IsZero() {
		l.least[0], l.most[0] = lag, lag
	}
	if now.Sub(l.began) > lagPeriod {
		l.least, l.most, l.began = [2]time.Duration{lag, l.least[0]}, [2]time.Duration{lag, l.most[0]}, now
	}
	l.least[0], l.most[0] = min(l.least[0], lag), max(l.most[0], lag)
	return lag
}

func (l *lag) usual() time.Duration { return min(l.least[0], l.least[1]) }

// slack is how long even the promptest span may have waited in its batch.
func (l *lag) slack() time.Duration {
	return max(0, batchDelay-(max(l.most[0], l.most[1])-l.usual()))
}

// offsets says how far each instance's clock is ahead.
type offsets map[diag.Instance]diag.Time

func (o offsets) start(c *call) diag.Time { return c.Start - o[c.Instance] }
func (o offsets) end(c *call) diag.Time   { return c.End - o[c.Instance] }

// clocks tells in which order the records of different instances truly came, so
// that a window can be cut along that order.
type clocks struct {
	// proven holds the offsets that the analyzer has worked out from the values that the instances exchanged.
	proven offsets
	// guessed is nil unless the times of arrival show offsets that no values do.
	guessed offsets
}

func (c clocks) best() offsets {
	if c.guessed != nil {
		return c.guessed
	}
	return c.proven
}

// all returns each order that may be the true one, with the best last. A slow pipeline looks like a clock that is behind.
func (c clocks) all() []offsets {
	if c.guessed != nil {
		return []offsets{c.proven, c.guessed}
	}
	return []offsets{c.proven}
}

// guess compares the lag of each instance whose clock no delays pin down with that of the best known one.
func (c *clocks) guess(senders census, delays []diag.Delay) {
	took, pinned := map[[2]diag.Instance]time.Duration{}, map[diag.Instance]bool{}
	for _, d := range delays {
		back, seen := took[[2]diag.Instance{d.Reader, d.Writer}]
		if seen && d.Took+back < policy.LikelySkew {
			pinned[d.Reader], pinned[d.Writer] = true, true
		}
		took[[2]diag.Instance{d.Writer, d.Reader}] = d.Took
	}
	c.guessed = nil
	instances := slices.DeleteFunc(slices.Collect(maps.Keys(senders)), func(i diag.Instance) bool { return i == 0 || senders[i].lag.began.IsZero() })
	if len(instances) < 2 {
		return
	}
	doubt := func(i diag.Instance) time.Duration {
		if pinned[i] {
			return senders[i].lag.slack() - math.MaxInt64/2
		}
		return senders[i].lag.slack()
	}
	known := slices.MinFunc(instances, func(a, b diag.Instance) int { return cmp.Or(cmp.Compare(doubt(a), doubt(b)), cmp.Compare(a, b)) })
	corrected := func(i diag.Instance) time.Duration { return senders[i].lag.usual() + time.Duration(c.proven[i]) }
	for _, i := range instances {
		behind := corrected(i) - corrected(known)
		explained := -senders[known].lag.slack()-policy.LikelySkew <= behind && behind <= senders[i].lag.slack()+policy.LikelySkew
		if pinned[i] || explained {
			continue
		}
		if c.guessed == nil {
			c.guessed = offsets{}
			maps.Copy(c.guessed, c.proven)
		}
		c.guessed[i] -= diag.Time(behind)
	}
}
