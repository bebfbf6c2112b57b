package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mcpdiag/mcpdiag/analyzer"
)

const guiltyMark = "<-- "

// Verdict writes the verdict, with the witness and the cure of a fault.
func (t *Terminal) Verdict(r *analyzer.Report) Verdict {
	v := VerdictOf(r)
	if t.Banner(v.Standing, v.Headline); v.Lead != nil {
		t.finding(v.Lead)
	}
	return v
}

// Report writes the verdict, and then the rest in brief.
func (t *Terminal) Report(r *analyzer.Report) {
	v, rest := t.Verdict(r), r.Findings
	if v.Lead != nil {
		rest = rest[1:]
	}
	if len(rest) > 0 {
		t.Heading("Also found")
		var rows [][]string
		for _, f := range rest {
			rows = append(rows, []string{string(f.Severity), kindOf(&f), strconv.Itoa(f.Count), cmp.Or(byMethod(&f), f.Message)})
		}
		t.Table(rows)
		if v.Lead == nil {
			t.Prose(rest[0].Message + ". " + rest[0].Advice.Cure)
		}
	}
	if len(r.Timeline) > 0 {
		t.Heading("Session " + r.Timeline[0].Session)
		t.Timeline(r.Timeline)
	}
	t.load(r.Levels)
	if len(r.Experiments) > 0 && len(r.Levels) == 0 {
		t.Heading("Failed requests, with 95% intervals")
		t.Table(slices.Concat(statsRows("", r.Methods), statsRows("experiment: ", r.Experiments)))
	}
	if r.Summary.HasEvidence() {
		t.Heading("Evidence")
		text := Evidence(r.Summary)
		if r.Overall.Failed.Total > 0 {
			text += "; failed " + Rate(r.Overall.Failed)
		}
		t.Prose(text)
	}
	for _, notice := range r.Notices {
		t.Prose("Note: " + notice + ".")
	}
	if len(r.NotChecked) > 0 && r.Summary.HasEvidence() && r.Verdict != analyzer.Fault {
		t.Heading("Not checked")
		for _, g := range gaps(r) {
			t.Item(kinds(g.Kinds) + ": " + g.Reason + ".")
		}
	}
}

// OneLine words a report for a health check.
func OneLine(r *analyzer.Report) string {
	v := VerdictOf(r)
	line := fmt.Sprintf("%s %s", v.Standing, v.Headline)
	if r.Overall.Failed.Total > 0 {
		line += "; failed " + Rate(r.Overall.Failed)
	}
	return Plain(line)
}

// lowerFirst lets a sentence go on from another's start.
func lowerFirst(sentence string) string {
	first, size := utf8.DecodeRuneInString(sentence)
	if size == 0 {
		return ""
	}
	return string(unicode.ToLower(first)) + sentence[size:]
}

func kindOf(f *analyzer.Finding) string {
	if f.Confidence == analyzer.Suspected {
		return string(f.Kind) + " (suspected)"
	}
	return string(f.Kind)
}

func (t *Terminal) finding(f *analyzer.Finding) {
	e, _ := analyzer.Explain(f.Kind)
	if f.Confidence == analyzer.Suspected {
		e.Title = "Not proven: " + e.Title
	}
	t.Prose(e.Title + ".")
	t.Prose("Seen " + extent(f) + ".")
	if len(f.Witness) > 0 || f.Proof != "" {
		t.Heading("Witness")
		t.Timeline(f.Witness)
		t.Prose(f.Proof)
	}
	if len(f.Excluded) > 0 {
		var sentences []string
		for _, rival := range f.Excluded {
			if !slices.Contains(sentences, rival.Because) {
				sentences = append(sentences, rival.Because)
			}
		}
		for _, assumption := range assumptions(f) {
			sentences = append(sentences, "This assumes that "+lowerFirst(assumption))
		}
		t.Heading("What rules other causes out")
		t.Prose(strings.Join(sentences, " "))
	}
	if len(f.Open)+len(f.Alternatives) > 0 || f.Advice.Settle != "" {
		t.Heading("To settle it")
		if len(f.Alternatives) > 0 {
			t.Prose("Still open: " + kinds(f.Alternatives) + ".")
		}
		for _, rival := range f.Open {
			t.Item("Perhaps " + lowerFirst(rival.Claim))
		}
		advice := settling(f)
		t.Prose(advice.Text)
		if advice.Command != "" {
			t.Line(advice.Command)
		}
	}
	t.Heading("Cure")
	t.Prose(f.Advice.Cure)
	t.Prose(f.Advice.Limits)
	if e.Ready != "" {
		t.Prose("For the code in your language, run: mcpdiag explain " + string(f.Kind))
	}
	if f.Advice.Reproduce != "" {
		t.Heading("Reproduce")
		for _, line := range splitLines(f.Advice.Reproduce) {
			t.Line(line)
		}
	}
}

