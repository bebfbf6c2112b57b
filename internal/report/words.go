package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mcpdiag/mcpdiag/analyzer"
	"github.com/mcpdiag/mcpdiag/diag"
)

// This file holds the sentences that the formats share.

// inWords joins parts as "a, b and c".
func inWords(parts []string) string {
	if len(parts) < 2 {
		return strings.Join(parts, "")
	}
	return strings.Join(parts[:len(parts)-1], ", ") + " and " + parts[len(parts)-1]
}

// lowerFirst lets a sentence go on from another's start. It leaves a name such as MONITOR or Redis alone.
func lowerFirst(sentence string) string {
	first, size := utf8.DecodeRuneInString(sentence)
	word, _, _ := strings.Cut(sentence[size:], " ")
	if size == 0 || strings.ContainsFunc(word, unicode.IsUpper) || strings.HasPrefix(sentence, "Redis") {
		return sentence
	}
	return string(unicode.ToLower(first)) + sentence[size:]
}

func kindOf(f *analyzer.Finding) string { return kindAt(f.Kind, f.Confidence) }

func kindAt(kind analyzer.Kind, confidence analyzer.Confidence) string {
	if confidence == analyzer.Suspected {
		return string(kind) + " (suspected)"
	}
	return string(kind)
}

// extent words how often a finding occurs and where, as "17 times, in 15 of 40 tools/list requests and ...".
func extent(f *analyzer.Finding) string {
	const most = 4
	var parts []string
	for _, r := range f.Rates {
		if r.Method != "tools/call" || len(f.Tools) == 0 {
			method := strings.TrimPrefix(r.Method+" ", "(unknown method) ")
			parts = append(parts, fmt.Sprintf("%d of %d %srequests", r.Count, r.Total, method))
			continue
		}
		for _, tool := range f.Tools {
			parts = append(parts, fmt.Sprintf("%d of %d calls of the tool %s", tool.Count, tool.Total, tool.Tool))
		}
	}
	if len(parts) > most {
		parts = append(parts[:most-1], fmt.Sprintf("%d other methods or tools", len(parts)-most+1))
	}
	times := Count(f.Count, "time")
	if f.Count == 1 {
		times = "once"
	}
	if f.OutsideSample > 0 {
		times += fmt.Sprintf(" (%d outside the sample)", f.OutsideSample)
	}
	return times + labelled(", in ", inWords(parts))
}

// gist says how often a finding occurs, and whether the report has more of its kind.
func gist(r *analyzer.Report, f *analyzer.Finding) string {
	text := seen(f)
	for _, other := range r.Findings {
		switch {
		case other.Kind != f.Kind || other.Confidence == f.Confidence:
		case other.Confidence == analyzer.Suspected:
			text += fmt.Sprintf(" The report also lists %s of %s, suspected but not proven.", Count(other.Count, "more case"), f.Kind)
		default:
			text += fmt.Sprintf(" The report also lists %s of %s.", Count(other.Count, "confirmed case"), f.Kind)
		}
	}
	return text
}

// writeThenRead is the header's notation for a read that did not return a write.
var writeThenRead = regexp.MustCompile(`\bwrite (\d+)B then read (?:(\d+)B|miss)`)

// spelledOut turns a message's "write 41971B then read 146B" into a sentence. It is empty for any other message.
func spelledOut(message string) string {
	sizes := writeThenRead.FindStringSubmatch(message)
	if sizes == nil {
		return ""
	}
	got := sizes[2] + " bytes"
	switch sizes[2] {
	case "":
		got = "nothing"
	case sizes[1]:
		got = "a value of the same size"
	}
	return fmt.Sprintf("The server sent %s bytes to the store, and a later read of the same key returned %s.", sizes[1], got)
}

// seen says in sentences how often a finding occurs, at what sizes, and what it accounts for.
func seen(f *analyzer.Finding) string {
	text := "It was seen " + extent(f) + "."
	switch {
	case f.Sizes == nil:
	case f.Sizes.Min == f.Sizes.Max:
		text += fmt.Sprintf(" The values involved were %d bytes long.", f.Sizes.Min)
	default:
		text += fmt.Sprintf(" The values involved were %d to %d bytes long.", f.Sizes.Min, f.Sizes.Max)
	}
	return text + labelled(" ", accountsFor(f))
}

// accountsFor says how many failed requests a cause explains, and which other causes explain the same ones.
func accountsFor(f *analyzer.Finding) string {
	if f.Explains == 0 {
		return ""
	}
	text := "It accounts for "
	if f.Confidence == analyzer.Suspected {
		text = "It would account for "
	}
	text += Count(f.Explains, "failed request") + "."
	for _, s := range f.Shared {
		which := fmt.Sprintf("%d of these are", s.Count)
		switch {
		case f.Explains == 1:
			which = "That request is"
		case s.Count == f.Explains:
			which = "All of these are"
		case s.Count == 1:
			which = "One of these is"
		}
		text += fmt.Sprintf(" %s also counted under %s.", which, kindAt(s.Kind, s.Confidence))
	}
	switch {
	case f.Explains > f.Count:
		text += " The counts differ because one case can make several requests fail."
	case f.Explains < f.Count:
		text += " The counts differ because not every case adds a failed request."
	}
	return text
}

