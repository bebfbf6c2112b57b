package analyzer

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
)

// maxHealthyCalls bounds the request shown for comparison.
const maxHealthyCalls = 8

// exhibit is a call of a witness, or with no Op, a request.
type exhibit struct {
	call
	role Role
	note string
}

func show(c call, role Role, note string) exhibit { return exhibit{c, role, note} }

func showRequest(i int32, note string) exhibit { return exhibit{call: call{actor: i}, note: note} }

// describe words a call as "read 142B" or "read miss".
func describe(op *diag.Op) string {
	switch {
	case op.Is(diag.Miss):
		return op.Kind.String() + " miss"
	case op.Size >= 0:
		return fmt.Sprintf("%s %dB", op.Kind, op.Size)
	}
	return op.Kind.String()
}

// sequence words two calls as "write 42533B then read 142B".
func sequence(first, second *diag.Op) string { return describe(first) + " then " + describe(second) }

// lanes sorts exhibits into one lane per actor, in order of time.
func (p *pass) lanes(exhibits []exhibit) []Lane {
	var lanes []Lane
	laneOf := map[int32]int{}
	shown := map[*diag.Op]bool{}
	for _, e := range exhibits {
		r := p.request(e.actor)
		if e.Op == nil && r == nil || shown[e.Op] {
			continue
		}
		i, ok := laneOf[e.actor]
		if !ok || e.actor == none {
			i, lanes = len(lanes), append(lanes, newLane(r, e.Op))
			laneOf[e.actor] = i
		}
		lane := &lanes[i]
		if e.Op == nil {
			lane.Note = e.note
			continue
		}
		shown[e.Op] = true
		c := Call{Op: e.Kind.String(), Size: int(e.Size), Flags: (e.Flags &^ derivedFlags(e.Op)).Names(), Role: e.role, Note: e.note}
		if c.Start, c.End = time.Duration(e.Start), time.Duration(e.End); e.Is(diag.Untimed) {
			c.Start += time.Duration(e.Seq)
			c.End, lane.Untimed = c.Start, true
		}
		lane.Calls = append(lane.Calls, c)
		lane.Start, lane.End = min(lane.Start, c.Start), max(lane.End, c.End)
	}
	origin := time.Duration(math.MaxInt64)
	for _, lane := range lanes {
		origin = min(origin, lane.Start)
	}
	for i := range lanes {
		lane := &lanes[i]
		lane.Start, lane.End = lane.Start-origin, lane.End-origin
		for j := range lane.Calls {
			lane.Calls[j].Start -= origin
			lane.Calls[j].End -= origin
		}
		slices.SortStableFunc(lane.Calls, func(a, b Call) int { return cmp.Compare(a.Start, b.Start) })
	}
	slices.SortStableFunc(lanes, func(a, b Lane) int { return cmp.Compare(a.Start, b.Start) })
	return lanes
}

// derivedFlags are those that only some encodings of a timed call carry.
func derivedFlags(op *diag.Op) diag.OpFlags {
	if op.Is(diag.Untimed) {
		return 0
	}
	return diag.Stale | diag.Changed | diag.Overlap
}

// newLane describes a request, or else the actor of a call. Times are absolute.
func newLane(r *diag.Request, op *diag.Op) Lane {
	if r == nil {
		lane := Lane{Method: "(no request)", Instance: op.Instance.String(), Start: time.Duration(op.Start), End: time.Duration(op.End)}
		if op.Trace.IsValid() {
			lane.TraceID = op.Trace.String()
		} else if op.Parent.IsValid() {
			lane.Method = "(connection)"
		}
		return lane
	}
	lane := Lane{
		Method: r.Label(), RequestID: r.ID, Instance: r.Instance.String(), Status: int(r.Status), Outcome: r.Outcome.String(),
		Untimed: r.Is(diag.Transcript), Start: time.Duration(r.Start), End: time.Duration(r.End),
	}
	if r.Session != 0 {
		lane.Session = r.Session.String()
	}
	if r.Trace.IsValid() {
		lane.TraceID = r.Trace.String()
	}
	return lane
}

// exhibitsOf returns the requests with all their calls.
func (x *index) exhibitsOf(wanted map[int32]bool, key diag.ID) []exhibit {
	var exhibits []exhibit
	seen := map[diag.Op]bool{}
	for i, actor := range x.actorOf {
		if !wanted[actor] && (key == 0 || x.history.Ops.At(i).Key != key) {
			continue
		}
		if op := x.history.Ops.At(i); !seen[*op] && (!op.Is(diag.Untimed) || slices.Contains(x.lines[actor], op)) {
			seen[*op] = true
			exhibits = append(exhibits, show(call{op, actor}, "", ""))
		}
	}
	for i := range wanted {
		exhibits = append(exhibits, showRequest(i, ""))
	}
	return exhibits
}

// healthyLike returns the nearest request of the same method in which no check found anything.
func (p *pass) healthyLike(actor int32) *Lane {
	model := p.request(actor)
	if model == nil || model.Method == "" {
		return nil
	}
	best, nearest := none, diag.Time(math.MaxInt64)
	for i, r := range p.all() {
		if away := max(r.Start-model.Start, model.Start-r.Start); away < nearest && r.Outcome == diag.OK && r.Method == model.Method && !p.involved(i) {
			best, nearest = i, away
		}
	}
	if best == none {
		return nil
	}
	lane := p.lanes(p.exhibitsOf(map[int32]bool{best: true}, 0))[0]
	lane.Calls = lane.Calls[:min(len(lane.Calls), maxHealthyCalls)]
	return &lane
}

func (p *pass) involved(request int32) bool {
	for _, t := range p.found {
		if t.actors.has(request) {
			return true
		}
	}
	return false
}

// Timeline returns every request and store call of one session, given its
// pseudonym, in order of time.
func Timeline(h *diag.History, session diag.ID) []Lane {
	p := &pass{index: newIndex(h)}
	wanted := map[int32]bool{}
	for i, r := range p.all() {
		if r.Session == session {
			wanted[i] = true
		}
	}
	return p.lanes(p.exhibitsOf(wanted, session))
}
