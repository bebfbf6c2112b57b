package analyzer

import (
	"cmp"
	"math"
	"slices"

	"github.com/mcpdiag/mcpdiag/diag"
)

// readFacts is what the reads of all keys show. Several checks draw on it.
type readFacts struct {
	odd diag.List[oddRead]
	// shared holds the instances that saw another's write, or whose write another saw.
	shared map[diag.Instance]bool
	// lookups holds what the store told each request that then refused its session.
	lookups map[int32]lookup
	// keys counts keys that were read after a write, and foreignKeys those
	// that took on a value which no recorded call wrote.
	keys, foreignKeys int
}

type oddity uint8

const (
	older    oddity = iota + 1 // a value that an acknowledged write had replaced
	returned                   // a miss, and the value showed up again
	vanished                   // a miss that no delete or TTL explains
	unknown                    // a value that nothing in the history wrote
	raced                      // a reload got what an overlapping request wrote
	dirty                      // a load got what another request, still in progress, had saved
	unclear                    // a reload got another request's write, and the clocks cannot say when that was
)

// oddRead is a read that did not return the write that it should have.
type oddRead struct {
	oddity oddity
	read   call
	missed call
	source call // where the returned value came from, if known
	loaded call // the same actor's load before its write, if any
	// foreign says that the key has a writer which the history does not show.
	foreign bool
	// apart says that the read and the write may have gone to different stores.
	apart bool
	// late says that a span which was never exported may have put a recurring value back.
	late bool
}

// reload reports whether the read missed its own request's write.
func (o *oddRead) reload() bool { return o.read.actor != none && o.read.actor == o.missed.actor }

// sameAsLoaded reports whether the read returned what its request began with.
func (o *oddRead) sameAsLoaded() bool { return o.loaded.Op != nil && o.loaded.Value == o.read.Value }

type lookupResult uint8

const (
	lookupMissed lookupResult = iota + 1
	lookupEnded               // the key had been deleted, or its TTL had run out
	lookupFailed
)

type lookup struct {
	result lookupResult
	call   call
}

// gave reports whether the read returned what the write left.
func gave(write, read *access) bool {
	if read.Value == 0 { // a miss, or a call that only asks whether the key exists
		return read.Absent() == write.Absent()
	}
	return write.Value == read.Value
}

// judgeReads files each read of a key that no write in effect explains.
func (p *pass) judgeReads(reg *register) {
	h := newHorizon(reg)
	firstOdd, begun := p.reads.odd.Len(), 0
	var refused []*access // a write that timed out may still land, at any time
	var checked, foreign bool
	for i := range reg.ops {
		read := &reg.ops[i]
		if read.Mutates() {
			if begun++; read.Is(diag.Failed) && len(refused) < maxScan {
				refused = append(refused, read)
			}
			continue
		}
		if read.Is(diag.Failed) {
			p.noteLookup(read, lookupFailed)
			continue
		}
		if read.Absent() && !read.Is(diag.Opaque|diag.Append) {
			p.noteLookup(read, lookupMissed)
		}
		if !reg.plain || read.Is(diag.Buffered|diag.Opaque|diag.Append) || read.Kind == diag.Read && read.Value == 0 && !read.Absent() {
			continue
		}
		var b barriers
		h.advance(read, &b)
		last := later(later(b[0], b[1]), b[2])
		checked = checked || last != nil
		if read.Value != 0 && b[0] != nil && b[0] == last && gave(last, read) || p.routine(&h, read, &b) {
			continue
		}
		odd := p.judgeRead(reg, i, begun, &b)
		benign := odd.oddity == raced && !p.lost(read.actor) && !p.lost(odd.source.actor) || odd.oddity == unclear && !p.lost(read.actor)
		if odd.oddity == 0 || benign || odd.oddity != raced && slices.ContainsFunc(refused, func(w *access) bool { return gave(w, read) }) {
			continue
		}
		odd.read = read.call
		if own := reg.at(read.wrote); own != nil && own.loaded != none {
			odd.loaded = reg.ops[own.loaded].call
		}
		read.stale = odd.oddity == older || odd.oddity == returned || odd.oddity == vanished
		// A value from before the recording began is no sign of another writer.
		foreign = foreign || odd.oddity == unknown && reg.ops[0].Value != read.Value && p.complete(reg.ops[0].Start, read.End)
		odd.late = odd.oddity == older && p.late(reg, read)
		odd.apart = (odd.oddity == older || odd.oddity == returned) && p.apart(reg, odd.missed, read.call)
		p.reads.odd.Append(odd)
	}
	if checked {
		p.reads.keys++
	}
	if foreign {
		p.reads.foreignKeys++
		for i := firstOdd; i < p.reads.odd.Len(); i++ {
			p.reads.odd.At(i).foreign = true
		}
	}
}