// Timeline writes the requests, each with a letter, and then their calls in order of time.
func (t *Terminal) Timeline(lanes []analyzer.Lane) {
	type event struct {
		at  time.Duration
		row []string
	}
	var requests [][]string
	var events []event
	for i, lane := range lanes {
		name := laneName(i)
		row := []string{name, laneTitle(&lane), laneResult(&lane), labelled("instance ", lane.Instance), labelled("trace ", lane.TraceID)}
		requests = append(requests, slices.DeleteFunc(row, func(cell string) bool { return cell == "" && len(lanes) == 1 }))
		when := func(d time.Duration) string {
			if lane.Untimed {
				return " "
			}
			return fmt.Sprintf("%+9.3fms", float64(d)/float64(time.Millisecond))
		}
		if lane.Note != "" && len(lanes) > 1 {
			events = append(events, event{lane.Start, []string{when(lane.Start), name, lane.Method, "", lane.Note}})
		}
		for _, c := range lane.Calls {
			note := c.Note
			if c.Role == analyzer.Guilty {
				note = guiltyMark + note
			}
			events = append(events, event{c.Start, []string{when(c.Start), name, c.Op, callValue(&c), note}})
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

// laneName counts A, B, ... Z, AA, AB.
func laneName(i int) string {
	if i >= 26 {
		return laneName(i/26-1) + laneName(i%26)
	}
	return string(rune('A' + i))
}

func laneTitle(lane *analyzer.Lane) string {
	return lane.Method + labelled(" ", lane.Tool) + labelled(" #", lane.RequestID)
}

// laneResult words how a request ended, as in "400 error -32000".
func laneResult(lane *analyzer.Lane) string {
	result := lane.Outcome
	if lane.Status != 0 {
		result = strconv.Itoa(lane.Status) + labelled(" ", result)
	}
	if lane.Code != 0 {
		result += " " + strconv.Itoa(lane.Code)
	}
	return strings.TrimSpace(result)
}

// callValue words a call's size and flags as the header does.
func callValue(c *analyzer.Call) string {
	text := ""
	if c.Size >= 0 {
		text = strconv.Itoa(c.Size) + "B"
	}
	if len(c.Flags) > 0 {
		text += "[" + strings.Join(c.Flags, ",") + "]"
	}
	return text
}

func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + value
}

func statsRows(prefix string, list []analyzer.Stats) [][]string {
	var rows [][]string
	for _, s := range list {
		rows = append(rows, []string{prefix + s.Name, Rate(s.Failed), "p50 " + Duration(s.P50), "p95 " + Duration(s.P95)})
	}
	return rows
}

func (t *Terminal) load(levels []analyzer.Level) {
	if len(levels) == 0 {
		return
	}
	t.Heading("Load")
	rows := [][]string{{"concurrency", "requests/s", "method", "p50", "p95", "failed"}}
	var failed [][]string
	for _, l := range levels {
		lead := []string{strconv.Itoa(l.Concurrency), fmt.Sprintf("%.0f", l.Throughput)}
		for _, m := range l.Methods {
			rows = append(rows, append(lead, m.Name, Duration(m.P50), Duration(m.P95), Rate(m.Failed)))
			lead = []string{"", ""}
		}
		if len(l.Overall.Failures) > 0 {
			failed = append(failed, []string{"concurrency " + strconv.Itoa(l.Concurrency), failures(l.Overall)})
		}
	}
	t.Table(rows)
	if len(failed) > 0 {
		t.Heading("Failures under load")
		t.Table(failed)
	}
}

// failures words how some requests failed, as "12 error (HTTP 502), 3 no-response".
func failures(s analyzer.Stats) string {
	var parts []string
	for _, f := range s.Failures {
		part := fmt.Sprintf("%d %s", f.Count, f.Outcome)
		if f.Status != 0 {
			part += fmt.Sprintf(" (HTTP %d)", f.Status)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

// settling parts the advice on how to settle a finding from the command on its last line, which must not be wrapped.
func settling(f *analyzer.Finding) (advice struct{ Text, Command string }) {
	advice.Text, advice.Command, _ = strings.Cut(f.Advice.Settle, "\n")
	return advice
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
