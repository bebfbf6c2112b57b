package compare

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

// This file decides whether the last run repeated the work on which a fault showed in the first.

const (
	// mainShare is the share of a fault's occurrences from which a kind of work has to be repeated.
	mainShare = 0.1
	// fewestRepeats is how many requests a cure rests on at least, unless the first run had fewer.
	fewestRepeats = 20
	// shortestRepeat is how long an experiment on timers must last, as a share of its time in the first run.
	shortestRepeat = 0.8
)

// steady holds the kinds that come from a setting and not from chance, so that one try shows them.
var steady = []analyzer.Kind{
	analyzer.EndpointRedirect, analyzer.SessionHeaderStripped, analyzer.WrongUnknownSessionStatus, analyzer.CORSBlocksSession,
	analyzer.RoutingHeaderStripped, analyzer.HostRefused, analyzer.VersionRefused, analyzer.GetStreamBroken, analyzer.ReplyOnWrongStream,
	analyzer.StreamBuffered, analyzer.StreamCut, analyzer.SessionExpiredEarly, analyzer.SessionGrowth, analyzer.Saturation,
	analyzer.ClientNoFallback, analyzer.ClientIgnores404, analyzer.ClientSkippedInitialize, analyzer.ClientReusesID,
}

// task is a kind of work. An empty field stands for any.
type task struct {
	method, tool, experiment string
	overlap                  analyzer.Overlap
}

func (t task) step() diag.Step { return diag.ParseStep([]byte(t.experiment)) }

// String words a task as "overlapping get_cart calls in the experiment readback".
func (t task) String() string {
	text := "requests"
	switch {
	case t.tool != "":
		text = t.tool + " calls"
	case t.method != "":
		text = t.method + " requests"
	}
	switch t.overlap {
	case analyzer.WithinSession:
		text += " that overlap within a session"
	case analyzer.AcrossSessions:
		text += " that overlap other requests"
	}
	if t.experiment != "" {
		text += " (experiment " + t.experiment + ")"
	}
	return text
}

// endsWithTheFault reports whether a cure may itself put an end to a task. A probe runs some experiments only
// after a failure, a server without sessions gets no DELETE, and only a refused request has no known method.
func (t task) endsWithTheFault() bool {
	return slices.Contains([]diag.Step{diag.Recheck, diag.InTurn, diag.Swapped, diag.Paused, diag.Parting, diag.NoSession}, t.step()) ||
		t.method == (&diag.Request{Verb: diag.DELETE}).Label() || t.method == (&diag.Request{Verb: diag.POST}).Label()
}

// effort is how much of a task a run did.
type effort struct {
	requests int
	lasted   time.Duration
}

func effortOf(r *analyzer.Report, t task) effort {
	var e effort
	for _, w := range r.Workload {
		if w.Method == t.method && w.Tool == t.tool && w.Experiment == t.experiment && reaches(w.Overlap, t.overlap) {
			e.requests, e.lasted = e.requests+w.Requests, max(e.lasted, w.Lasted)
		}
	}
	return e
}

// reaches reports whether one overlap is at least as close as another.
func reaches(overlap, least analyzer.Overlap) bool {
	return least == "" || overlap == least || overlap == analyzer.WithinSession
}

// trial is a task on which the first run showed a fault, with what each run did of it.
type trial struct {
	task
	hits        int
	first, last effort
}

// unrepeated returns the reason why the last run had no real chance to show a kind that the first shows, or nothing.
func unrepeated(first, last *analyzer.Report, kind analyzer.Kind) string {
	if kind == analyzer.Saturation && mostClients(last) < mostClients(first) {
		return fmt.Sprintf("its load did not reach %d clients", mostClients(first))
	}
	for _, trials := range trialsOf(first, last, kind) {
		reason := cmp.Or(leftOut(trials), otherScenario(first, last, trials))
		if reason == "" && !slices.Contains(steady, kind) && !goesWithItsCauses(first, last, kind) {
			reason = tooFew(trials)
		}
		if reason != "" {
			return reason
		}
	}
	return ""
}

func mostClients(r *analyzer.Report) int {
	most := 0
	for _, l := range r.Levels {
		most = max(most, l.Concurrency)
	}
	return most
}

// goesWithItsCauses reports whether a kind is a symptom of causes that the last run could have shown.
func goesWithItsCauses(first, last *analyzer.Report, kind analyzer.Kind) bool {
	e, _ := analyzer.Explain(kind)
	if e.IsCause {
		return false
	}
	explained := 0
	for _, f := range first.Errors() {
		cause, _ := analyzer.Explain(f.Kind)
		if cause.IsCause && unrepeated(first, last, f.Kind) == "" {
			explained += f.Explains
		}
	}
	return explained >= first.Count(kind)
}

