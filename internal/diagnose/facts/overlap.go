package facts

import (
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/policy"
	"github.com/mcpdiag/mcpdiag/internal/stats"
)

// overlapFacts is which requests ran alongside another of their session. It is
// worked out only if a response was lost or a header is suspicious.
type overlapFacts struct {
	together  map[int32]bool
	contrasts map[diag.Instance]*Contrast
	skipping  map[int32]bool
}

// Contrast sets the requests of a pool that ran alone in their session against those that overlapped another.
type Contrast struct {
	// Alone and Together count lost responses, among the methods that lost any.
	Alone, Together stats.Tally
	// Methods counts the lost responses of lone requests, by method.
	Methods map[string]*stats.Tally
	// Crossed says that an overlapping request carried another's response.
	Crossed bool
	// Answered says that some call past a handshake got its response.
	Answered bool
}

// OnlyTogether reports whether, beyond chance, losses keep to overlapping requests.
func (c Contrast) OnlyTogether() bool { return c.Alone.Count == 0 && c.MoreTogether() }

// MoreTogether reports whether, beyond chance, overlapping requests lose more responses than lone ones.
func (c Contrast) MoreTogether() bool { return stats.Excess(c.Together, c.Alone) < policy.Chance }

// ContrastOf returns the contrast of a request's pool.
func (f *Facts) ContrastOf(r *diag.Request) Contrast {
	return valueAt(f.overlap.contrasts, f.Pool(r.Instance))
}

// Overlapped reports whether a request is known to have run alongside another of its session.
func (f *Facts) Overlapped(request int32) bool { return f.overlap.together[request] }

// RanAlone reports whether no other request of its session can have been in progress during a request.
func (f *Facts) RanAlone(request int32) bool {
	r := f.Request(request)
	switch {
	case f.overlap.together[request] || r.Is(diag.Transcript):
		return false
	case r.Is(diag.ClientView) || index.Has(r, index.Scripted) || r.Method == "initialize":
		return true
	}
	return false // an instance that is not recorded may have served one
}

func (f *Facts) contrastOverlap() {
	losing, unexplained := map[string]bool{}, len(f.Signs) > 0
	for i, r := range f.Notable() {
		if r.Lost() && f.Suffered(i) {
			losing[r.Method], unexplained = true, unexplained || !f.troubled[i]
		}
	}
	if !unexplained {
		return
	}
	f.overlap = overlapFacts{map[int32]bool{}, map[diag.Instance]*Contrast{}, map[int32]bool{}}
	f.addCensusContrasts(losing)
	for session, list := range f.Sessions() {
		f.findOverlaps(session, list)
		f.findSkipping(list)
	}
	for i, r := range f.All() {
		if r.Outcome != diag.OK && !r.Lost() || r.Is(diag.Transcript) || index.Has(r, index.Control) || f.excuses[i] != 0 {
			continue
		}
		c, isCall := entry(f.overlap.contrasts, f.Pool(r.Instance)), r.ID != "" && r.Method != "initialize"
		side := &c.Alone
		if f.overlap.together[i] {
			side, c.Crossed = &c.Together, c.Crossed || r.Outcome == diag.Misrouted
		} else if isCall {
			if c.Methods == nil {
				c.Methods = map[string]*stats.Tally{}
			}
			entry(c.Methods, r.Method).Add(r.Lost())
		}
		c.Answered = c.Answered || isCall && !r.Lost()
		if losing[r.Method] {
			side.Add(r.Lost())
		}
	}
}

func (f *Facts) findOverlaps(session diag.ID, list []int32) {
	longest := index.None // of the requests so far, the last to end
	for i, r := range f.Each(list) {
		if r.Verb > diag.POST || r.Is(diag.Transcript) {
			continue
		}
		last := f.Request(longest)
		if session != 0 && last != nil && f.gap(last, r) < 0 && !index.Has(r, index.Scripted) {
			f.overlap.together[i], f.overlap.together[longest] = true, true
		}
		if index.SentTogether(r) {
			f.overlap.together[i] = true
		}
		if last == nil || r.End > last.End {
			longest = i
		}
	}
}

// SkippedStore reports whether a request that lost its response made no store
// call, although the answered requests of its session and kind show theirs.
func (f *Facts) SkippedStore(request int32) bool { return f.overlap.skipping[request] }

func (f *Facts) findSkipping(list []int32) {
	type work struct{ method, tool string }
	var showsCalls map[work]bool
	for i, r := range f.Each(list) {
		complete := index.IsNumbered(r) && !r.Is(diag.CallsLeftOut) && f.Contextless == 0
		if !r.Lost() || f.HasCalls(i) || !complete || !f.Coverage.WholeBetween(r, r) {
			continue
		}
		if showsCalls == nil {
			showsCalls = map[work]bool{}
			for j, other := range f.Each(list) {
				if other.Outcome == diag.OK && f.HasCalls(j) {
					showsCalls[work{other.Method, other.Tool}] = true
				}
			}
		}
		f.overlap.skipping[i] = showsCalls[work{r.Method, r.Tool}]
	}
}
