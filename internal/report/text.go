package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

const guiltyMark = "<-- "

// Verdict writes the verdict, with the witness and the cure of a fault.
func (t *Terminal) Verdict(r *analyzer.Report) Verdict {
	v := VerdictOf(r)
	t.Banner(v.Standing, v.Headline)
	if v.Lead != nil {
		t.finding(r, v.Lead)
	}
	return v
}

// Report writes the verdict, and then the rest in brief.
func (t *Terminal) Report(r *analyzer.Report) {
	v, rest := t.Verdict(r), r.Findings
	if v.Lead != nil {
		rest = rest[1:]
	}
	t.otherFindings(rest, v.Lead == nil)
	t.figures(r)
	if len(r.NotChecked) > 0 && r.Summary.HasEvidence() && r.Verdict != analyzer.Fault {
		t.Heading("Not checked")
		for _, g := range gaps(r) {
			t.Item(kinds(g.Kinds) + ": " + g.Reason + ".")
		}
	}
}

// otherFindings gives each a short paragraph. With cureFirst, the first gets its cure too.
func (t *Terminal) otherFindings(findings []analyzer.Finding, cureFirst bool) {
	if len(findings) == 0 {
		return
	}
	t.Heading("Also found")
	for i := range findings {
		f := &findings[i]
		text := fmt.Sprintf("%s %s: %s. %s", f.Severity, kindOf(f), f.Message, seen(f))
		if i == 0 && cureFirst {
			text += " " + f.Advice.Cure
		}
		t.Item(text)
	}
}

// figures writes all that a report holds besides its verdict and its findings.
func (t *Terminal) figures(r *analyzer.Report) {
	if len(r.Timeline) > 0 {
		t.Heading("Session " + sessionOf(r.Timeline))
		t.Timeline(r.Timeline)
	}
	t.load(r)
	if len(r.Experiments) > 0 && len(r.Levels) == 0 {
		t.Heading("Failed requests by method, with 95% intervals")
		t.stats(methodRows(r))
		t.Prose(aboutBounds(r.Methods))
		t.Prose(aboutStreams(r))
		t.Heading("The same requests by experiment")
		t.stats(r.Experiments)
	}
	if r.Summary.HasEvidence() {
		t.Heading("Evidence")
		t.Prose("The input holds " + Evidence(r.Summary) + ".")
		if r.Overall.Failed.Total > 0 {
			t.Prose("The failure rate is " + Rate(r.Overall.Failed) + ".")
			t.Prose(leftOut(r))
		}
	}
	t.notes(r.Notices)
}

func (t *Terminal) notes(notices []string) {
	for _, notice := range notices {
		t.Prose("Note: " + notice + ".")
	}
}

// OneLine words a report for a health check.
func OneLine(r *analyzer.Report) string {
	v := VerdictOf(r)
	line := fmt.Sprintf("%s %s", v.Standing, v.Headline)
	if r.Overall.Failed.Total > 0 {
		line += "; failed " + Rate(r.Overall.Failed)
		if r.Summary.Sample != nil {
			line += " in " + r.Summary.Sample.String()
		}
	}
	return Plain(line)
}

func (t *Terminal) finding(r *analyzer.Report, f *analyzer.Finding) {
	e, _ := analyzer.Explain(f.Kind)
	if f.Confidence == analyzer.Suspected {
		e.Title = "Not proven: " + e.Title
	}
	t.Prose(spelledOut(f.Message))
	t.Prose(e.Title + ".")
	t.Prose(gist(r, f))
	if len(f.Witness) > 0 || f.Proof != "" {
		t.Heading("Witness: the clearest example")
		t.Timeline(f.Witness)
		t.Prose(f.Proof)
	}
	if len(f.Open)+len(f.Alternatives) > 0 || f.Advice.Settle != "" {
		t.Heading("To settle it")
		t.Prose(stillOpen(f))
		for _, rival := range f.Open {
			t.Item("Perhaps " + lowerFirst(rival.Claim))
		}
		for i, step := range settling(f) {
			if i == 0 {
				t.Prose("To find out:")
			}
			t.Step(i+1, step.Text)
			if step.Command != "" {
				t.Line("   " + step.Command)
			}
		}
	}
	t.Heading("Cure")
	t.Prose(f.Advice.Cure)
	t.Prose(f.Advice.Limits)
	if e.Ready != "" {
		t.Prose("For the code in your language, run: mcpdiag explain " + string(f.Kind))
	}
	if len(f.Excluded) > 0 {
		t.Heading("Other explanations, ruled out")
		for _, rival := range f.Excluded {
			t.Item(rival.Claim + " No: " + lowerFirst(rival.Because))
		}
		for _, assumption := range assumptions(f) {
			t.Prose("This assumes that " + lowerFirst(assumption))
		}
	}
	if f.Advice.Reproduce != "" {
		t.Heading("Reproduce")
		for _, line := range splitLines(f.Advice.Reproduce) {
			t.Line(line)
		}
	}
}

