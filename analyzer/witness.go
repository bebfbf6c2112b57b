package analyzer

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// maxHealthyCalls bounds the request shown for comparison.
const maxHealthyCalls = 8

// longSilence is the pause in a stream from which a picture should show it.
const longSilence = 500 * time.Millisecond

// blame makes sure that a witness points at something. Where its story marks no call, that
// is the request which the ruling is about, or else the first that failed, or else the first.
func blame(x *index.Index, exhibits []verdict.Exhibit, actor int32) []verdict.Exhibit {
	if slices.ContainsFunc(exhibits, func(e verdict.Exhibit) bool { return e.Role == Guilty && (e.Op != nil || e.Actor != index.None) }) {
		return exhibits
	}
	for _, fits := range []func(int32) bool{
		func(i int32) bool { return i == actor },
		func(i int32) bool { return facts.Failed(x.Request(i)) },
		func(int32) bool { return true },
	} {
		at := slices.IndexFunc(exhibits, func(e verdict.Exhibit) bool { return e.Op == nil && x.Request(e.Actor) != nil && fits(e.Actor) })
		if at >= 0 {
			exhibits[at].Role = Guilty
			break
		}
	}
	return exhibits
}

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
			if lane.Role == "" {
				lane.Role, lane.Note = e.Role, e.Note
			}
			continue
		}
		shown[e.Op] = true
		c := Call{Op: e.Kind.String(), Size: int(e.Size), Flags: (e.Flags &^ derivedFlags(e.Op)).Names(), Node: nodeOf(e.Op), Role: e.Role, Note: e.Note}
		c.Start, c.End = time.Duration(e.Start), time.Duration(e.End)
		if e.Is(diag.Untimed) {
			c.Start += time.Duration(e.Seq) * verdict.UntimedStep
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

// nodeOf names the node whose log shows a call.
func nodeOf(op *diag.Op) string {
	switch {
	case op.Is(diag.FromReplica):
		return "replica"
	case op.Is(diag.Connection):
		return "primary"
	}
	return ""
}

// derivedFlags are those that say something about the source of a call, and nothing about the server.
func derivedFlags(op *diag.Op) diag.OpFlags {
	switch {
	case op.Is(diag.Untimed):
		return 0
	case op.Is(diag.Connection):
		return diag.Opaque
	}
	return diag.Stale | diag.Changed | diag.Overlap
}

// newLane describes a request, or else the actor of a call. Times are absolute.
func newLane(r *diag.Request, op *diag.Op) Lane {
	if r == nil {
		lane := Lane{Method: "(no request)", Instance: op.Instance.String(), Start: time.Duration(op.Start), End: time.Duration(op.End)}
		switch {
		case op.Is(diag.Inspection):
			lane.Method = "(the probe)"
		case op.Is(diag.FromReplica) && op.Mutates():
			lane.Method = "(replication)"
		case op.Is(diag.Connection):
			lane.Method = "(connection)"
		case op.Trace.IsValid():
			lane.TraceID = op.Trace.String()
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
	if r.Stream != nil && (r.Stream.Progress > 0 || r.Stream.Silence >= longSilence || r.Stream.Ending == diag.Broken || r.Verb == diag.GET && r.Stream.Ending == diag.Closed) {
		lane.Stream = r.Stream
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
	var wanted index.Set
	for _, i := range requests {
		wanted.Add(i)
	}
	for c := range x.Calls() {
		if (wanted.Has(c.Actor) || key != 0 && c.Key == key) && !seen[*c.Op] && (!c.Is(diag.Untimed) || slices.Contains(x.Header(c.Actor), c.Op)) {
			seen[*c.Op] = true
			exhibits = append(exhibits, verdict.Show(c, "", ""))
		}
	}
	for i := range wanted.All() {
		exhibits = append(exhibits, verdict.ShowRequest(i, ""))
	}
	return exhibits
}

// healthyLike returns the request of the same method and tool that is nearest to a witness, and above
// suspicion. One that succeeded may still have done the harm, so it must have no part in any ruling,
// and must not have run alongside the witness on its session.
func (all *tallies) healthyLike(actor int32, witness []verdict.Exhibit) *Lane {
	f := all.facts
	model := f.Request(actor)
	if model == nil || model.Method == "" {
		return nil
	}
	hasPart := func(i int32, r *diag.Request) bool {
		return all.involved.Has(i) || f.Overlapped(i) || index.Has(r, index.Together) ||
			slices.ContainsFunc(witness, func(e verdict.Exhibit) bool {
				shown := f.Request(e.Actor)
				return e.Actor == i || shown != nil && r.Session != 0 && shown.Session == r.Session && shown.Verb != diag.GET && r.Start < shown.End && shown.Start < r.End
			})
	}
	best, nearest := index.None, time.Duration(math.MaxInt64)
	for i, r := range f.All() {
		away := r.Start.Sub(model.Start).Abs()
		closer := away < nearest || away == nearest && best != index.None && f.Compare(i, best) < 0
		if closer && r.Outcome == diag.OK && r.Reason == 0 && r.Method == model.Method && r.Tool == model.Tool && !hasPart(i, r) {
			best, nearest = i, away
		}
	}
	if best == index.None {
		return nil
	}
	lane := lanes(f.Index, exhibitsOf(f.Index, []int32{best}, 0))[0]
	lane.Calls = lane.Calls[:min(len(lane.Calls), maxHealthyCalls)]
	return &lane
}
