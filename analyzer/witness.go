package analyzer

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// maxHealthyCalls bounds the request shown for comparison.
const maxHealthyCalls = 8

// lanes sorts exhibits into one lane per actor, in order of time.
func lanes(x *index.Index, exhibits []verdict.Exhibit) []Lane {
	var lanes []Lane
	laneOf := map[int32]int{}
	shown := map[*diag.Op]bool{}
	for _, e := range exhibits {
		r := x.Request(e.Actor)
		if e.Op == nil && r == nil || shown[e.Op] {
			continue
		}
		i, ok := laneOf[e.Actor]
		if !ok || e.Actor == index.None {
			i, lanes = len(lanes), append(lanes, newLane(r, e.Op))
			laneOf[e.Actor] = i
		}
		lane := &lanes[i]
		if e.Op == nil {
			lane.Note = e.Note
			continue
		}
		shown[e.Op] = true
		c := Call{Op: e.Kind.String(), Size: int(e.Size), Flags: (e.Flags &^ derivedFlags(e.Op)).Names(), Role: e.Role, Note: e.Note}
		c.Start, c.End = time.Duration(e.Start), time.Duration(e.End)
		if e.Is(diag.Untimed) {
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
	slices.SortStableFunc(lanes, func(a, b Lane) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.TraceID, b.TraceID)) })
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
		} else if op.Is(diag.Connection) {
			lane.Method = "(connection)"
		}
		return lane
	}
	lane := Lane{
		Method: r.Label(), Tool: r.Tool, RequestID: r.ID, Instance: r.Instance.String(),
		Status: int(r.Status), Code: int(r.Code), Outcome: r.Outcome.String(),
		Untimed: r.Is(diag.Transcript), Start: time.Duration(r.Start), End: time.Duration(r.End),
	}
	if r.Reason == diag.ToolError {
		lane.Outcome = r.Reason.String()
	}
	if r.Session != 0 {
		lane.Session = r.Session.String()
	}
	if r.Trace.IsValid() {
		lane.TraceID = r.Trace.String()
	}
	return lane
}

// exhibitsOf returns some requests with all their calls, and the other calls on a key.
func exhibitsOf(x *index.Index, requests []int32, key diag.ID) []verdict.Exhibit {
	var exhibits []verdict.Exhibit
	seen := map[diag.Op]bool{}
	requests = slices.Sorted(slices.Values(requests))
	for c := range x.Calls() {
		_, wanted := slices.BinarySearch(requests, c.Actor)
		if (wanted || key != 0 && c.Key == key) && !seen[*c.Op] && (!c.Is(diag.Untimed) || slices.Contains(x.Header(c.Actor), c.Op)) {
			seen[*c.Op] = true
			exhibits = append(exhibits, verdict.Show(c, "", ""))
		}
	}
	for _, i := range requests {
		exhibits = append(exhibits, verdict.ShowRequest(i, ""))
	}
	return exhibits
}

// healthyLike returns the nearest request of the same method and tool in which no check found anything.
func healthyLike(x *index.Index, actor int32, involved map[int32]bool) *Lane {
	model := x.Request(actor)
	if model == nil || model.Method == "" {
		return nil
	}
	best, nearest := index.None, time.Duration(math.MaxInt64)
	for i, r := range x.All() {
		away := r.Start.Sub(model.Start).Abs()
		closer := away < nearest || away == nearest && best != index.None && x.Compare(i, best) < 0
		if closer && r.Outcome == diag.OK && r.Reason == 0 && r.Method == model.Method && r.Tool == model.Tool && !involved[i] {
			best, nearest = i, away
		}
	}
	if best == index.None {
		return nil
	}
	lane := lanes(x, exhibitsOf(x, []int32{best}, 0))[0]
	lane.Calls = lane.Calls[:min(len(lane.Calls), maxHealthyCalls)]
	return &lane
}

// Timeline returns every request and store call of one session, given its
// pseudonym, in order of time.
func Timeline(h *diag.History, session diag.ID) []Lane {
	x := index.New(h)
	return lanes(x, exhibitsOf(x, x.Sessions()[session], session))
}