// trialsOf divides the occurrences of a kind by task, the most frequent first. A report without a
// workload counts methods and experiments apart, so there may be more than one division.
func trialsOf(first, last *analyzer.Report, kind analyzer.Kind) [][]trial {
	divisions := [][]trial{byWork(first, last, kind)}
	if len(first.Workload) == 0 || len(last.Workload) == 0 {
		divisions = [][]trial{byMethod(first, last, kind), byExperiment(first, last)}
	}
	for i := range divisions {
		divisions[i] = slices.DeleteFunc(divisions[i], trial.endsWithTheFault)
		slices.SortStableFunc(divisions[i], func(a, b trial) int { return b.hits - a.hits })
	}
	divisions = slices.DeleteFunc(divisions, func(trials []trial) bool { return len(trials) == 0 })
	if len(divisions) > 0 {
		return divisions
	}
	whole := trial{hits: first.Count(kind), first: effort{requests: first.Summary.Requests}, last: effort{requests: last.Summary.Requests}}
	if first.Summary.Requests == 0 {
		whole.method, whole.first.requests, whole.last.requests = "store", first.Summary.StoreOps, last.Summary.StoreOps
	}
	return [][]trial{{whole}}
}

func byWork(first, last *analyzer.Report, kind analyzer.Kind) []trial {
	var trials []trial
	overlap := neededOverlap(first, kind)
	for _, w := range first.Workload {
		if w.Showing[kind] == 0 || !reaches(w.Overlap, overlap) {
			continue
		}
		t := task{w.Method, w.Tool, w.Experiment, overlap}
		i := slices.IndexFunc(trials, func(other trial) bool { return other.task == t })
		if i < 0 {
			i, trials = len(trials), append(trials, trial{task: t, first: effortOf(first, t), last: effortOf(last, t)})
		}
		trials[i].hits += w.Showing[kind]
	}
	return trials
}

// neededOverlap returns the closest overlap that nearly all occurrences of a kind had.
func neededOverlap(r *analyzer.Report, kind analyzer.Kind) analyzer.Overlap {
	showing := func(least analyzer.Overlap) float64 {
		n := 0
		for _, w := range r.Workload {
			if reaches(w.Overlap, least) && !(task{method: w.Method, experiment: w.Experiment}).endsWithTheFault() {
				n += w.Showing[kind]
			}
		}
		return float64(n)
	}
	for _, overlap := range []analyzer.Overlap{analyzer.WithinSession, analyzer.AcrossSessions} {
		if showing(overlap) > (1-mainShare)*showing("") {
			return overlap
		}
	}
	return ""
}

func byMethod(first, last *analyzer.Report, kind analyzer.Kind) []trial {
	var trials []trial
	for _, f := range first.Findings {
		if f.Kind != kind {
			continue
		}
		for _, m := range f.Rates {
			trials = append(trials, trial{task{method: m.Method}, m.Count, effort{requests: m.Total}, effortIn(last.Methods, m.Method)})
		}
	}
	return trials
}

func byExperiment(first, last *analyzer.Report) []trial {
	var trials []trial
	for _, e := range first.Experiments {
		if e.Failed.Count > 0 {
			trials = append(trials, trial{task{experiment: e.Name}, e.Failed.Count, effortIn(first.Experiments, e.Name), effortIn(last.Experiments, e.Name)})
		}
	}
	return trials
}

func effortIn(groups []analyzer.Stats, name string) effort {
	i := slices.IndexFunc(groups, func(s analyzer.Stats) bool { return s.Name == name })
	if i < 0 {
		return effort{}
	}
	return effort{requests: groups[i].Failed.Total + groups[i].Unknown}
}

// leftOut names a main task that the last run skipped or cut short.
func leftOut(trials []trial) string {
	hits := 0
	for _, t := range trials {
		hits += t.hits
	}
	for i, t := range trials {
		waitsForTimer := t.step() == diag.Held || t.step() == diag.Slow
		switch {
		case i > 0 && float64(t.hits) < mainShare*float64(hits):
		case t.last.requests == 0:
			return "it has no " + t.String()
		case waitsForTimer && float64(t.last.lasted) < shortestRepeat*float64(t.first.lasted):
			return fmt.Sprintf("its experiment %s lasted %.1f s, and that of the first run %.1f s", t.experiment, t.last.lasted.Seconds(), t.first.lasted.Seconds())
		}
	}
	return ""
}

// otherScenario notices a scenario with other steps. What a step finds depends on the steps before it.
func otherScenario(first, last *analyzer.Report, trials []trial) string {
	if !slices.ContainsFunc(trials, func(t trial) bool { return t.step().ReadsBack() }) || len(last.Workload) == 0 {
		return ""
	}
	for _, w := range first.Workload {
		t := task{method: w.Method, tool: w.Tool, experiment: w.Experiment}
		if t.step() == diag.Scenario && effortOf(last, t).requests == 0 {
			return "it ran another scenario"
		}
	}
	return ""
}

// tooFew says so if an unchanged server could well have got through the last run without the fault.
func tooFew(trials []trial) string {
	// luck is the chance that every occurrence falls into the first run: Fisher's exact test, task by task.
	luck, before, after, always := 1.0, 0, 0, true
	for _, t := range trials {
		for i := 0; i < min(t.hits, t.first.requests) && luck > alpha/2 && t.last.requests > 0; i++ {
			luck *= float64(t.first.requests-i) / float64(t.first.requests+t.last.requests-i)
		}
		before, after = before+t.first.requests, after+t.last.requests
		// A probe tries some things only once or twice, and a user cannot ask for more.
		always = always && t.experiment != "" && t.hits >= t.first.requests
	}
	if after >= min(before, fewestRepeats) && (luck <= alpha/2 || always) {
		return ""
	}
	return fmt.Sprintf("it has only %d requests like those that showed the fault, which is too few to rule out chance", after)
}