// routine reports whether a recent write plainly explains a read, with nothing
// to learn from who made it. It spares most reads the search.
func (p *pass) routine(h *horizon, read *access, b *barriers) bool {
	w := h.likelySource(read)
	explains := w != nil && h.reg.skew == 0 && !read.Absent() && gave(w, read) && !w.Is(diag.Failed) &&
		!h.reg.before(read, w) && b.after(h.reg, w) == nil && !p.lost(read.actor) && (b[0] == nil || !p.lost(w.actor))
	if explains {
		p.noteSharing(w, read)
	}
	return explains
}

// judgeRead looks for a write that explains read i, after begun writes.
func (p *pass) judgeRead(reg *register, i, begun int, b *barriers) oddRead {
	read, own := &reg.ops[i], b[0]
	last := later(later(own, b[1]), b[2])
	from := diag.Time(math.MinInt64)
	if last != nil {
		from = last.Start
	}
	var source *access
	for w := range reg.around(begun, from, read.End) {
		if w == nil {
			return oddRead{}
		}
		if !gave(w, read) || w.Is(diag.Failed) || reg.before(read, w) || b.after(reg, w) != nil {
			continue
		}
		if read.Absent() {
			p.noteLookup(read, lookupEnded)
			return oddRead{}
		}
		p.noteSharing(w, read)
		if own == nil && read.Kind == diag.Read && p.tookUnfinished(reg, begun, w, read) {
			return oddRead{oddity: dirty, missed: w.call, source: w.call}
		}
		if own == nil || w.actor == read.actor || gave(own, read) || read.Kind == diag.Exists {
			return oddRead{}
		}
		if slack := reg.slack(w, read); w.End >= own.Start+slack && w.Start+slack <= read.End {
			return oddRead{oddity: raced, missed: own.call, source: w.call}
		}
		source = cmp.Or(source, w)
	}
	switch {
	case source != nil:
		return oddRead{oddity: unclear, missed: own.call, source: source.call}
	case last == nil:
		return oddRead{}
	case read.Absent():
		return p.judgeMiss(reg, i, begun, last)
	case read.Kind == diag.Exists:
		return oddRead{oddity: older, missed: last.call}
	}
	if use, _ := reg.use(read.Value); int(use.first) < i {
		origin := &reg.ops[use.first]
		if missed := b.after(reg, origin); missed != nil {
			if origin.Mutates() {
				p.noteSharing(origin, read)
			}
			return oddRead{oddity: older, missed: missed.call, source: origin.call}
		}
	}
	return oddRead{oddity: unknown, missed: cmp.Or(own, last).call}
}

// judgeMiss tells a lagging store from expiry, eviction and an outage, which
// look the same until the key shows up again.
func (p *pass) judgeMiss(reg *register, i, begun int, last *access) oddRead {
	read := &reg.ops[i]
	// Stores count TTLs in whole seconds at worst, and may round down.
	for w := range reg.around(begun, last.Start, read.End) {
		if w == nil || w.TTL > 0 && w.Start.Add(w.TTL.Duration()*9/10) <= read.End+reg.slack(w, read) {
			p.noteLookup(read, lookupEnded)
			return oddRead{}
		}
	}
	odd := oddRead{oddity: vanished, missed: last.call}
	for j := i + 1; j < min(len(reg.ops), i+maxAncestors); j++ {
		hit := &reg.ops[j]
		if hit.Mutates() || hit.Absent() || hit.Is(diag.Failed|diag.Buffered|diag.Opaque) || !reg.before(read, hit) {
			continue
		}
		rewritten := hit.Kind == diag.Read && !gave(last, hit)
		for w := range reg.around(begun, read.Start, hit.End) {
			if rewritten = rewritten || w == nil || gave(w, hit) && !reg.before(w, read) && !reg.before(hit, w); rewritten {
				break
			}
		}
		if !rewritten && p.complete(last.Start, hit.End) {
			p.noteSharing(last, hit)
			odd.oddity, odd.source = returned, hit.call
			break
		}
	}
	return odd
}

// tookUnfinished reports whether a request that answered with another's
// response had loaded a one-off save which its writer had yet to replace.
func (p *pass) tookUnfinished(reg *register, begun int, write, read *access) bool {
	if p.outcome(read.actor) != diag.Misrouted || write.actor == read.actor || p.request(write.actor) == nil {
		return false
	}
	for next := range reg.around(begun, read.Start, p.request(write.actor).End) {
		if next != nil && reg.at(next.wrote) == write && next.End >= read.Start+reg.slack(next, read) {
			use, _ := reg.use(write.Value)
			return use.writes == 1
		}
	}
	return false
}

func (p *pass) noteLookup(read *access, result lookupResult) {
	if p.outcome(read.actor) == diag.SessionNotFound && result > p.reads.lookups[read.actor].result {
		if p.reads.lookups == nil {
			p.reads.lookups = map[int32]lookup{}
		}
		p.reads.lookups[read.actor] = lookup{result, read.call}
	}
}
