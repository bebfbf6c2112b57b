package live

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/mcpdiag/mcpdiag/diag"
)

const (
	maxInstances = 4096
	maxPeers     = 8
	// maxRuns is how many runs of numbers are remembered in all. A lost span or an open stream ends a run.
	maxRuns = 50_000
)

// census knows which sequence numbers each instance has sent.
type census map[diag.Instance]*sender

// sender is one instance.
type sender struct {
	runs []diag.Run // in order, with a gap between each two
	// forgotten is the highest number of the runs that were dropped, and missed counts the gaps among them.
	forgotten uint64
	missed    int
	heard     place
	// sendsRequests says that its store calls will be followed by their request's span.
	sendsRequests bool
	// peers holds the latest instances whose sessions it has accepted.
	peers []diag.Instance
	lag   lag
}

func (c census) sender(instance diag.Instance) *sender {
	s := c[instance]
	if s == nil {
		s = new(sender)
		c[instance] = s
	}
	return s
}

// after returns the position of the first run that begins above a number.
func (s *sender) after(seq uint64) int {
	n := len(s.runs)
	if n == 0 || s.runs[n-1].First.Seq <= seq {
		return n
	}
	return sort.Search(len(s.runs), func(i int) bool { return s.runs[i].First.Seq > seq })
}

// sent reports whether a span with the number has arrived. A number with a later
// time than its run belongs to a process that has started again under the same name.
func (s *sender) sent(seq uint64, at diag.Time) bool {
	i := s.after(seq) - 1
	return i >= 0 && seq <= s.runs[i].Last.Seq && at <= s.runs[i].Until
}

// add takes note of a number. It was given at the end of its times.
func (s *sender) add(instance diag.Instance, n diag.Numbered) {
	if n.Seq <= s.forgotten {
		return
	}
	i := s.after(n.Seq)
	switch {
	case i > 0 && n.Seq <= s.runs[i-1].Last.Seq:
		return
	case i > 0 && n.Seq == s.runs[i-1].Last.Seq+1:
		i--
	default:
		s.runs = slices.Insert(s.runs, i, diag.Run{Instance: instance, First: n, From: n.End})
	}
	run := &s.runs[i]
	run.Last, run.From, run.Until = n, min(run.From, n.End), max(run.Until, n.End)
	if i+1 < len(s.runs) && s.runs[i+1].First.Seq == n.Seq+1 {
		next := s.runs[i+1]
		run.Last, run.From, run.Until = next.Last, min(run.From, next.From), max(run.Until, next.Until)
		s.runs = slices.Delete(s.runs, i+1, i+2)
	}
}

// accepted takes note that the instance accepted a session which another was the first to accept.
func (s *sender) accepted(home diag.Instance) {
	if !slices.Contains(s.peers, home) {
		s.peers = append(s.peers[max(0, len(s.peers)+1-maxPeers):], home)
	}
}

// describe adds the instance to a window's census.
func (s *sender) describe(instance diag.Instance, c *diag.Census) {
	c.Runs = append(c.Runs, s.runs...)
	for _, peer := range s.peers {
		c.Visits = append(c.Visits, diag.Visit{Like: diag.Request{Instance: instance, Verb: diag.POST, Outcome: diag.OK}, First: peer, Home: peer})
	}
}

// missing counts the numbers that lie between the first n runs.
func (s *sender) missing(n int) (count int) {
	for i := 1; i < n; i++ {
		count += int(min(s.runs[i].First.Seq-s.runs[i-1].Last.Seq-1, math.MaxInt32))
	}
	return count
}

// trim forgets the oldest runs and the longest silent instances. To the analyzer,
// a forgotten run lies before the recording, and anything may be missing there.
func (c census) trim() {
	if len(c) > maxInstances {
		names := slices.SortedFunc(maps.Keys(c), func(a, b diag.Instance) int { return cmp.Compare(c[a].heard, c[b].heard) })
		for _, name := range names[:len(names)-maxInstances] {
			delete(c, name)
		}
	}
	runs := 0
	for _, s := range c {
		runs += len(s.runs)
	}
	if runs <= maxRuns {
		return
	}
	for _, s := range c {
		n := len(s.runs) - max(1, len(s.runs)*maxRuns/runs)
		if n > 0 {
			s.forgotten, s.missed = s.runs[n-1].Last.Seq, s.missed+s.missing(n+1)
			s.runs = slices.Delete(s.runs, 0, n)
		}
	}
}

// number returns a sequence number, or zero if the census no longer covers it.
func (s *sender) number(seq uint64) uint64 {
	if s == nil || len(s.runs) == 0 || seq < s.runs[0].First.Seq {
		return 0
	}
	return seq
}
