package facts

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
)

const unbounded = diag.Time(math.MaxInt64 / 4)

// bound is the least delay that was seen up to each position, and from each
// position on. A clock may be stepped, so a bound holds at a position only if
// the evidence on both sides of it agrees.
type bound struct{ upTo, from staircase }

func (b *bound) add(position int64, delay diag.Time) {
	const grain = diag.Time(policy.ClockGrain)
	delay += (grain - delay%grain) % grain // rounds up
	b.upTo.add(position, delay)
	b.from.add(-position, delay)
}

func (b *bound) around(position int64) diag.Time {
	if b == nil {
		return unbounded
	}
	return max(b.upTo.at(position), b.from.at(-position))
}

func (b *bound) least() diag.Time {
	if b == nil {
		return unbounded
	}
	return b.upTo.at(math.MaxInt64)
}

// staircase is the least delay up to each position. Its positions rise and its delays fall.
type staircase []stair

type stair struct {
	position int64
	delay    diag.Time
}

// upTo returns the number of stairs at or before a position.
func (s staircase) upTo(position int64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].position > position })
}

func (s staircase) at(position int64) diag.Time {
	n := len(s)
	if n > 0 && position < s[n-1].position { // the least delay is mostly seen early
		n = s.upTo(position)
	}
	if n == 0 {
		return unbounded
	}
	return s[n-1].delay
}

func (s *staircase) add(position int64, delay diag.Time) {
	if s.at(position) <= delay {
		return
	}
	from := s.upTo(position - 1)
	to := from
	for to < len(*s) && (*s)[to].delay >= delay {
		to++
	}
	*s = slices.Replace(*s, from, to, stair{position, delay})
}

// stretch is a closed interval of time.
type stretch struct{ from, to diag.Time }

// stretches is a set of intervals.
type stretches []stretch

// prepare readies the set for overlap: it sorts by start, and makes each end the latest so far.
func (s stretches) prepare() {
	slices.SortFunc(s, func(a, b stretch) int { return cmp.Compare(a.from, b.from) })
	for i := 1; i < len(s); i++ {
		s[i].to = max(s[i].to, s[i-1].to)
	}
}

func (s stretches) overlap(from, to diag.Time) bool {
	n := sort.Search(len(s), func(i int) bool { return s[i].from > to })
	return n > 0 && s[n-1].to >= from
}
