package analyzer

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

var lostUpdate = check{
	Explanation: Explanation{
		Kind: LostUpdate, IsCause: true,
		Title: "A request saved over a change that it never saw",
		Meaning: "A request saved a value built on a version that an overlapping request had since replaced with different content. " +
			"The other request's change is gone, or something that it had removed is back.",
		Cure: raceCure, Limits: raceLimits, Settle: raceSettle,
	},
	key: findLostUpdates,
}

// longRequest is how long a connection can stand for one request.
const longRequest = 5 * time.Second

// findLostUpdates leaves alone a blind write, a save that follows from a stale
// read, and two requests that save the same content.
func findLostUpdates(p *pass, reg *register) {
	if !reg.plain {
		return
	}
	for n, i := range reg.writes {
		save := &reg.ops[i]
		base := basis(reg, save)
		if base == nil || base.stale || save.Is(diag.Deduced|diag.SizeOnly) && save.Start.Sub(base.End) > longRequest {
			continue
		}
		other, proven := overwritten(p, reg, n, base)
		if other == nil {
			continue
		}
		hurt := p.lost(save.actor) || p.lost(other.actor)
		whole := p.complete(base.Start, save.End)
		if !proven && !whole {
			continue
		}
		inferred := save.Is(diag.Deduced | diag.SizeOnly)
		h := hit{
			kind: LostUpdate, actor: save.actor, victim: other.call, write: other.Op, clarity: one(!base.Mutates()),
			suspected: !proven || inferred || !whole && !hurt, alternatives: []Kind{StaleRead},
			// Two requests that both fill an empty key are how caches work.
			warning: !hurt && (!whole || base.Absent() || inferred && mayHaveMissed(reg, n, base)),
		}
		if inferred {
			h.alternatives = []Kind{FailedWrite}
		}
		loaded, lost, saved := base.call, other.call, save.call
		h.tell = func() story {
			s := story{
				message: fmt.Sprintf("%s replaced another request's %s unseen", describe(saved.Op), describe(lost.Op)),
				proof:   "The other request's save came after this one's view of the key, and this one saved without loading again.",
				exhibits: []exhibit{
					show(loaded, "", "the version that it built on"), show(lost, Missed, "another request replaced it"),
					show(saved, Guilty, "saved without seeing that"),
				},
			}
			if !proven {
				s.proof = "Both requests built on the same version and saved different content. The clocks cannot say whether they overlapped, or the later one read stale."
			}
			return s
		}
		p.add(h)
	}
}

// mayHaveMissed reports whether an inferred load, ahead of save number n, may
// have found nothing: no write of the key is known, or its TTL had run out.
func mayHaveMissed(reg *register, n int, load *access) bool {
	for _, i := range slices.Backward(reg.writes[max(0, n-maxScan):n]) {
		if w := &reg.ops[i]; w.End <= load.Start {
			return w.TTL > 0 && w.Start.Add(w.TTL.Duration()) <= load.End
		}
	}
	return load.Size < 0
}

// basis returns the call that last showed a save's actor the key, or nil for a blind write.
func basis(reg *register, save *access) *access {
	if save.Kind != diag.Write || save.Is(diag.Failed) || save.loaded == none {
		return nil
	}
	base := &reg.ops[max(save.loaded, save.wrote)]
	if base.Is(diag.Failed) || reg.ops[save.loaded].stale || !reg.before(base, save) {
		return nil
	}
	return base
}

// overwritten returns a write that save number n replaced without having seen it.
func overwritten(p *pass, reg *register, n int, base *access) (other *access, proven bool) {
	save := &reg.ops[reg.writes[n]]
	var restored *access // the latest write that may have brought the base's content back
	from := base.Start
	if reg.skew == 0 && (n == 0 || reg.ops[reg.writes[n-1]].Start <= base.End) {
		from = math.MaxInt64 // no write began between the base and the save
	}
	for w := range reg.around(n, from, save.End) {
		switch {
		case w == nil:
			return other, proven
		case w.actor == save.actor || reg.before(save, w):
		case w.Value == base.Value || w.Value == save.Value:
			if !w.Is(diag.Failed) {
				restored = later(restored, w)
			}
		case reg.skew == 0 && (w.Start <= base.End || w.End > save.End), w.Is(diag.Failed) || w.Kind == diag.Delete || restored != nil && !reg.before(restored, w):
		case reg.before(base, w) && p.oneStore(w.Instance, save.Instance) && (reg.before(w, save) || unaware(reg, w, save)) && !p.apart(reg, w.call, save.call):
			return w, true
		case other == nil && reg.skew > 0 && w.Start < save.Start && forked(reg, base, w):
			other = w
		}
	}
	return other, false
}

// unaware reports whether w, which overlaps save, cannot have built on it
// either. One of the two is then lost, and the later one takes the blame.
func unaware(reg *register, w, save *access) bool {
	if w.End > save.End {
		return false
	}
	base := basis(reg, w)
	return base != nil && reg.before(base, save)
}

// forked reports whether w was built on the very version that base shows.
func forked(reg *register, base, w *access) bool {
	theirs := basis(reg, w)
	if theirs == nil || theirs.Value != base.Value || base.Value == 0 {
		return false
	}
	use, _ := reg.use(base.Value)
	return use.writes == 1 && reg.ops[use.first].Mutates()
}