// aboutBounds explains the first of some rows in which nothing failed.
func aboutBounds(rows []analyzer.Stats) string {
	for _, s := range rows {
		if s.Failed.Count == 0 && s.Failed.Total > 0 {
			return fmt.Sprintf("%q means that none failed, and that the true rate is very likely below that figure.", Rate(s.Failed))
		}
	}
	return ""
}

// aboutStreams says why a finding can count more GET requests than the rates call failed.
func aboutStreams(r *analyzer.Report) string {
	get, failed := diag.GET.String(), 0
	for _, m := range r.Methods {
		if m.Name == get {
			failed = m.Failed.Count
		}
	}
	for _, f := range r.Findings {
		for _, rate := range f.Rates {
			if rate.Method == get && rate.Count > failed {
				return fmt.Sprintf("A GET counts as a success here once its stream has opened. The finding %s counts what happened later to %d of those streams.", f.Kind, rate.Count)
			}
		}
	}
	return ""
}

// leftOut says why the failure rates cover fewer requests than the input holds.
func leftOut(r *analyzer.Report) string {
	var parts []string
	if r.Controls > 0 {
		parts = append(parts, Count(r.Controls, "request")+" that the probe sent in order to be refused")
	}
	if r.Overall.Unknown > 0 {
		parts = append(parts, Count(r.Overall.Unknown, "request")+" whose outcome the evidence does not show")
	}
	s := r.Summary.Sample
	if s != nil && s.Outside > 0 {
		parts = append(parts, Count(s.Outside, "request")+" outside the sample")
	}
	if parts == nil {
		return ""
	}
	return fmt.Sprintf("The rates cover %d of the %d requests. They leave out %s.", r.Overall.Failed.Total, r.Summary.Requests, inWords(parts))
}

// methodRows returns all requests and then each method. The rows after the first add up to it.
func methodRows(r *analyzer.Report) []analyzer.Stats {
	all := r.Overall
	all.Name = "all requests"
	rows := append([]analyzer.Stats{all}, r.Methods...)
	failed, total := all.Failed.Count, all.Failed.Total
	for _, m := range r.Methods {
		failed, total = failed-m.Failed.Count, total-m.Failed.Total
	}
	if total > 0 && failed >= 0 && len(r.Methods) > 0 {
		rows = append(rows, analyzer.Stats{Name: "other methods", Failed: analyzer.NewRate(failed, total)})
	}
	return rows
}

// leadOf returns the figures that stand for a level of a load run.
func leadOf(l analyzer.Level) analyzer.Stats {
	lead, name := l.Overall, "all requests"
	if l.Calls != nil {
		lead, name = *l.Calls, "all calls"
	}
	lead.Name = name
	return lead
}

// handshakeMethods open and close sessions.
var handshakeMethods = []string{"initialize", "notifications/initialized", diag.DELETE.String()}

// levelRow is a total of a level, or a method that is part of the total above it.
type levelRow struct {
	analyzer.Stats
	IsPart bool
}

// levelRows returns a level's calls and then its handshakes, each followed by the methods that add up to it.
func levelRows(l analyzer.Level) []levelRow {
	calls := []levelRow{{Stats: leadOf(l)}}
	var handshakes []levelRow
	if l.Handshakes != nil {
		handshakes = []levelRow{{Stats: *l.Handshakes}}
		handshakes[0].Name = "all handshakes"
	}
	for _, m := range l.Methods {
		if handshakes != nil && slices.Contains(handshakeMethods, m.Name) {
			handshakes = append(handshakes, levelRow{m, true})
		} else {
			calls = append(calls, levelRow{m, true})
		}
	}
	return append(calls, handshakes...)
}

// outsideLevels accounts for the failed requests of a load run that belong to no level.
func outsideLevels(r *analyzer.Report) string {
	all, within := r.Overall.Failed.Count, 0
	for _, l := range r.Levels {
		within += l.Overall.Failed.Count
	}
	if within >= all {
		return ""
	}
	return fmt.Sprintf("The levels hold %d of the %d failed requests. The probe sent the other %d outside the levels, to set up, to clean up or to find the cause.",
		within, all, all-within)
}

// aboutCalls defines the row "all calls", if it leaves anything out.
func aboutCalls(levels []analyzer.Level) string {
	if !slices.ContainsFunc(levels, func(l analyzer.Level) bool { return l.Handshakes != nil }) {
		return ""
	}
	return `"All calls" leaves out the handshakes: ` + inWords(handshakeMethods) + "."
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