// stillOpen names the other kinds that may be the cause.
func stillOpen(f *analyzer.Finding) string {
	if len(f.Alternatives) == 0 {
		return ""
	}
	return "Still open: " + kinds(f.Alternatives) + "."
}

// Timeline writes the requests, each with a letter, and then their calls in order of time.
func (t *Terminal) Timeline(lanes []analyzer.Lane) {
	type event struct {
		at  time.Duration
		row []string
	}
	var requests [][]string
	var events []event
	session := sessionNamer(lanes)
	for i := range lanes {
		lane, name := &lanes[i], laneName(i)
		requests = append(requests, []string{name, laneTitle(lane), laneResult(lane), session(lane), lanePlace(lane), labelled("trace ", lane.TraceID)})
		add := func(c analyzer.Call) {
			when := ""
			if !lane.Untimed {
				when = fmt.Sprintf("%+9.3fms", float64(c.Start)/float64(time.Millisecond))
			}
			if c.Role == analyzer.Guilty {
				c.Note = guiltyMark + c.Note
			}
			events = append(events, event{c.Start, []string{when, name, c.Op, callValue(&c), labelled("on the ", c.Node), c.Note}})
		}
		if lane.Note != "" || lane.Role == analyzer.Guilty {
			add(analyzer.Call{Op: lane.Method + labelled(" ", lane.Tool), Size: -1, Start: lane.Start, Role: lane.Role, Note: lane.Note})
		}
		for _, c := range slices.Concat(lane.Calls, streamEvents(lane)) {
			add(c)
		}
	}
	t.Table(requests)
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	rows := make([][]string, len(events))
	for i, e := range events {
		rows[i] = e.row
	}
	t.Table(rows)
}

// stats writes a row for each group, and under an experiment what it does.
func (t *Terminal) stats(list []analyzer.Stats) {
	var rows [][]string
	for _, s := range list {
		rows = append(rows, []string{s.Name, Rate(s.Failed), "p50 " + Duration(s.P50), "p95 " + Duration(s.P95)})
	}
	for i, line := range align(rows) {
		t.Line(line)
		if list[i].About != "" {
			t.Line("  " + list[i].About)
		}
	}
}

func (t *Terminal) load(r *analyzer.Report) {
	levels := r.Levels
	if len(levels) == 0 {
		return
	}
	t.Heading("Load")
	rows := [][]string{{"concurrency", "successes/s", "requests", "failed", "p50", "p95"}}
	var failed [][]string
	for _, l := range levels {
		concurrency, throughput := strconv.Itoa(l.Concurrency), perSecond(l.Throughput)
		for _, s := range levelRows(l) {
			if s.IsPart {
				s.Name = "  " + s.Name
			}
			rows = append(rows, []string{concurrency, throughput, s.Name, Rate(s.Failed), Duration(s.P50), Duration(s.P95)})
			concurrency, throughput = "", ""
		}
		if len(l.Overall.Failures) > 0 {
			failed = append(failed, []string{"concurrency " + strconv.Itoa(l.Concurrency), failures(l.Overall)})
		}
	}
	t.Table(rows)
	t.Prose(aboutCalls(levels))
	if len(failed) > 0 {
		t.Heading("Failures under load")
		t.Table(failed)
	}
	outside := outsideLevels(r)
	if outside != "" {
		t.Heading("Failed requests of the whole run, by method")
		t.Prose(outside)
		t.stats(methodRows(r))
	}
}

// step is one thing to try. Its command must not be wrapped.
type step struct{ Text, Command string }

// settling returns the steps that would settle a finding.
func settling(f *analyzer.Finding) []step {
	var steps []step
	for _, s := range f.Advice.Steps() {
		text, command, _ := strings.Cut(s, "\n")
		steps = append(steps, step{text, command})
	}
	return steps
}

// Explanation writes what a kind means and how to cure it.
func (t *Terminal) Explanation(e analyzer.Explanation) {
	t.Heading(string(e.Kind) + ": " + e.Title)
	t.Prose(e.Meaning)
	for _, part := range adviceParts(e) {
		t.Heading(part[0])
		t.Prose(part[1])
	}
}

func adviceParts(e analyzer.Explanation) [][2]string {
	parts := [][2]string{{"Cure", e.Cure}, {"In your language", e.Ready}, {"Limits", e.Limits}}
	return slices.DeleteFunc(parts, func(part [2]string) bool { return part[1] == "" })
}
