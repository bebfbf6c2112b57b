package live

import (
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/checks"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/facts"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/index"
	"github.com/mcpdiag/mcpdiag/internal/diagnose/verdict"
)

// doubt is why a ruling is withheld. Each says what the final report tells of those that no later round could count.
type doubt string

const (
	spansOnTheirWay doubt = "other spans were still on their way"
	clocksApart     doubt = "the spans of some instance arrived as if its clock were off by over a second"
)

// withheld is a ruling that was due, and was not counted.
type withheld struct {
	doubt
	place place
}

// doubtOf returns why a ruling cannot be trusted, or "".
func (m *Monitor) doubtOf(w *window, o occurrence) doubt {
	// The absence of a span can make a cause look likely. It can neither confirm one nor fail a request.
	certain := o.Confirmed || o.Tier == verdict.Symptom && o.Gravity == verdict.Broken
	switch {
	case o.anchor.place > m.stages.complete && !certain:
		return spansOnTheirWay
	case w.second != nil && o.Kind != analyzer.SessionGrowth && !w.second.upholds(o.Ruling):
		return clocksApart
	}
	return ""
}

// opinion holds the rulings on a window whose times were corrected by the guessed
// offsets. Either those or the recorded times are right, so what holds under both is true.
type opinion map[subject]strength

type subject struct {
	kind  analyzer.Kind
	actor int32
	call  *diag.Op // if there is no actor
}

type strength struct{ confirmed, broken bool }

func subjectOf(r *verdict.Ruling) subject {
	if r.Actor == index.None {
		return subject{r.Kind, r.Actor, r.Call}
	}
	return subject{kind: r.Kind, actor: r.Actor}
}

func secondOpinion(h *diag.History, guessed offsets, skew *time.Duration) opinion {
	shift(h, guessed, -1)
	defer shift(h, guessed, 1)
	o := opinion{}
	verdict.Rule(facts.Establish(index.New(h), skew), checks.All, func(r *verdict.Ruling) {
		s := o[subjectOf(r)]
		o[subjectOf(r)] = strength{s.confirmed || r.Confirmed, s.broken || r.Gravity == verdict.Broken}
	})
	return o
}

func (o opinion) upholds(r *verdict.Ruling) bool {
	s, ruled := o[subjectOf(r)]
	return ruled && (s.confirmed || !r.Confirmed) && (s.broken || r.Gravity != verdict.Broken)
}

// shift adds each instance's offset to its times, or takes it off if the sign is -1.
func shift(h *diag.History, ahead offsets, sign diag.Time) {
	move := func(instance diag.Instance, times ...*diag.Time) {
		for _, t := range times {
			*t += sign * ahead[instance]
		}
	}
	for _, r := range h.Requests.All() {
		move(r.Instance, &r.Start, &r.End)
	}
	for _, op := range h.Ops.All() {
		if !op.Is(diag.Untimed) {
			move(op.Instance, &op.Start, &op.End)
		}
	}
	for i := range h.Census.Runs {
		run := &h.Census.Runs[i]
		move(run.Instance, &run.From, &run.Until, &run.First.Start, &run.First.End, &run.Last.Start, &run.Last.End)
	}
	for i, d := range h.Census.Delays {
		h.Census.Delays[i].Took += time.Duration(sign * (ahead[d.Reader] - ahead[d.Writer]))
	}
	for instance := range h.Census.Pending {
		h.Census.Pending[instance] += sign * ahead[instance]
	}
}
